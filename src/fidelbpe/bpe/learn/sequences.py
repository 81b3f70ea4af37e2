"""Pieces as weighted runs of token ids, and how known merges apply to them."""

import heapq
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import polars as pl

from fidelbpe.text.compiled import compiled, hot_loop, prefetch

# Stands for text that takes part in no merge, such as a character too rare to be a token.
BARRIER = -1
_PIECES_PER_THREAD = 50_000

Merge = tuple[int, int, int]  # left id, right id, merged id


@dataclass(frozen=True)
class Sequences:
    """Piece i is ids[offsets[i]:offsets[i + 1]] and occurs weights[i] times."""

    ids: np.ndarray  # int32
    offsets: np.ndarray  # int64
    weights: np.ndarray  # int64
    documents: np.ndarray | None = None  # Where pieces have several words, a hash of the document that each is from.

    def merged(self, merges: Sequence[Merge]) -> "Sequences":
        """What a BPE encoder makes of each piece: the earliest merge first, and the leftmost among equals."""
        if not merges:
            return self
        table = np.array(merges, np.int64)
        slots, count = _hash_table(table), len(self.weights)

        def merged_from(first: int) -> tuple[np.ndarray, np.ndarray]:
            bounds = self.offsets[first : first + _PIECES_PER_THREAD + 1]
            ids, offsets = _apply(self.ids[bounds[0] : bounds[-1]], bounds - bounds[0], table, slots)
            return ids.copy(), np.diff(offsets)

        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            ids, lengths = zip(*pool.map(merged_from, range(0, max(count, 1), _PIECES_PER_THREAD)), strict=True)
        return Sequences(np.concatenate(ids), np.cumsum(np.concatenate([[0], *lengths])), self.weights, self.documents)

    def joined(self, order: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> "Sequences":
        """New pieces, where piece i strings together the pieces order[groups[i]:groups[i + 1]]."""
        ids, offsets = _join(self.ids, self.offsets, order, groups)
        return Sequences(ids, offsets, weights)

    def usage(self, size: int) -> np.ndarray:
        """How often each id below `size` occurs."""
        return _usage(self.ids, self.offsets, self.weights, size)


@hot_loop
def _slot(slots: np.ndarray, key: int) -> int:
    """Where `key` is, or the empty slot where it belongs. The table is never over a quarter full."""
    mask = len(slots) - 1
    slot = (key * 0x2545F4914F6CDD1D >> 32) & mask
    while slots[slot, 0] != key and slots[slot, 1] >= 0:
        slot = (slot + 1) & mask
    return slot


@hot_loop
def _rank(slots: np.ndarray, left: int, right: int) -> int:
    if left < 0 or right < 0:
        return -1
    return slots[_slot(slots, np.int64(left) << 32 | right), 1]


@compiled
def _hash_table(merges: np.ndarray) -> np.ndarray:
    size = 4
    while size < 4 * len(merges):
        size *= 2
    slots = np.full((size, 2), -1, np.int64)
    for rank in range(len(merges)):
        key = merges[rank, 0] << 32 | merges[rank, 1]
        slot = _slot(slots, key)
        slots[slot, 0], slots[slot, 1] = key, rank
    return slots


@compiled
def _apply(
    ids: np.ndarray, offsets: np.ndarray, merges: np.ndarray, slots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each piece is a linked list with a heap of (rank, position), so a long piece takes n log n.

    ranks[p] is the rank of the pair that starts at p now; a heap entry that disagrees is stale.
    """
    result = ids.copy()
    result_offsets = np.zeros(len(offsets), np.int64)
    longest = 0
    for piece in range(len(offsets) - 1):
        longest = max(longest, offsets[piece + 1] - offsets[piece])
    after, before, ranks = np.empty((3, longest + 1), np.int64)
    heap = [0 for _ in range(0)]  # Numba needs to see the type of an empty list.
    size = 0
    for piece in range(len(offsets) - 1):
        start, length = offsets[piece], offsets[piece + 1] - offsets[piece]
        for at in range(length):
            after[at], before[at] = at + 1, at - 1
            ranks[at] = _rank(slots, result[start + at], result[start + at + 1]) if at + 1 < length else -1
            if ranks[at] >= 0:
                heapq.heappush(heap, ranks[at] << 32 | at)
        while heap:
            entry = heapq.heappop(heap)
            rank, at = entry >> 32, entry & 0xFFFFFFFF
            if ranks[at] != rank:
                continue
            result[start + at] = merges[rank, 2]
            ranks[after[at]] = ranks[at] = -1
            after[at] = after[after[at]]
            before[after[at]] = at
            for left in (before[at], at):
                if left >= 0 and after[left] < length:
                    ranks[left] = _rank(slots, result[start + left], result[start + after[left]])
                    if ranks[left] >= 0:
                        heapq.heappush(heap, ranks[left] << 32 | left)
        at = 0
        while at < length:
            result[size] = result[start + at]
            size += 1
            at = after[at]
        result_offsets[piece + 1] = size
    return result[:size], result_offsets


@compiled
def _join(ids: np.ndarray, offsets: np.ndarray, order: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = 0
    for piece in order:
        size += offsets[piece + 1] - offsets[piece]
    result = np.empty(size, np.int32)
    result_offsets = np.zeros(len(groups), np.int64)
    size = 0
    for group in range(len(groups) - 1):
        for member in range(groups[group], groups[group + 1]):
            prefetch(offsets, order[min(member + 16, len(order) - 1)])
            prefetch(ids, offsets[order[min(member + 8, len(order) - 1)]])
            for at in range(offsets[order[member]], offsets[order[member] + 1]):
                result[size] = ids[at]
                size += 1
        result_offsets[group + 1] = size
    return result, result_offsets


@compiled
def _usage(ids: np.ndarray, offsets: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    usage = np.zeros(size, np.int64)
    for piece in range(len(weights)):
        for at in range(offsets[piece], offsets[piece + 1]):
            if ids[at] >= 0:
                usage[ids[at]] += weights[piece]
    return usage
