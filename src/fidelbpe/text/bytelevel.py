"""The byte-level alphabet, the splitting rules that other programs know, and how to show tokens to people.

A tokenizer.json spells each byte as one visible letter, as GPT-2 did. A byte that is visible in Latin-1 stands for
itself, and the others take the letters from U+0100 on, in order: a space is "Ġ".
"""

import codecs
import unicodedata

_VISIBLE_BYTES = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHER_BYTES = [byte for byte in range(256) if byte not in _VISIBLE_BYTES]
# Bytes in the order of the letters that stand for them, which is also the order of their ids.
BYTE_ORDER = _VISIBLE_BYTES + _OTHER_BYTES


def _letters_by_byte() -> str:
    letters = [chr(byte) for byte in range(256)]
    for code_point, byte in enumerate(_OTHER_BYTES, start=0x100):
        letters[byte] = chr(code_point)
    return "".join(letters)


BYTE_TOKENS = _letters_by_byte()  # The token of each byte, as a tokenizer.json spells it.
CONTINUATION_BYTES = range(0x80, 0xC0)  # In UTF-8, these follow the first byte of a character.
_BYTE_OF_LETTER = codecs.charmap_build(BYTE_TOKENS)

# The rule that `tokenizers` applies when its ByteLevel step has `use_regex`.
GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
# Numerals up to the next place that has a multiple of three digits after it, or to their end.
THOUSANDS_PATTERN = r"\p{N}+?(?=(?:[0-9]{3})+(?![0-9])|(?!\p{N}))"
# llama.cpp's rule `superbpe`, which splits nothing but numbers.
SUPERBPE_PATTERN = rf"[^\p{{N}}]+|{THOUSANDS_PATTERN}"

# Control and format characters, line and paragraph separators, and spaces.
INVISIBLE_CATEGORIES = {"Cc", "Cf", "Zl", "Zp", "Zs"}
# The plain space, and the two zero-width joiners, which shape the letters beside them.
_SHOWN_AS_IS = " \u200c\u200d"
# Decoding with "surrogateescape" turns a byte that is not valid UTF-8 into this code point plus the byte.
_ESCAPE_BASE = 0xDC00


def spell(token: bytes) -> str:
    """The token as tokenizer.json spells it: b" a" is "Ġa"."""
    spelling, _length = codecs.charmap_decode(token, "strict", BYTE_TOKENS)
    return spelling


def unspell(spelled: str) -> bytes | None:
    """The bytes behind a tokenizer.json spelling, or None if it has a letter outside the alphabet."""
    try:
        token, _length = codecs.charmap_encode(spelled, "strict", _BYTE_OF_LETTER)
    except UnicodeEncodeError:
        return None
    return token


def readable(token: bytes | str) -> str:
    """Text that is safe on one line of a terminal or table. Partial and invisible bytes show as <0xE1>."""
    text = token.decode("utf-8", "surrogateescape") if isinstance(token, bytes) else token
    if text.isprintable():
        return text
    return "".join(map(_readable_character, text))


def _readable_character(character: str) -> str:
    is_escaped_byte = "\udc80" <= character <= "\udcff"
    if is_escaped_byte:
        byte = ord(character) - _ESCAPE_BASE
        return f"<0x{byte:02X}>"
    is_invisible = unicodedata.category(character) in INVISIBLE_CATEGORIES
    if is_invisible and character not in _SHOWN_AS_IS:
        return "".join(f"<0x{byte:02X}>" for byte in character.encode())
    return character


def is_partial(token: bytes) -> bool:
    """Whether the token holds a part of a character."""
    whole_characters = token.decode("utf-8", "ignore")
    return whole_characters.encode() != token
