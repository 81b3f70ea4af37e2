"""How much of a text is made of the common words of the known languages in Ge'ez script.

Text in none of those languages has few, and so do random letters. The *table*, common_words.npz, has a bit for each
bucket that a word can be hashed to. `benchmarks/languages.py` learns it.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fidelbpe.text import geez
from fidelbpe.text.compiled import compiled, hot_helper

TABLE = Path(__file__).with_suffix(".npz")
BUCKETS = 1 << 22
WORDS_PER_LANGUAGE = 20_000
LEAST_SHARE = 0.4

_HASH_FACTOR = 0x2545F4914F6CDD1D
_HASH_SHIFT = 40
# Ethiopic Supplement, Extended and Extended-A, whose letters only other languages use.
_OTHER_ETHIOPIC_BLOCKS = ((0x1380, 0x138F), (0x2D80, 0x2DDE), (0xAB01, 0xAB2E))
# A word of one letter is common by chance, as it is in random letters.
_SHORTEST_WORD = 2
# A longer run of letters has lost its spaces, and counts as several words.
_LONGEST_WORD = 12


class WordCounts(NamedTuple):
    """Each array has a row for each text. Only Ethiopic words are counted."""

    words: np.ndarray
    common: np.ndarray  # How many of them are common in any of the languages.


def count(points: np.ndarray, offsets: np.ndarray) -> WordCounts:
    return _count_each(points, offsets, _table())


def are_too_few(counts: WordCounts) -> np.ndarray:
    """Whether each text's share of common words is under the limit by more than chance could have cost it."""
    words = np.maximum(counts.words, 1)
    chance = 1 / np.sqrt(words)
    return counts.common / words + chance < LEAST_SHARE


@cache
def _table() -> np.ndarray:
    with np.load(TABLE) as stored:
        return np.unpackbits(stored["bits"])


@compiled
def _count_each(points: np.ndarray, offsets: np.ndarray, table: np.ndarray) -> WordCounts:
    text_count = len(offsets) - 1
    words = np.zeros(text_count, np.int32)
    common = np.zeros(text_count, np.int32)
    for text in range(text_count):
        state = 0
        length = 0
        end = offsets[text + 1]
        for position in range(offsets[text], end + 1):  # The extra position ends the last word.
            if position < end and _is_letter(points[position]):
                state = _hashed_in(state, points[position])
                length += 1
            elif length > 0:
                words[text] += 1 + length // _LONGEST_WORD
                if length >= _SHORTEST_WORD and table[_bucket_of(state)]:
                    common[text] += 1
                state = 0
                length = 0
    return WordCounts(words, common)


@compiled
def buckets_of(points: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The bucket of each text, where a text is one word."""
    buckets = np.empty(len(offsets) - 1, np.int64)
    for word in range(len(buckets)):
        state = 0
        for point in points[offsets[word] : offsets[word + 1]]:
            state = _hashed_in(state, point)
        buckets[word] = _bucket_of(state)
    return buckets


@hot_helper
def _hashed_in(state: int, point: int) -> int:
    return (state + point) * _HASH_FACTOR


@hot_helper
def _bucket_of(state: int) -> int:
    return (state >> _HASH_SHIFT) % BUCKETS


@hot_helper
def _is_letter(point: int) -> bool:
    if point <= geez.LAST_LETTER:
        return point >= geez.FIRST_LETTER
    for first, last in _OTHER_ETHIOPIC_BLOCKS:  # noqa: SIM110 (Numba can't compile `any` over a generator)
        if first <= point <= last:
            return True
    return False
