"""A lazy heap over the pairs of an index: the highest score first, then the smallest (left id, right id).

A row is (score, left << 32 | right, pair). Scores only fall, so a row's score is an upper bound that needs
correcting only when the row reaches the top.
"""

import numpy as np

from fidelbpe.text.compiled import hot_helper, hot_loop

_SCORE, _IDS, _PAIR = 0, 1, 2


@hot_helper
def _beats(heap: np.ndarray, row: int, other: int) -> bool:
    if heap[row, _SCORE] != heap[other, _SCORE]:
        return heap[row, _SCORE] > heap[other, _SCORE]
    return heap[row, _IDS] < heap[other, _IDS]


@hot_helper
def _swap(heap: np.ndarray, row: int, other: int) -> None:
    for column in range(3):
        heap[row, column], heap[other, column] = heap[other, column], heap[row, column]


@hot_loop
def _sink_top(heap: np.ndarray, rows: int) -> None:
    row = 0
    while 2 * row + 1 < rows:
        left, right = 2 * row + 1, min(2 * row + 2, rows - 1)
        child = right if _beats(heap, right, left) else left
        if not _beats(heap, child, row):
            return
        _swap(heap, row, child)
        row = child


@hot_loop
def settle(heap: np.ndarray, rows: int, pairs: np.ndarray, first: int, end: int, threshold: int) -> tuple[int, ...]:
    """Add pairs[first:end] and bring the best pair to the top, dropping those that are rare or have cost 0.

    Returns the number of rows, then the best pair's number, left id, right id, cost and score.
    """
    for pair in range(first, end):
        row, rows = rows, rows + 1
        heap[row, _SCORE], heap[row, _PAIR] = pairs[pair]["count"], pair
        heap[row, _IDS] = np.int64(pairs[pair]["left"]) << 32 | pairs[pair]["right"]
        while row and _beats(heap, row, (row - 1) // 2):
            _swap(heap, row, (row - 1) // 2)
            row = (row - 1) // 2
    while rows:
        top = pairs[heap[0, _PAIR]]
        if top["count"] < threshold or top["cost"] == 0:
            rows -= 1
            _swap(heap, 0, rows)
        elif top["count"] // top["cost"] != heap[0, _SCORE]:
            heap[0, _SCORE] = top["count"] // top["cost"]
        else:
            return rows, heap[0, _PAIR], heap[0, _IDS] >> 32, heap[0, _IDS] & 0xFFFFFFFF, top["cost"], heap[0, _SCORE]
        _sink_top(heap, rows)
    return 0, 0, 0, 0, 0, 0
