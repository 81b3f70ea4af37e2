"""A lazy heap over the pairs of an index: the highest score first, then the smallest (left id, right id).

A pair's score is its count divided by its cost, and may be weighted by its association. Scores only fall, so the score
in the heap is an upper bound, and needs correcting only when its pair reaches the top.
"""

from typing import NamedTuple

import numpy as np

from fidelbpe.bpe.learn import association
from fidelbpe.bpe.learn.association import RoundCounts
from fidelbpe.text.compiled import hot_loop


class RankedPair(NamedTuple):
    score: float
    number: int  # Its row in the index's table of pairs.
    left: int
    right: int
    cost: int


# A RankedPair as the heap stores it.
_HEAP_ENTRY = np.dtype(
    [("score", np.float64), ("number", np.int32), ("left", np.int32), ("right", np.int32), ("cost", np.int32)],
    align=True,
)


class Ranking:
    """Pairs leave it for good when their count falls below `threshold`, or their cost is set to 0."""

    def __init__(self, threshold: int) -> None:
        self._threshold = threshold
        self._heap = np.zeros(0, _HEAP_ENTRY)
        self._size = 0
        self._pairs_seen = 0
        self._round_counts = association.UNWEIGHTED

    def weigh_by(self, round_counts: RoundCounts) -> None:
        """Weight each pair by its association. That may raise a score, so the heap starts again."""
        self._round_counts = round_counts
        self._size = 0
        self._pairs_seen = 0

    def set_best_aside(self) -> None:
        """Leave the best pair out until the next `weigh_by`."""
        self._size = _drop_top(self._heap, self._size)

    def make_room(self, capacity: int) -> None:
        """Call this whenever the index's table of pairs grows, with its new length."""
        larger = np.zeros(capacity, _HEAP_ENTRY)
        larger[: self._size] = self._heap[: self._size]
        self._heap = larger

    def best(self, pairs: np.ndarray, pair_count: int) -> RankedPair | None:
        """The pair with the highest score, or None if there is none left.

        `pairs` is the index's table, with `pair_count` rows in use. Those added since the last call join the heap now.
        """
        self._size = _update(
            self._heap, self._size, pairs, self._pairs_seen, pair_count, self._threshold, *self._round_counts
        )
        self._pairs_seen = pair_count
        if self._size == 0:
            return None
        top_fields = self._heap.item(0)
        return RankedPair._make(top_fields)


@hot_loop
def _update(
    heap: np.ndarray,
    size: int,
    pairs: np.ndarray,
    first: int,
    end: int,
    threshold: int,
    usage: np.ndarray,
    total: float,
) -> int:
    """Add pairs[first:end], then drop or rescore the top entry until it is up to date. Returns the new size."""
    for number in range(first, end):
        if pairs[number].count < threshold:
            continue
        entry = heap[size]
        entry.score = pairs[number].count
        entry.number = number
        entry.left = pairs[number].left
        entry.right = pairs[number].right
        _sift_up(heap, size)
        size += 1

    while size > 0:
        top = heap[0]
        pair = pairs[top.number]
        if pair.count < threshold or pair.cost == 0:
            size = _drop_top(heap, size)
            continue
        top.cost = pair.cost
        score = pair.count // pair.cost * association.weight(pair, usage, total)
        if score == top.score:
            break
        top.score = score
        _sift_top_down(heap, size)
    return size


@hot_loop
def _drop_top(heap: np.ndarray, size: int) -> int:
    """The last entry takes its place. Returns the new size."""
    size -= 1
    _swap(heap[0], heap[size])
    _sift_top_down(heap, size)
    return size


@hot_loop
def _sift_up(heap: np.ndarray, row: int) -> None:
    while row > 0:
        parent = (row - 1) // 2
        if not _beats(heap[row], heap[parent]):
            return
        _swap(heap[row], heap[parent])
        row = parent


@hot_loop
def _sift_top_down(heap: np.ndarray, size: int) -> None:
    """Move the top entry down until neither child beats it. The children of a row are 2 * row + 1 and the next."""
    row = 0
    while 2 * row + 1 < size:
        child = 2 * row + 1
        sibling = child + 1
        if sibling < size and _beats(heap[sibling], heap[child]):
            child = sibling
        if not _beats(heap[child], heap[row]):
            return
        _swap(heap[row], heap[child])
        row = child


@hot_loop
def _beats(entry: np.record, other: np.record) -> bool:
    if entry.score != other.score:
        return entry.score > other.score
    if entry.left != other.left:
        return entry.left < other.left
    return entry.right < other.right


@hot_loop
def _swap(entry: np.record, other: np.record) -> None:
    """Field by field, since an entry is a view into the heap and not a copy."""
    entry.score, other.score = other.score, entry.score
    entry.number, other.number = other.number, entry.number
    entry.left, other.left = other.left, entry.left
    entry.right, other.right = other.right, entry.right
    entry.cost, other.cost = other.cost, entry.cost
