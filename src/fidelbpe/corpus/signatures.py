"""What duplicates are judged on: a key that ignores spelling style, its fingerprint and its MinHash."""

import unicodedata
from functools import cache

import numpy as np
import polars as pl

from fidelbpe.text import geez, string_arrays
from fidelbpe.text.compiled import compiled, hot_helper

PERMUTATIONS = 128
BAND_ROWS = 6
SHINGLE = 5
_SKETCH_BANDS = 8
_SEPARATOR, _IGNORED = 0x20, -1
_GOLDEN = 0x9E3779B97F4A7C15


@cache
def _key_table() -> np.ndarray:
    """What each character of the Basic Multilingual Plane becomes in a key."""
    table = np.arange(0x10000, dtype=np.int32)
    for point in range(0x10000):
        category = unicodedata.category(chr(point))
        if category[0] in "PZ" or category == "Cc":
            table[point] = _SEPARATOR
        elif category == "Cf":
            table[point] = _IGNORED
    # First and fourth orders sound the same in the rows of ሀ and አ.
    same_sound = {"ሃ": "ሀ", "ኣ": "አ"}
    for letter, plain in (geez.HOMOPHONES["amharic"] | same_sound).items():
        table[ord(letter)] = ord(same_sound.get(plain, plain))
    return table


def _keys(texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    return _fold(*string_arrays.code_points(texts), _key_table())


def fingerprints(texts: pl.Series) -> np.ndarray:
    """64 bits that are equal for texts with the same key."""
    return _fingerprints(*_keys(texts))


def line_fingerprints(texts: pl.Series, min_characters: int) -> pl.DataFrame:
    """The `fingerprint` of each line that is long enough, with its document's `row`."""
    lines = texts.str.split("\n").to_frame("text").with_row_index("row").explode("text")
    lines = lines.filter(pl.col("text").str.len_chars() >= min_characters)
    return lines.select("row", fingerprint=pl.Series(fingerprints(lines["text"])))


def sign(texts: pl.Series, with_minhash: bool) -> pl.DataFrame:
    """Each text's `fingerprint`, its `sketch` and, if asked for, its whole `minhash`."""
    keys, offsets = _keys(texts)
    minhash = _minhash_of(keys, offsets, PERMUTATIONS if with_minhash else _SKETCH_BANDS * BAND_ROWS)
    table = pl.DataFrame({"fingerprint": _fingerprints(keys, offsets), "sketch": _sketches_of(minhash)})
    return (
        table.with_columns(minhash=pl.Series(minhash, dtype=pl.Array(pl.UInt16, PERMUTATIONS)))
        if with_minhash
        else table
    )


def sketches(texts: pl.Series) -> np.ndarray:
    """A few numbers for each text, of which a near copy is likely to share one. Releases keep them as evidence."""
    return _sketches_of(_minhash_of(*_keys(texts), _SKETCH_BANDS * BAND_ROWS))


def band_keys(minhash: np.ndarray, band: int) -> np.ndarray:
    """One number for each text, equal for those that agree on the whole band."""
    keys = np.zeros(len(minhash), np.uint64)
    for row in minhash[:, band * BAND_ROWS : (band + 1) * BAND_ROWS].T:
        keys = (keys + row) * np.uint64(_GOLDEN)
    return keys


def _sketches_of(minhash: np.ndarray) -> np.ndarray:
    return np.stack([band_keys(minhash, band) >> np.uint64(32) for band in range(_SKETCH_BANDS)], 1).astype(np.uint32)


def _minhash_of(keys: np.ndarray, offsets: np.ndarray, permutations: int) -> np.ndarray:
    seeds = string_arrays.hashes(pl.Series([str(number) for number in range(permutations)]))
    return _minhash(keys, offsets, seeds.astype(np.uint32) | 1, (seeds >> np.uint64(32)).astype(np.uint32))


@compiled
def _fold(points: np.ndarray, offsets: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Words parted by single spaces. A text that has only punctuation is its own key."""
    keys = np.empty(len(points), np.int32)
    key_offsets = np.zeros(len(offsets), np.int64)
    size = 0
    for text in range(len(offsets) - 1):
        start, in_gap = size, False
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
