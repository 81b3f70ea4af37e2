"""Names for the characters that are invisible, or that look like others."""

import itertools
import unicodedata
from functools import cache

from fidelbpe.text.bytelevel import INVISIBLE_CATEGORIES

_BASIC_PLANE = range(0x10000)
# Unicode gives a control character no name.
_CONTROL_NAMES = {"\t": "tab", "\n": "line feed", "\r": "carriage return"}
# Cyrillic and Greek letters that pass for Latin ones, those that stand in for Ewe's and Fon's, and quotes and dashes.
_LOOKALIKES = "аеорсухіοεͻϽĐÐʼ‘’‐‑−"
_LIKE_A_FULL_STOP = {"፡፡": "two Ethiopic wordspaces, not the full stop", "::": "two colons, not the Ethiopic full stop"}
_MOST_NAMED_IN_A_CHANGE = 4


def name_of(character: str) -> str:
    """Such as "no-break space (U+00A0)"."""
    name = _CONTROL_NAMES.get(character) or unicodedata.name(character, "control character").lower()
    return f"{name} (U+{ord(character):04X})"


@cache
def names() -> dict[str, str]:
    """For each character, or pair of them, that a reader may miss or mistake."""
    invisible = [character for character in map(chr, _BASIC_PLANE) if _is_invisible(character)]
    return {character: name_of(character) for character in [*invisible, *_LOOKALIKES]} | _LIKE_A_FULL_STOP


def with_invisible_named(text: str) -> str:
    """The text on one line, with a name in place of each invisible character: "a⟨tab (U+0009)⟩b"."""
    return "".join(map(_shown, text))


def change_in_words(old: str, new: str) -> str:
    """Such as "no-break space (U+00A0) becomes space (U+0020)". Empty if that is plain to see, or too long."""
    is_plain_to_see = (old + new).isascii() and (old + new).isprintable()
    if not old or is_plain_to_see or max(len(old), len(new)) > _MOST_NAMED_IN_A_CHANGE:
        return ""
    return f"{_spelled_out(old)} becomes {_spelled_out(new) or 'nothing'}"


def _spelled_out(text: str) -> str:
    parts = []
    for character, run in itertools.groupby(text):
        count = len(list(run))
        parts.append(name_of(character) if count == 1 else f"{count} × {name_of(character)}")
    return " + ".join(parts)


def _shown(character: str) -> str:
    if character == "\n":
        return "↵"
    return f"⟨{name_of(character)}⟩" if _is_invisible(character) else character


def _is_invisible(character: str) -> bool:
    return character != " " and unicodedata.category(character) in INVISIBLE_CATEGORIES
