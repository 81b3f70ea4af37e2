"""Counting distinct strings. A group-by in Polars or Arrow takes over twice the memory for this, and longer.

A tally is a hash table with linear probing. A lookup goes from a *slot*, which has a string's hash and its number, to
the *entry* of that number, which has its count, and from there to the string's bytes.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from fidelbpe.text import string_arrays
from fidelbpe.text.compiled import eight_bytes, grown, hot_helper, hot_loop, prefetch

# A slot is 8 bytes, so that many fit in the cache. Strings are numbered from 1 here, and all zeros is an empty slot.
_SLOT = np.dtype([("hash", np.uint32), ("number_from_1", np.uint32)], align=True)
_EMPTY = 0
# A string's bytes run from its entry's start to the next entry's.
_ENTRY = np.dtype([("start", np.int64), ("count", np.int64)], align=True)

_TEXTS_PER_BATCH = 65_536
_MAX_LOAD = 2 / 3
_PREFETCH_DISTANCE = 6
_HASH_MULTIPLIER = 0x9E3779B97F4A7C15


class _TallyState(NamedTuple):
    slots: np.ndarray  # Of _SLOT. Their number is a power of two.
    entries: np.ndarray  # Of _ENTRY, by number.
    data: np.ndarray  # The bytes of the distinct strings, end to end.


class _TextBatch(NamedTuple):
    """Text i is data[offsets[i]:offsets[i + 1]], and occurs counts[i] times."""

    data: np.ndarray
    offsets: np.ndarray
    counts: np.ndarray
    hashes: np.ndarray


class Tally:
    """Strings are numbered in the order in which they first appear."""

    def __init__(self) -> None:
        self.size = 0  # How many distinct strings it has.
        self._state = _TallyState(
            slots=np.zeros(2 * _TEXTS_PER_BATCH, _SLOT),
            entries=np.zeros(_TEXTS_PER_BATCH, _ENTRY),
            data=np.zeros(_TEXTS_PER_BATCH, np.uint8),
        )

    def add(self, texts: string_arrays.Texts, counts: np.ndarray | None = None) -> np.ndarray:
        """Count each text once, or as often as `counts` says. Returns each text's number."""
        data, offsets = string_arrays.buffers(texts)
        return self.add_bytes(data, offsets, counts)

    def add_bytes(self, data: np.ndarray, offsets: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
        """Like `add`, where text i is data[offsets[i]:offsets[i + 1]]."""
        text_count = len(offsets) - 1
        numbers = np.empty(text_count, np.int32)
        ones = np.ones(_TEXTS_PER_BATCH, np.int64)
        for first in range(0, text_count, _TEXTS_PER_BATCH):
            end = min(first + _TEXTS_PER_BATCH, text_count)
            batch = _TextBatch(
                data=data,
                offsets=offsets[first : end + 1],
                # A copy is writable and contiguous whatever `counts` is, so Numba compiles the loop only once.
                counts=ones if counts is None else counts[first:end].copy(),
                hashes=np.empty(end - first, np.uint32),
            )
            self._make_room(batch)
            _hash_texts(batch)
            self.size = _count_texts(self._state, self.size, batch, numbers[first:end])
        return numbers

    def absorb(self, other: "Tally") -> None:
        self.add(other.texts(), other.counts())

    def texts(self) -> pa.LargeStringArray:
        return string_arrays.from_buffers(*self.buffers())

    def buffers(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct strings, as `add_bytes` takes them."""
        # The entry after the last string says where that string ends.
        entries = self._state.entries[: self.size + 1]
        offsets = entries["start"].copy()
        return self._state.data[: offsets[-1]], offsets

    def counts(self) -> np.ndarray:
        """A view, through which counts can be changed until the next `add`."""
        return self._state.entries["count"][: self.size]

    def table(self) -> pl.DataFrame:
        return pl.DataFrame({"piece": self.texts(), "count": self.counts().copy()})

    def _make_room(self, batch: _TextBatch) -> None:
        """Enough for every text of the batch to be new. Each array is let go of before the next one grows."""
        text_count = len(batch.hashes)
        entries = grown(self._state.entries, used=self.size + 1, more=text_count)
        self._state = self._state._replace(entries=entries)

        bytes_used = entries[self.size]["start"]
        batch_bytes = batch.offsets[-1] - batch.offsets[0]
        data = grown(self._state.data, used=bytes_used, more=batch_bytes)
        self._state = self._state._replace(data=data)

        if self.size + text_count > _MAX_LOAD * len(self._state.slots):
            slots = np.zeros(2 * len(self._state.slots), _SLOT)
            _move_slots(self._state.slots, slots)
            self._state = self._state._replace(slots=slots)


@hot_loop
def _hash_texts(batch: _TextBatch) -> None:
    for index in range(len(batch.hashes)):
        batch.hashes[index] = _hash(batch.data, batch.offsets[index], batch.offsets[index + 1])


@hot_helper
def _hash(data: np.ndarray, start: int, end: int) -> np.uint64:
    """A 32-bit hash of data[start:end].

    It reads eight bytes at a time. The last eight may overlap those before, which is quicker than a loop over the rest.
    """
    # Every operand is unsigned, so that the state stays unsigned and its shifts bring in zeros.
    multiplier = np.uint64(_HASH_MULTIPLIER)
    state = np.uint64(end - start)
    if end - start < 8:
        for position in range(start, end):
            state = (state << np.uint64(8)) | np.uint64(data[position])
    else:
        for position in range(start, end, 8):
            state ^= eight_bytes(data, min(position, end - 8))
            state *= multiplier
            state ^= state >> np.uint64(32)
    return (state * multiplier) >> np.uint64(32)


@hot_loop
def _count_texts(state: _TallyState, size: int, batch: _TextBatch, numbers: np.ndarray) -> int:
    """Count the batch, and write each text's number to `numbers`. Returns the tally's new size."""
    for index in range(len(numbers)):
        _prefetch_ahead(state, batch.hashes, index)
        string = batch.data[batch.offsets[index] : batch.offsets[index + 1]]
        row = _find_slot(state, string, batch.hashes[index])
        slot = state.slots[row]  # A view: setting its fields changes the table.
        if slot.number_from_1 == _EMPTY:
            _store(state, size, string)
            size += 1
            slot.hash = batch.hashes[index]
            slot.number_from_1 = size
        number = slot.number_from_1 - 1
        state.entries[number].count += batch.counts[index]
        numbers[index] = number
    return size


@hot_helper
def _prefetch_ahead(state: _TallyState, hashes: np.ndarray, index: int) -> None:
    """Fetch into the cache what the texts after `index` will need.

    A lookup goes from slot to entry to bytes. So this fetches the slot of a text far ahead, the entry of a nearer text
    whose slot has arrived by now, and the bytes of a still nearer one whose entry has.
    """
    if index + 3 * _PREFETCH_DISTANCE >= len(hashes):
        return
    far_hash = hashes[index + 3 * _PREFETCH_DISTANCE]
    middle_hash = hashes[index + 2 * _PREFETCH_DISTANCE]
    near_hash = hashes[index + _PREFETCH_DISTANCE]
    prefetch(state.slots, _home_row(state.slots, far_hash))
    prefetch(state.entries, _likely_number(state.slots, middle_hash))
    near_entry = state.entries[_likely_number(state.slots, near_hash)]
    prefetch(state.data, near_entry.start)


@hot_helper
def _likely_number(slots: np.ndarray, string_hash: int) -> int:
    """The number in the first slot that a lookup would try, or 0 if that is empty."""
    slot = slots[_home_row(slots, string_hash)]
    return max(slot.number_from_1 - 1, 0)


@hot_helper
def _home_row(slots: np.ndarray, string_hash: int) -> np.uint32:
    """The first row that a lookup tries. Rows are unsigned, which spares Numba its test for a negative index."""
    # The number of slots is a power of two, so the & is a quick `% len(slots)`.
    return np.uint32(string_hash & (len(slots) - 1))


@hot_helper
def _next_row(slots: np.ndarray, row: np.uint32) -> np.uint32:
    """After the last row comes the first."""
    return np.uint32((row + 1) & (len(slots) - 1))


@hot_helper
def _find_slot(state: _TallyState, string: np.ndarray, string_hash: int) -> np.uint32:
    """Where the string is, or the empty slot where it belongs."""
    row = _home_row(state.slots, string_hash)
    while True:
        slot = state.slots[row]
        if slot.number_from_1 == _EMPTY:
            return row
        if slot.hash == string_hash and _is_stored_as(state, slot.number_from_1 - 1, string):
            return row
        row = _next_row(state.slots, row)


@hot_helper
def _is_stored_as(state: _TallyState, number: int, string: np.ndarray) -> bool:
    """Whether the string of this number is `string`. As in `_hash`, the last eight bytes may overlap."""
    start = state.entries[number].start
    length = state.entries[number + 1].start - start
    if length != len(string):
        return False
    differing_bits = np.uint64(0)
    if length < 8:
        for position in range(length):
            differing_bits |= np.uint64(state.data[start + position] ^ string[position])
    else:
        for step in range(0, length, 8):
            position = min(step, length - 8)
            differing_bits |= eight_bytes(state.data, start + position) ^ eight_bytes(string, position)
    return differing_bits == 0


@hot_helper
def _store(state: _TallyState, number: int, string: np.ndarray) -> None:
    """Append a new string's bytes, and note their end as the start of the next entry."""
    start = state.entries[number].start
    for position in range(len(string)):
        state.data[start + position] = string[position]
    state.entries[number + 1].start = start + len(string)


@hot_loop
def _move_slots(old_slots: np.ndarray, new_slots: np.ndarray) -> None:
    for slot in old_slots:
        if slot.number_from_1 == _EMPTY:
            continue
        row = _home_row(new_slots, slot.hash)
        while new_slots[row].number_from_1 != _EMPTY:
            row = _next_row(new_slots, row)
        new_slots[row] = slot
