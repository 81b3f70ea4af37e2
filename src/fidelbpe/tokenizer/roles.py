"""The role that each special token plays, such as `bos` or `pad`."""

from collections.abc import Sequence

ROLE_NAMES = {
    "pad": ("pad",),
    "unk": ("unk",),
    "bos": ("s", "bos", "startoftext", "begin_of_text"),
    "eos": ("/s", "eos", "endoftext", "end_of_text"),
    "cls": ("cls",),
    "sep": ("sep",),
    "mask": ("mask",),
}


def by_name(tokens: Sequence[str]) -> dict[str, str]:
    """Which token plays each role, going by its name: "<s>" and "[BOS]" are both `bos`."""
    named = {token.strip("<>[]|").lower(): token for token in reversed(tokens)}
    return {role: named[name] for role, names in ROLE_NAMES.items() for name in names[::-1] if name in named}
