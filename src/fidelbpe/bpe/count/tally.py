"""Counting distinct strings. A group-by in Polars or Arrow takes over twice the memory for this, and longer."""

import numpy as np
import polars as pl
import pyarrow as pa

from fidelbpe.text import string_arrays
from fidelbpe.text.compiled import compiled, eight_bytes, grown, hot_helper, hot_loop, prefetch

# A slot holds the top half of a string's hash and its number + 1, or 0. An entry is (start of its bytes, count).
_START, _COUNT = 0, 1
_BLOCK = 1 << 16
_PREFETCH_DISTANCE = 6
_MIXER = 0x9E3779B97F4A7C15


class Tally:
    """Strings are numbered in the order in which they first appear."""

    def __init__(self) -> None:
        self._slots = np.zeros(2 * _BLOCK, np.uint64)
        self._entries = np.zeros((_BLOCK, 2), np.int64)
        self._bytes = np.zeros(_BLOCK, np.uint8)
        self._size = 0

    def add(self, texts: string_arrays.Texts, counts: np.ndarray | None = None) -> np.ndarray:
        """Count each text once, or as often as `counts` says. Returns each text's number."""
        data, offsets = string_arrays.buffers(texts)
        numbers, ones = np.empty(len(offsets) - 1, np.int32), np.ones(_BLOCK, np.int64)
        for first in range(0, len(numbers), _BLOCK):
            block, bounds = slice(first, first + _BLOCK), offsets[first : first + _BLOCK + 1]
            self._make_room(len(bounds), bounds[-1] - bounds[0])
            weights = ones if counts is None else counts[block].copy()
            state = (self._slots, self._entries, self._bytes, self._size)
            self._size = _add(*state, data, bounds, weights, np.empty(_BLOCK, np.uint64), numbers[block])
        return numbers

    def absorb(self, other: "Tally") -> "Tally":
        self.add(other.texts(), other.counts())
        return self

    def texts(self) -> pa.LargeStringArray:
        starts = self._entries[: self._size + 1, _START].copy()
        return string_arrays.from_buffers(self._bytes[: starts[-1]], starts)

    def counts(self) -> np.ndarray:
        """A view, through which counts can be changed until the next `add`."""
        return self._entries[: self._size, _COUNT]

    def table(self) -> pl.DataFrame:
        return pl.DataFrame({"piece": self.texts(), "count": self.counts().copy()})

    def _make_room(self, count: int, size: int) -> None:
        self._entries = grown(self._entries, self._size + 1, count)
        self._bytes = grown(self._bytes, self._entries[self._size, _START], size)
        if 3 * (self._size + count) > 2 * len(self._slots):
            self._slots = _doubled(self._slots)


@hot_helper
def _hash(data: np.ndarray, start: int, end: int) -> np.uint64:
    """32 bits. The last eight bytes may overlap those before, which is quicker than a loop over the rest."""
    state = np.uint64(end - start)
    if end - start < 8:
        for at in range(start, end):
            state = state << np.uint64(8) | np.uint64(data[at])
    else:
        for at in range(start, end, 8):
            state = (state ^ eight_bytes(data, min(at, end - 8))) * np.uint64(_MIXER)
            state ^= state >> np.uint64(32)
    return state * np.uint64(_MIXER) >> np.uint64(32)


@hot_helper
def _same(known: np.ndarray, there: int, data: np.ndarray, here: int, length: int) -> bool:
    differs = np.uint64(0)
    if length < 8:
        for at in range(length):
            differs |= np.uint64(known[there + at] ^ data[here + at])
    else:
        for at in range(0, length, 8):
            differs |= eight_bytes(known, there + min(at, length - 8)) ^ eight_bytes(data, here + min(at, length - 8))
    return differs == 0


@hot_helper
def _number(slot: np.uint64) -> np.int64:
    return max(np.int64(slot & np.uint64(0xFFFFFFFF)) - 1, np.int64(0))


@hot_loop
def _add(
    slots: np.ndarray,
    entries: np.ndarray,
    known: np.ndarray,
    size: int,
    data: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
    hashes: np.ndarray,
    numbers: np.ndarray,
) -> int:
    """Open addressing with linear probing. There is room for every string to be new. Returns the new size."""
    mask = np.uint64(len(slots) - 1)
    for text in range(len(numbers)):
        hashes[text] = _hash(data, bounds[text], bounds[text + 1])
    for text in range(len(numbers)):
        # A lookup goes from slot to entry to bytes, so each is fetched a step after the one before.
        if text + 3 * _PREFETCH_DISTANCE < len(numbers):
            prefetch(slots, hashes[text + 3 * _PREFETCH_DISTANCE] & mask)
            prefetch(entries, 2 * _number(slots[hashes[text + 2 * _PREFETCH_DISTANCE] & mask]))
            prefetch(known, entries[_number(slots[hashes[text + _PREFETCH_DISTANCE] & mask]), _START])
        start, length, slot = bounds[text], bounds[text + 1] - bounds[text], hashes[text] & mask
        while slots[slot]:
            number = _number(slots[slot])
            if slots[slot] >> np.uint64(32) == hashes[text]:
                there = entries[number, _START]
                if entries[number + 1, _START] - there == length and _same(known, there, data, start, length):
                    break
            slot = slot + np.uint64(1) & mask
        else:
            number, there = np.int64(size), entries[size, _START]
            for at in range(length):
                known[there + at] = data[start + at]
            size += 1
            entries[size, _START] = there + length
            slots[slot] = hashes[text] << np.uint64(32) | np.uint64(size)
        entries[number, _COUNT] += weights[text]
        numbers[text] = number
    return size


@compiled
def _doubled(slots: np.ndarray) -> np.ndarray:
    larger = np.zeros(2 * len(slots), np.uint64)
    mask = np.uint64(len(larger) - 1)
    for content in slots:
        if content:
            slot = content >> np.uint64(32) & mask
            while larger[slot]:
                slot = slot + np.uint64(1) & mask
            larger[slot] = content
    return larger
