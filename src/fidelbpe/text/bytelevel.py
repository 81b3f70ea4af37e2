"""The byte-level alphabet, the splitting rules that other programs know, and how to show tokens to people."""

import codecs
import unicodedata

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
# Bytes in the order of the letters that stand for them, which is also the order of their ids.
BYTE_ORDER = [*_PRINTABLE, *sorted(set(range(256)) - set(_PRINTABLE))]
_LETTER_OF = {
    byte: byte if rank < len(_PRINTABLE) else 256 + rank - len(_PRINTABLE) for rank, byte in enumerate(BYTE_ORDER)
}
_LETTERS = "".join(chr(_LETTER_OF[byte]) for byte in range(256))
_BYTE_OF = {chr(letter): byte for byte, letter in _LETTER_OF.items()}
# The rule that `tokenizers` applies when its ByteLevel step has `use_regex`.
GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
# Numerals up to the next place that has a multiple of three digits after it, or to their end.
THOUSANDS_PATTERN = r"\p{N}+?(?=(?:[0-9]{3})+(?![0-9])|(?!\p{N}))"
# llama.cpp's rule `superbpe`, which splits nothing but numbers.
SUPERBPE_PATTERN = rf"[^\p{{N}}]+|{THOUSANDS_PATTERN}"
_UNSEEN_CATEGORIES = {"Cc", "Cf", "Zl", "Zp", "Zs"}
_SHOWN_AS_IS = " \u200c\u200d"


def spell(token: bytes) -> str:
    """The token as tokenizer.json spells it: b" a" is "Ġa"."""
    return codecs.charmap_decode(token, "strict", _LETTERS)[0]


def unspell(spelled: str) -> bytes | None:
    """The bytes behind a tokenizer.json spelling, or None if it has a letter outside the alphabet."""
    try:
        return bytes(map(_BYTE_OF.__getitem__, spelled))
    except KeyError:
        return None


def readable(token: bytes | str) -> str:
    """Text that is safe on one line of a terminal or table. Partial and invisible bytes show as <0xE1>."""
    text = token.decode("utf-8", "surrogateescape") if isinstance(token, bytes) else token
    return text if text.isprintable() else "".join(map(_readable_character, text))


def _readable_character(character: str) -> str:
    if "\udc80" <= character <= "\udcff":
        return f"<0x{ord(character) - 0xDC00:02X}>"
    if unicodedata.category(character) in _UNSEEN_CATEGORIES and character not in _SHOWN_AS_IS:
        return "".join(f"<0x{byte:02X}>" for byte in character.encode())
    return character


def is_partial(token: bytes) -> bool:
    """Whether the token holds a part of a character."""
    return token.decode("utf-8", "ignore").encode() != token
