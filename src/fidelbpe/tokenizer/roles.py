"""The role that each special token plays, such as `bos` or `pad`."""

from collections.abc import Sequence

# For each role, the names that its token may have, without brackets and in order of preference.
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
    token_by_name: dict[str, str] = {}
    for token in tokens:
        name = token.strip("<>[]|").lower()
        token_by_name.setdefault(name, token)

    token_by_role = {}
    for role, names in ROLE_NAMES.items():
        candidates = [token_by_name[name] for name in names if name in token_by_name]
        if candidates:
            token_by_role[role] = candidates[0]
    return token_by_role
