"""What duplicates are judged on: a key that ignores spelling style, its fingerprint and its MinHash.

The *strict* key folds only the letters that sound alike in both Amharic and Tigrinya, since ሓደ and ሃደ are two words in
Tigrinya. The *loose* key folds all of Amharic's. It is for near copies of texts that are longer than a word or two.
"""

from functools import cache

import numpy as np
import polars as pl

from fidelbpe.text import geez, string_arrays
from fidelbpe.text.compiled import compiled, hot_helper

PERMUTATIONS = 128
BAND_ROWS = 6
SHINGLE = 5
BANDS = PERMUTATIONS // BAND_ROWS
SKETCH_BANDS = 8
_LOOSE_FROM = 20
_SEPARATOR, _IGNORED = 0x20, -1
_GOLDEN = 0x9E3779B97F4A7C15


@cache
def _key_tables() -> np.ndarray:
    """What each character of the Basic Multilingual Plane becomes in a strict key, and in a loose one."""
    strict = np.arange(0x10000, dtype=np.int32)
    characters = pl.Series([chr(point) if not 0xD800 <= point < 0xE000 else "?" for point in range(0x10000)])
    strict[characters.str.contains(r"[\p{P}\p{Z}\p{Cc}]").to_numpy()] = _SEPARATOR
    strict[characters.str.contains(r"\p{Cf}").to_numpy()] = _IGNORED
    loose = strict.copy()
    for letter, plain in geez.HOMOPHONES["tigrinya"].items():
        strict[ord(letter)] = ord(plain)
    # In Amharic, first and fourth orders also sound the same in the rows of ሀ and አ.
    same_sound = {"ሃ": "ሀ", "ኣ": "አ"}
    for letter, plain in (geez.HOMOPHONES["amharic"] | same_sound).items():
        loose[ord(letter)] = ord(same_sound.get(plain, plain))
    return np.stack([strict, loose])


def _keys(texts: pl.Series, loose_from: int = 2**62) -> tuple[np.ndarray, np.ndarray]:
    return _fold(*string_arrays.code_points(texts), _key_tables(), loose_from)


def fingerprints(texts: pl.Series) -> np.ndarray:
    """64 bits that are equal for texts with the same strict key."""
    return _fingerprints(*_keys(texts))


def line_fingerprints(texts: pl.Series, min_characters: int) -> pl.DataFrame:
    """The `fingerprint` of each line that is long enough, with its document's `row`."""
    lines = texts.str.split("\n").to_frame("text").with_row_index("row").explode("text")
    lines = lines.filter(pl.col("text").str.len_chars() >= min_characters)
    return lines.select("row", fingerprint=pl.Series(fingerprints(lines["text"])))


def minhashes(texts: pl.Series, bands: int) -> np.ndarray:
    """For each text, enough of its MinHash for that many bands, or all of it for all of them."""
    permutations = PERMUTATIONS if bands == BANDS else bands * BAND_ROWS
    seeds = string_arrays.hashes(pl.Series([str(number) for number in range(permutations)]))
    return _minhash(*_keys(texts, _LOOSE_FROM), seeds.astype(np.uint32) | 1, (seeds >> np.uint64(32)).astype(np.uint32))


def band_keys(minhash: np.ndarray) -> np.ndarray:
    """One number for each text and band, equal for texts that agree on the whole band."""
    bands = minhash.shape[1] // BAND_ROWS
    keys = np.zeros((len(minhash), bands), np.uint64)
    for row in range(BAND_ROWS):
        keys = (keys + minhash[:, row : bands * BAND_ROWS : BAND_ROWS]) * np.uint64(_GOLDEN)
    return (keys >> np.uint64(32)).astype(np.uint32)


def sketches(texts: pl.Series) -> np.ndarray:
    """Each text's first few band keys, of which a near copy is likely to share one. Releases keep them as evidence."""
    return band_keys(minhashes(texts, SKETCH_BANDS))


@compiled
def _fold(
    points: np.ndarray, offsets: np.ndarray, tables: np.ndarray, loose_from: int
) -> tuple[np.ndarray, np.ndarray]:
    """Words parted by single spaces. A text that has only punctuation is its own key."""
    keys = np.empty(len(points), np.int32)
    key_offsets = np.zeros(len(offsets), np.int64)
    size = 0
    for text in range(len(offsets) - 1):
        start, in_gap, table = size, False, tables[int(offsets[text + 1] - offsets[text] >= loose_from)]
        for point in points[offsets[text] : offsets[text + 1]]:
            folded = table[point] if point < len(table) else point
            if folded == _SEPARATOR:
                in_gap = size > start
            elif folded != _IGNORED:
                keys[size] = _SEPARATOR
                size += in_gap
                keys[size] = folded
                size, in_gap = size + 1, False
        if size == start:
            for point in points[offsets[text] : offsets[text + 1]]:
                keys[size] = point
                size += 1
        key_offsets[text + 1] = size
    return keys, key_offsets


@hot_helper
def _hash(keys: np.ndarray, start: int, end: int) -> np.uint64:
    state = np.uint64(_GOLDEN)
    for at in range(start, end):
        state = (state ^ np.uint64(keys[at])) * np.uint64(_GOLDEN)
        state ^= state >> np.uint64(29)
    return state * np.uint64(_GOLDEN)


@compiled
def _fingerprints(keys: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    result = np.empty(len(offsets) - 1, np.uint64)
    for text in range(len(result)):
        result[text] = _hash(keys, offsets[text], offsets[text + 1])
    return result


@compiled
def _minhash(keys: np.ndarray, offsets: np.ndarray, factors: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """The least value of each permutation over a text's shingles, mixed down to 16 bits."""
    result = np.empty((len(offsets) - 1, len(factors)), np.uint16)
    least = np.empty(len(factors), np.uint32)
    for text in range(len(result)):
        start, end = offsets[text], offsets[text + 1]
        least[:] = 0xFFFFFFFF
        for at in range(start, max(end - SHINGLE, start) + 1):
            shingle = np.uint32(_hash(keys, at, min(at + SHINGLE, end)) >> np.uint64(32))
            for number in range(len(factors)):
                least[number] = min(least[number], np.uint32(shingle * factors[number] + shifts[number]))
        for number in range(len(factors)):
            result[text, number] = np.uint64(least[number]) * np.uint64(_GOLDEN) >> np.uint64(48)
    return result
