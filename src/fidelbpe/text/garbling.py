"""Telling text that was read in the wrong encoding. Nothing here repairs it."""

import re
from collections.abc import Callable

# The encodings of one byte a character in which UTF-8 is most often read by mistake.
_SINGLE_BYTE_ENCODINGS = ("cp1252", "latin-1", "mac_roman", "cp437", "cp1251")
_FEWEST_BYTES_PER_LETTER = 2  # In UTF-8, of a letter outside ASCII.
_OUTSIDE_ASCII_AND_ETHIOPIC = re.compile(r"[^\x00-\x7f\u1200-\u139f]")
_OUTSIDE_ASCII = re.compile(r"[^\x00-\x7f]")
_ETHIOPIC = re.compile(r"[\u1200-\u139f]")

# A legacy font draws Ethiopic letters for Latin-1's characters. Its words mix these as no language does.
_LEGACY_WORD = re.compile(
    r"[a-zß-ÿ][À-Þ]|[ß-ÿ][A-Z]"  # A capital inside a word.
    r"|[¢-©¬®-³µ¶¸¹¼-¾×÷‰†‡ƒ™][^\W\d]|[^\W\d][¢-©¬¯±µ¶¸¼-¾×÷‰ƒ]"  # A symbol that touches a letter.
    r"|[À-ÿ]{4}"
)
_LEGACY_WORDS_SHARE = 0.4
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1a]")
_CONTROL_SHARE = 0.1
_LOST_WORD = re.compile(r"[?\ufffd]{2,}")


def is_misread_utf8(line: str) -> bool:
    """Whether its characters, taken as bytes, spell UTF-8: "áˆ°" is the three bytes of ሰ."""
    if not _OUTSIDE_ASCII_AND_ETHIOPIC.search(line):
        return False
    suspect_count = len(_OUTSIDE_ASCII.findall(line))
    for encoding in _SINGLE_BYTE_ENCODINGS:
        reread = line.encode(encoding, errors="ignore").decode(errors="ignore")
        explained_count = _FEWEST_BYTES_PER_LETTER * len(_OUTSIDE_ASCII.findall(reread))
        if explained_count > 1 and explained_count >= suspect_count / 2 and _is_plausible(reread, encoding):
            return True
    return False


def _is_plausible(reread: str, encoding: str) -> bool:
    """In the rarer encodings, two ordinary characters such as "’é" can spell UTF-8 by chance."""
    is_usual_mistake = encoding in ("cp1252", "latin-1")
    return is_usual_mistake or len(_OUTSIDE_ASCII.findall(reread)) > 2


def is_legacy_font(line: str) -> bool:
    if line.isascii() or _ETHIOPIC.search(line):
        return False
    words = line.split()
    legacy_words = [word for word in words if _LEGACY_WORD.search(word)]
    has_several_signs = len(_LEGACY_WORD.findall(line)) > 1
    return has_several_signs and len(legacy_words) >= _LEGACY_WORDS_SHARE * len(words)


def is_binary(line: str) -> bool:
    return len(_CONTROL_CHARACTER.findall(line)) > max(_CONTROL_SHARE * len(line), 1)


def has_lost_letters(line: str) -> bool:
    """A program that saves in an encoding without Ethiopic writes "?" for each letter."""
    lost_words = _LOST_WORD.findall(line)
    return len(lost_words) > 1 and sum(map(len, lost_words)) > len(line) / 2


# Each test, under what a line that passes it looks like.
TESTS: dict[str, Callable[[str], bool]] = {
    "UTF-8 that was once read in another encoding": is_misread_utf8,
    "a legacy Ethiopic font": is_legacy_font,
    "binary data, UTF-16 or UTF-32": is_binary,
    "letters that were replaced by question marks": has_lost_letters,
}
