"""Arrow string columns as NumPy arrays, and a hash of them that no library upgrade changes."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa

from fidelbpe.text.compiled import compiled, hot_loop

Texts: TypeAlias = pa.Array | pa.ChunkedArray | pl.Series

_FLOAT_BITS = 53  # How many bits a float64 holds exactly.

# Numba tests a signed index for a negative value at every use. Positions stay unsigned only if their steps are too.
_ONE = np.uint64(1)
_TWO = np.uint64(2)
_THREE = np.uint64(3)
_FOUR = np.uint64(4)

# The hashes are kept in users' stores, so none of these may ever change.
_FNV_OFFSET_BASIS = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)
_SEED_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SPLITMIX_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SPLITMIX_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)


def as_arrow(texts: Texts | Iterable[str]) -> pa.LargeStringArray:
    """The texts in one Arrow array with 64-bit offsets."""
    if isinstance(texts, pl.Series):
        # At newer levels Polars gives string views, which have no single buffer of text.
        texts = texts.to_arrow(compat_level=pl.CompatLevel.oldest())
    if isinstance(texts, pa.ChunkedArray):
        return texts.cast(pa.large_string()).combine_chunks()
    if isinstance(texts, pa.Array):
        return texts.cast(pa.large_string())
    return pa.array(texts, pa.large_string())


def buffers(texts: Texts) -> tuple[np.ndarray, np.ndarray]:
    """The UTF-8 bytes of all the texts, and offsets such that text i is data[offsets[i]:offsets[i + 1]]."""
    array = as_arrow(texts)
    _validity, offset_buffer, data_buffer = array.buffers()
    all_offsets = np.frombuffer(offset_buffer, np.int64)
    all_data = np.frombuffer(data_buffer or b"", np.uint8)  # An array with no text may have no buffer.
    # The array may be a slice of a larger one, whose buffers it shares.
    offsets = all_offsets[array.offset : array.offset + len(array) + 1]
    data = all_data[offsets[0] : offsets[-1]]
    # Numba compiles a function anew for a writable array, so the data is always read-only.
    data.flags.writeable = False
    return data, offsets - offsets[0]


def from_buffers(data: np.ndarray, offsets: np.ndarray) -> pa.LargeStringArray:
    """The reverse of `buffers`."""
    text_count = len(offsets) - 1
    return pa.LargeStringArray.from_buffers(text_count, pa.py_buffer(offsets), pa.py_buffer(data))


def code_points(texts: Texts) -> tuple[np.ndarray, np.ndarray]:
    """Like `buffers`, with one element per character."""
    data, offsets = buffers(texts)
    # NumPy makes the arrays, since it asks for huge pages and Numba doesn't.
    points = np.empty(len(data), np.int32)
    point_offsets = np.zeros(len(offsets), np.int64)
    _decode_utf8(data, offsets, points, point_offsets)
    return points[: point_offsets[-1]], point_offsets


@hot_loop
def _decode_utf8(data: np.ndarray, offsets: np.ndarray, points: np.ndarray, point_offsets: np.ndarray) -> None:
    """A character's lead byte gives its length and its top bits. Each further byte adds its low six bits.

    Arrow has validated the UTF-8, so those further bytes are always there.
    """
    point_count = np.uint64(0)
    for row in range(len(offsets) - 1):
        position = np.uint64(offsets[row])
        end = np.uint64(offsets[row + 1])
        while position < end:
            lead = np.int64(data[position])
            if lead < 0x80:
                points[point_count] = lead
                position += _ONE
            elif lead < 0xE0:
                second = data[position + _ONE] & 0x3F
                points[point_count] = ((lead & 0x1F) << 6) | second
                position += _TWO
            elif lead < 0xF0:
                second = data[position + _ONE] & 0x3F
                third = data[position + _TWO] & 0x3F
                points[point_count] = ((lead & 0x0F) << 12) | (second << 6) | third
                position += _THREE
            else:
                second = data[position + _ONE] & 0x3F
                third = data[position + _TWO] & 0x3F
                fourth = data[position + _THREE] & 0x3F
                points[point_count] = ((lead & 0x07) << 18) | (second << 12) | (third << 6) | fourth
                position += _FOUR
            point_count += _ONE
        point_offsets[row + 1] = point_count


def hashes(texts: Texts, seed: int = 0) -> np.ndarray:
    """A 64-bit hash of each text."""
    data, offsets = buffers(texts)
    return _hash_each(data, offsets, seed)


def draws(texts: Texts, seed: int) -> np.ndarray:
    """A number in [0, 1) per text that depends on the text and the seed alone, not on order or sharding."""
    # The top 53 bits of the hash, divided by 2**53.
    top_bits = hashes(texts, seed) >> np.uint64(64 - _FLOAT_BITS)
    return top_bits * 2.0**-_FLOAT_BITS


@compiled
def _hash_each(data: np.ndarray, offsets: np.ndarray, seed: int) -> np.ndarray:
    text_count = len(offsets) - 1
    text_hashes = np.empty(text_count, np.uint64)
    initial_state = _FNV_OFFSET_BASIS + np.uint64(seed) * _SEED_MULTIPLIER
    for row in range(text_count):
        # FNV-1a over the bytes of the text.
        state = initial_state
        for position in range(offsets[row], offsets[row + 1]):
            state ^= np.uint64(data[position])
            state *= _FNV_PRIME
        # FNV-1a mixes some bits poorly. The finalizer of SplitMix64 makes them all equally random.
        state ^= state >> np.uint64(30)
        state *= _SPLITMIX_FIRST_MULTIPLIER
        state ^= state >> np.uint64(27)
        state *= _SPLITMIX_SECOND_MULTIPLIER
        state ^= state >> np.uint64(31)
        text_hashes[row] = state
    return text_hashes
