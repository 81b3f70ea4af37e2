"""The rules that cut text into pieces. No token spans two pieces.

Four regex engines run these patterns (tokenizers, tiktoken, JavaScript and Polars), so they keep to common syntax.
"""

import itertools
import re
from typing import Any

from tokenizers import Regex, pre_tokenizers

from fidelbpe.text.bytelevel import GPT2_PATTERN, SUPERBPE_PATTERN, THOUSANDS_PATTERN

# The joiners are written out, since no escape for them works in every engine.
_LETTER = r"\p{L}\p{M}" + "\u200c\u200d"
_NUMBER = r"\p{N}+"
_DIGITS = {"thousands": THOUSANDS_PATTERN, "runs": r" ?\p{N}+", "groups": r" ?\p{N}{1,3}", "single": r" ?\p{N}"}
# Brackets and bars never join a word, so that "<s>" or "[CLS]" can't be learned as a token.
_BRACKETS = r"<>\[\]|"
# Leaves the last space of a run to the word that follows.
_SPACES = r"\s+(?!\S)|\s+"
_SENTENCE_END = "።!?፧"


def word_pattern(digits: str) -> str:
    return rf"[ ፡]?[{_LETTER}]+|{_DIGITS[digits]}| ?[^\s{_LETTER}\p{{N}}]+|{_SPACES}"


def phrase_pattern(digits: str) -> str:
    """The rule that a `phrase` tokenizer encodes by."""
    return SUPERBPE_PATTERN if digits == "thousands" else learned_phrase_pattern(digits)


def learned_phrase_pattern(digits: str) -> str:
    """The pieces within which `phrase` learns."""
    joinable = f"[^{_not_in_a_phrase(digits)}]"
    return rf" *{joinable}+(?: +{joinable}+)*|{_DIGITS[digits]}| ?[{_BRACKETS}]+|{_SPACES}"


def sentence_pattern(digits: str) -> str:
    """Matches the stretches of a line in which words may be joined. Each ends where its sentence does."""
    word, end = f"[^{_not_in_a_phrase(digits)}{_SENTENCE_END}]+", rf" ?[{_SENTENCE_END}]+[»”’\x22')]*"
    # Under `thousands` a number doesn't take the space before it, so the word before may.
    return rf" *{word}(?: +{word})*(?:{end}{'| ' * (digits == 'thousands')})?|{end}"


def is_one_piece(text: str, pattern: str) -> bool:
    return len(pre_tokenizers.Split(Regex(pattern), "isolated").pre_tokenize_str(text)) == 1


def for_chunks(pattern: str) -> str:
    """The pattern without look-ahead, which Polars lacks. On chunks it splits the same, but leaves numbers whole."""
    return pattern.replace(_SPACES, r"\s+").replace(THOUSANDS_PATTERN, _NUMBER)


def groups_thousands(pattern: str) -> bool:
    return THOUSANDS_PATTERN in pattern


def in_thousands(number: str) -> list[str]:
    """What `for_chunks` leaves undone, for a run of numerals."""
    runs = re.finditer("[0-9]+", number)
    cuts = {0, len(number), *(at for run in runs for at in range(run.end() - 3, run.start() - 1, -3))}
    return [number[start:end] for start, end in itertools.pairwise(sorted(cuts))]


def pre_tokenizer(pattern: str) -> dict[str, Any]:
    """The pattern as the `pre_tokenizer` entry of a tokenizer.json."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    if pattern == GPT2_PATTERN:
        return byte_level | {"use_regex": True}
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    return {"type": "Sequence", "pretokenizers": [split, byte_level | {"use_regex": False}]}


def as_first_released(pattern: str) -> str:
    """Release 0.1.0 wrote the joiners as escapes."""
    return pattern.replace("\u200c\u200d", r"\x{200C}\x{200D}")


def _not_in_a_phrase(digits: str) -> str:
    return rf"\s{_BRACKETS}" if digits == "runs" else rf"\s\p{{N}}{_BRACKETS}"
