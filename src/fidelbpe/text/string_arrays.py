"""Arrow string columns as NumPy arrays, and a hash of them that no library upgrade changes."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa

from fidelbpe.text.compiled import compiled

Texts: TypeAlias = pa.Array | pa.ChunkedArray | pl.Series


def as_arrow(texts: Texts | Iterable[str]) -> pa.LargeStringArray:
    if isinstance(texts, pl.Series):
        texts = texts.to_arrow(compat_level=pl.CompatLevel.oldest())
    if not isinstance(texts, pa.Array | pa.ChunkedArray):
        return pa.array(texts, pa.large_string())
    texts = texts.cast(pa.large_string())
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts


def buffers(texts: Texts) -> tuple[np.ndarray, np.ndarray]:
    """The UTF-8 bytes of all the texts, and offsets such that text i is data[offsets[i]:offsets[i + 1]]."""
    array = as_arrow(texts)
    _, offset_buffer, data_buffer = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[array.offset : array.offset + len(array) + 1]
    data = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    # Numba compiles once for writable arrays and once more for read-only ones.
    data.flags.writeable = False
    return data, offsets - offsets[0]


def from_buffers(data: np.ndarray, offsets: np.ndarray) -> pa.LargeStringArray:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))


def code_points(texts: Texts) -> tuple[np.ndarray, np.ndarray]:
    """Like `buffers`, with one element per character."""
    return _decode(*buffers(texts))


def hashes(texts: Texts, seed: int = 0) -> np.ndarray:
    return _hash_each(*buffers(texts), seed)


def draws(texts: Texts, seed: int) -> np.ndarray:
    """A number in [0, 1) per text that depends on the text and the seed alone, not on order or sharding."""
    return (hashes(texts, seed) >> np.uint64(11)) * 2.0**-53


@compiled
def _decode(data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Arrow has validated the UTF-8, so a lead byte always has its continuation bytes."""
    points = np.empty(len(data), np.int32)
    point_offsets = np.zeros(len(offsets), np.int64)
    # Unsigned positions spare Numba a test for negative indices at every byte.
    size, one, two, three = np.uint64(0), np.uint64(1), np.uint64(2), np.uint64(3)
    for text in range(len(offsets) - 1):
        at, end = np.uint64(offsets[text]), np.uint64(offsets[text + 1])
        while at < end:
            lead = np.int64(data[at])
            if lead < 0x80:
                points[size] = lead
                at += one
            elif lead < 0xE0:
                points[size] = (lead & 0x1F) << 6 | data[at + one] & 0x3F
                at += two
            elif lead < 0xF0:
                points[size] = (lead & 0xF) << 12 | (data[at + one] & 0x3F) << 6 | data[at + two] & 0x3F
                at += three
            else:
                start = (lead & 0x7) << 18 | (data[at + one] & 0x3F) << 12
                points[size] = start | (data[at + two] & 0x3F) << 6 | data[at + three] & 0x3F
                at += three + one
            size += one
        point_offsets[text + 1] = size
    return points[:size], point_offsets


@compiled
def _hash_each(data: np.ndarray, offsets: np.ndarray, seed: int) -> np.ndarray:
    """FNV-1a, then the SplitMix64 finalizer so that every bit is usable. Stored files depend on it."""
    result = np.empty(len(offsets) - 1, np.uint64)
    for text in range(len(result)):
        state = np.uint64(0xCBF29CE484222325) + np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
        for at in range(offsets[text], offsets[text + 1]):
            state = (state ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        result[text] = state ^ state >> np.uint64(31)
    return result
