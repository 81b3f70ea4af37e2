"""The rules that cut text into pieces. No token spans two pieces.

Three regex engines run these patterns (tokenizers, tiktoken and Polars), so they keep to common syntax.
"""

from typing import Any

from fidelbpe.text.bytelevel import GPT2_PATTERN

_LETTER = r"\p{L}\p{M}\x{200C}\x{200D}"
_DIGITS = {"runs": r" ?\p{N}+", "groups": r" ?\p{N}{1,3}", "single": r" ?\p{N}"}
# Brackets and bars never join a word, so that "<s>" or "[CLS]" can't be learned as a token.
_BRACKETS = r"<>\[\]|"
# Leaves the last space of a run to the word that follows.
_SPACES = r"\s+(?!\S)|\s+"


def word_pattern(digits: str) -> str:
    return rf"[ ፡]?[{_LETTER}]+|{_DIGITS[digits]}| ?[^\s{_LETTER}\p{{N}}]+|{_SPACES}"


def phrase_body(digits: str) -> str:
    """Matches the pieces of the `phrase` rule that can hold several words."""
    joinable = rf"[^\s{_BRACKETS}]" if digits == "runs" else rf"[^\s\p{{N}}{_BRACKETS}]"
    return rf" *{joinable}+(?: +{joinable}+)*"


def phrase_pattern(digits: str) -> str:
    return rf"{phrase_body(digits)}|{_DIGITS[digits]}| ?[{_BRACKETS}]+|{_SPACES}"


def for_chunks(pattern: str) -> str:
    """The pattern without look-ahead, which Polars lacks. It splits the same on chunks."""
    return pattern.replace(_SPACES, r"\s+")


def pre_tokenizer(pattern: str) -> dict[str, Any]:
    """The pattern as the `pre_tokenizer` entry of a tokenizer.json."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    if pattern == GPT2_PATTERN:
        return byte_level | {"use_regex": True}
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    return {"type": "Sequence", "pretokenizers": [split, byte_level | {"use_regex": False}]}
