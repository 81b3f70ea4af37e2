"""Arrow string columns as NumPy arrays, and a hash of them that no library upgrade changes."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa

from fidelbpe.text.compiled import hot_helper, hot_loop

Texts: TypeAlias = pa.Array | pa.ChunkedArray | pl.Series

CODE_POINT_COUNT = 0x110000
_TEXTS_PER_BATCH = 20_000
_FLOAT_BITS = 53  # How many bits a float64 holds exactly.

# By a byte's value, which of its bits belong to the code point.
_PAYLOAD_MASKS = np.empty(256, np.uint8)
_PAYLOAD_MASKS[:0x80] = 0x7F  # ASCII.
_PAYLOAD_MASKS[0x80:0xC0] = 0x3F  # A continuation byte.
_PAYLOAD_MASKS[0xC0:0xE0] = 0x1F  # The first of two bytes,
_PAYLOAD_MASKS[0xE0:0xF0] = 0x0F  # of three,
_PAYLOAD_MASKS[0xF0:] = 0x07  # and of four.
_CONTINUATION_BITS = 6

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
    """A character's first byte gives its top bits, and each continuation byte adds six more.

    The character so far is written at every byte. That needs no branch, which would often be mispredicted.
    """
    # Unsigned positions spare Numba its test for a negative index.
    point_count = np.uint64(0)
    point = 0
    for row in range(len(offsets) - 1):
        for position in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            byte = data[position]
            is_continuation = (byte & 0xC0) == 0x80
            earlier_bits = (point << _CONTINUATION_BITS) * is_continuation
            point = earlier_bits | (byte & _PAYLOAD_MASKS[byte])
            point_count += np.uint64(not is_continuation)
            points[point_count - np.uint64(1)] = point
        point_offsets[row + 1] = point_count


@hot_helper
def character_length(lead: int) -> int:
    """How many bytes a UTF-8 character has, from its first."""
    if lead < 0x80:
        return 1
    if lead < 0xE0:
        return 2
    if lead < 0xF0:
        return 3
    return 4


@hot_helper
def code_point_at(data: np.ndarray, start: int) -> np.uint64:
    point = 0
    for position in range(np.uint64(start), np.uint64(start + character_length(data[start]))):
        byte = data[position]
        point = (point << _CONTINUATION_BITS) | (byte & _PAYLOAD_MASKS[byte])
    return np.uint64(point)


def hashes(texts: Texts, seed: int = 0) -> np.ndarray:
    """A 64-bit hash of each text."""
    text_hashes = np.empty(len(texts), np.uint64)
    # `buffers` may copy the text, so it gets only some at a time.
    for first in range(0, len(texts), _TEXTS_PER_BATCH):
        batch = slice(first, first + _TEXTS_PER_BATCH)
        data, offsets = buffers(texts[batch])
        _hash_each(data, offsets, seed, text_hashes[batch])
    return text_hashes


def draws(texts: Texts, seed: int) -> np.ndarray:
    """A number in [0, 1) per text that depends on the text and the seed alone, not on order or sharding."""
    # The top 53 bits of the hash, divided by 2**53.
    top_bits = hashes(texts, seed) >> np.uint64(64 - _FLOAT_BITS)
    return top_bits * 2.0**-_FLOAT_BITS


@hot_loop
def _hash_each(data: np.ndarray, offsets: np.ndarray, seed: int, text_hashes: np.ndarray) -> None:
    initial_state = _FNV_OFFSET_BASIS + np.uint64(seed) * _SEED_MULTIPLIER
    for row in range(len(text_hashes)):
        # FNV-1a over the bytes of the text.
        state = initial_state
        for position in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            state ^= np.uint64(data[position])
            state *= _FNV_PRIME
        # FNV-1a mixes some bits poorly. The finalizer of SplitMix64 makes them all equally random.
        state ^= state >> np.uint64(30)
        state *= _SPLITMIX_FIRST_MULTIPLIER
        state ^= state >> np.uint64(27)
        state *= _SPLITMIX_SECOND_MULTIPLIER
        state ^= state >> np.uint64(31)
        text_hashes[row] = state
