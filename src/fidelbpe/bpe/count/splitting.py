"""The rules that cut text into pieces. No token spans two pieces.

Four regex engines run these patterns (tokenizers, tiktoken, JavaScript and Polars), so they keep to common syntax.
`digits` is always a value of `train.digits`.
"""

from typing import Any

from tokenizers import Regex, pre_tokenizers

from fidelbpe.text.bytelevel import GPT2_PATTERN, SUPERBPE_PATTERN, THOUSANDS_PATTERN

# These go inside a character class. The joiners are written out, since no escape for them works in every engine.
_JOINERS = "\u200c\u200d"
_LETTERS = r"\p{L}\p{M}" + _JOINERS
_SENTENCE_ENDS = "።!?፧"
_CLOSING_MARKS = r"»”’\x22')"
# Brackets and bars never join a word, so that "<s>" or "[CLS]" can't be learned as a token.
_BRACKETS = r"<>\[\]|"

_WHOLE_NUMBER = r"\p{N}+"
_NUMBER_BY_DIGITS = {
    "thousands": THOUSANDS_PATTERN,
    "runs": r" ?\p{N}+",
    "groups": r" ?\p{N}{1,3}",
    "single": r" ?\p{N}",
}
# Leaves the last space of a run to the word that follows.
_SPACES = r"\s+(?!\S)|\s+"


def word_pattern(digits: str) -> str:
    word = f"[ ፡]?[{_LETTERS}]+"
    number = _NUMBER_BY_DIGITS[digits]
    punctuation = rf" ?[^\s{_LETTERS}\p{{N}}]+"
    return f"{word}|{number}|{punctuation}|{_SPACES}"


def phrase_pattern(digits: str) -> str:
    """The rule that a `phrase` tokenizer encodes by."""
    if digits == "thousands":
        return SUPERBPE_PATTERN
    return learned_phrase_pattern(digits)


def learned_phrase_pattern(digits: str) -> str:
    """The pieces within which `phrase` learns."""
    word = f"[^{_not_in_a_phrase(digits)}]+"
    phrase = f" *{word}(?: +{word})*"
    number = _NUMBER_BY_DIGITS[digits]
    brackets = f" ?[{_BRACKETS}]+"
    return f"{phrase}|{number}|{brackets}|{_SPACES}"


def sentence_pattern(digits: str) -> str:
    """Matches the stretches of a line in which words may be joined. Each ends where its sentence does."""
    word = f"[^{_not_in_a_phrase(digits)}{_SENTENCE_ENDS}]+"
    phrase = f" *{word}(?: +{word})*"
    sentence_end = f" ?[{_SENTENCE_ENDS}]+[{_CLOSING_MARKS}]*"
    phrase_end = sentence_end
    if digits == "thousands":
        # Here a number doesn't take the space before it, so the word before may.
        phrase_end = f"{sentence_end}| "
    return f"{phrase}(?:{phrase_end})?|{sentence_end}"


def _not_in_a_phrase(digits: str) -> str:
    """The characters that no word of a phrase has, to go inside [^...]. Only `runs` lets numbers join words."""
    if digits == "runs":
        return rf"\s{_BRACKETS}"
    return rf"\s\p{{N}}{_BRACKETS}"


def is_one_piece(text: str, *, pattern: str) -> bool:
    splitter = pre_tokenizers.Split(Regex(pattern), "isolated")
    return len(splitter.pre_tokenize_str(text)) == 1


def for_chunks(pattern: str) -> str:
    """The pattern without look-ahead, which Polars lacks. On chunks it splits the same, but leaves numbers whole."""
    pattern = pattern.replace(_SPACES, r"\s+")
    return pattern.replace(THOUSANDS_PATTERN, _WHOLE_NUMBER)


def groups_thousands(pattern: str) -> bool:
    return THOUSANDS_PATTERN in pattern


def pre_tokenizer(pattern: str) -> dict[str, Any]:
    """The pattern as the `pre_tokenizer` entry of a tokenizer.json."""
    is_built_in = pattern == GPT2_PATTERN
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": is_built_in}
    if is_built_in:
        return byte_level
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    return {"type": "Sequence", "pretokenizers": [split, byte_level]}


def as_first_released(pattern: str) -> str:
    """The pattern as release 0.1.0 wrote it, with the joiners as escapes, so that its tokenizers can still be grown."""
    return pattern.replace(_JOINERS, r"\x{200C}\x{200D}")
