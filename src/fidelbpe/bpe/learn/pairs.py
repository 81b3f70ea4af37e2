"""An index of adjacent token pairs that stays exact while merges are applied.

It needs no hash table. All the occurrences of a pair appear in one step, when the newer of its two tokens
is made. So a pair's positions are listed once, side by side, and its count can only fall afterwards. A pair
that is born below the threshold can therefore be ignored for good.
"""

import numpy as np

from fidelbpe.bpe.learn import ranking, token_rules
from fidelbpe.bpe.learn.sequences import Sequences
from fidelbpe.text.compiled import compiled, grown, hot_loop, prefetch

# A token covers span[token] cells. Its first cell holds its id, its last one ~id, and any between them are
# negative. `pair` is the pair that starts in this cell, or -1. Pieces are parted by cells of a boundary token.
_CELL, _WIDE_CELL = (
    np.dtype([("token", np.int32), ("pair", np.int32), ("weight", weight)], align=True)
    for weight in (np.int32, np.int64)
)
_PAIR = np.dtype(
    [
        ("count", np.int64),
        ("start", np.int64),
        ("end", np.int64),
        ("cost", np.int64),
        ("left", np.int32),
        ("right", np.int32),
    ],
    align=True,
)
_PREFETCH_DISTANCE = 12


class PairIndex:
    """Counts for every pair that occurs at least `threshold` times. Ids must stay below `id_limit`."""

    def __init__(self, sequences: Sequences, id_limit: int, threshold: int) -> None:
        self._threshold = threshold
        cell = _CELL if sequences.weights.max(initial=0) < 2**31 else _WIDE_CELL
        self._cells = np.empty(len(sequences.ids) + len(sequences.offsets), cell)
        _lay_out(self._cells, sequences.ids, sequences.offsets, sequences.weights, id_limit)
        self._documents, self._piece_starts = sequences.documents, sequences.offsets + np.arange(len(sequences.offsets))
        self._span = np.ones(id_limit + 1, np.int32)
        self._tally = np.zeros((id_limit + 1, 3), np.int64)
        # Each merged site takes away one token and lists at most two new pairs. Untouched pages cost nothing.
        self._positions = np.empty(3 * len(sequences.ids), np.int32)
        self._pairs, self._heap = np.zeros(0, _PAIR), np.zeros((0, 3), np.int64)
        self._size = self._ranked = self._rows = 0
        sites, bounds = _sites_by_left(self._cells, id_limit)
        for left in np.flatnonzero(np.diff(bounds)).tolist():
            self._make_room()
            self._size = _index_left(*self._arrays(), sites[bounds[left] : bounds[left + 1]], left, 1)

    def best(self) -> tuple[int, ...] | None:
        """The pair with the highest count for its cost: its number, left id, right id, cost and score."""
        found = ranking.settle(self._heap, self._rows, self._pairs, self._ranked, self._size, self._threshold)
        self._rows, self._ranked = found[0], self._size
        return found[1:] if self._rows else None

    def set_cost(self, pair: int, cost: int) -> None:
        """Every pair starts at cost 1. At 0 it is never the best again."""
        self._pairs[pair]["cost"] = cost

    def is_widespread(self, pair: int) -> bool:
        """Whether the pair occurs in LEAST_DOCUMENTS documents or more."""
        found = np.empty(token_rules.LEAST_DOCUMENTS, np.uint32)
        return _fills(self._cells, self._pairs, self._positions, pair, self._piece_starts, self._documents, found)

    def merge(self, pair: int, token: int) -> None:
        """Replace the pair with `token` everywhere."""
        self._make_room()
        self._size = _merge(*self._arrays(), self._span, pair, token)

    def usage(self) -> np.ndarray:
        """How often each token occurs now."""
        return _usage(self._cells, len(self._span))[:-1]

    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int, int]:
        return self._cells, self._pairs, self._positions, self._tally, self._size, self._threshold

    def _make_room(self) -> None:
        """One step makes at most two pairs for each token there is."""
        if self._size + 2 * len(self._span) > len(self._pairs):
            self._pairs, self._heap = (
                grown(array, self._size, 2 * len(self._span)) for array in (self._pairs, self._heap)
            )


@hot_loop
def _lay_out(cells: np.ndarray, ids: np.ndarray, offsets: np.ndarray, weights: np.ndarray, boundary: int) -> None:
    cells[0]["token"], cells[0]["pair"], cells[0]["weight"] = boundary, -1, 0
    for piece in range(len(weights)):
        for at in range(offsets[piece], offsets[piece + 1] + 1):
            cell = cells[at + piece + 1]
            is_token = at < offsets[piece + 1] and ids[at] >= 0 and weights[piece] > 0
            cell["token"], cell["pair"], cell["weight"] = ids[at] if is_token else boundary, -1, weights[piece]


@compiled
def _sites_by_left(cells: np.ndarray, boundary: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort of the pairs' positions by left token, which keeps them ascending."""
    bounds = np.zeros(boundary + 2, np.int64)
    for at in range(len(cells) - 1):
        if cells[at]["token"] != boundary and cells[at + 1]["token"] != boundary:
            bounds[cells[at]["token"] + 2] += 1
    for token in range(boundary + 1):
        bounds[token + 1] += bounds[token]
    sites = np.empty(bounds[-1], np.int32)
    for at in range(len(cells) - 1):
        left, right = cells[at]["token"], cells[at + 1]["token"]
        if left != boundary and right != boundary:
            sites[bounds[left + 1]] = at
            bounds[left + 1] += 1
    return sites, bounds[:-1]


@hot_loop
def _index_left(
    cells: np.ndarray,
    pairs: np.ndarray,
    positions: np.ndarray,
    tally: np.ndarray,
    size: int,
    threshold: int,
    sites: np.ndarray,
    left: int,
    reach: int,
) -> int:
    """List the pairs (left, partner) at ascending sites, each `reach` cells before its partner. Returns the new size.

    tally[partner] is (count, sites, pair number + 1), and all zero between calls.
    """
    for site in range(len(sites)):
        prefetch(cells, sites[min(site + _PREFETCH_DISTANCE, len(sites) - 1)] + reach)
        partner_cell = cells[sites[site] + reach]
        tally[partner_cell["token"], 0] += partner_cell["weight"]
        tally[partner_cell["token"], 1] += 1
    free = pairs[size - 1]["end"] if size else 0
    for site in range(len(sites)):
        prefetch(cells, sites[min(site + _PREFETCH_DISTANCE, len(sites) - 1)])
        at, partner = sites[site], cells[sites[site] + reach]["token"]
        if tally[partner, 2] == 0 and tally[partner, 0] >= threshold:
            born = pairs[size]
            born["count"], born["left"], born["right"] = tally[partner, 0], left, partner
            born["start"], born["end"], born["cost"] = free, free, 1
            free += tally[partner, 1]
            size += 1
            tally[partner, 2] = size
        number = tally[partner, 2] - 1
        if number >= 0:
            cells[at]["pair"] = number
            positions[pairs[number]["end"]] = at
            pairs[number]["end"] += 1
        tally[partner, 1] -= 1
        if tally[partner, 1] == 0:
            tally[partner, 0] = tally[partner, 2] = 0
    return size


@hot_loop
def _forget_pair(cells: np.ndarray, pairs: np.ndarray, at: int) -> None:
    cell = cells[at]
    if cell["pair"] >= 0:
        pairs[cell["pair"]]["count"] -= cell["weight"]
        cell["pair"] = -1


@compiled
def _merge(
    cells: np.ndarray,
    pairs: np.ndarray,
    positions: np.ndarray,
    tally: np.ndarray,
    size: int,
    threshold: int,
    span: np.ndarray,
    pair: int,
    token: int,
) -> int:
    """Positions ascend, so "aaa" merges from the left. One whose cell names another pair is stale."""
    start, end, boundary = pairs[pair]["start"], pairs[pair]["end"], len(span) - 1
    left_span = span[pairs[pair]["left"]]
    span[token] = left_span + span[pairs[pair]["right"]]
    before, after = np.empty(end - start, np.int32), np.empty(end - start, np.int32)
    befores = afters = 0
    for listed in range(start, end):
        prefetch(cells, positions[min(listed + _PREFETCH_DISTANCE, end - 1)])
        at = positions[listed]
        if cells[at]["pair"] != pair:
            continue
        previous = max(cells[at - 1]["token"], ~cells[at - 1]["token"])
        following = at + span[token]
        _forget_pair(cells, pairs, at - span[previous])
        _forget_pair(cells, pairs, at)
        _forget_pair(cells, pairs, at + left_span)
        cells[at]["token"] = token
        cells[at + left_span]["token"] = cells[following - 1]["token"] = ~token
        if previous != boundary:
            before[befores] = at - span[previous]
            befores += 1
        # If the next token is about to be merged too, that site lists the pair between the two.
        if cells[following]["token"] != boundary and cells[following]["pair"] != pair:
            after[afters] = at
            afters += 1
    first = size
    size = _index_left(cells, pairs, positions, tally, size, threshold, before[:befores], token, 0)
    for born in pairs[first:size]:
        born["left"], born["right"] = born["right"], born["left"]
    return _index_left(cells, pairs, positions, tally, size, threshold, after[:afters], token, span[token])


@hot_loop
def _fills(
    cells: np.ndarray,
    pairs: np.ndarray,
    positions: np.ndarray,
    pair: int,
    starts: np.ndarray,
    documents: np.ndarray,
    found: np.ndarray,
) -> bool:
    """Collect the pair's distinct documents until `found` is full."""
    size = 0
    for listed in range(pairs[pair]["start"], pairs[pair]["end"]):
        if cells[positions[listed]]["pair"] != pair:
            continue
        low, high = 0, len(documents)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if starts[middle] < positions[listed] else (low, middle)
        found[size], known = documents[low], 0
        while found[known] != documents[low]:
            known += 1
        size += known == size
        if size == len(found):
            return True
    return False


@compiled
def _usage(cells: np.ndarray, size: int) -> np.ndarray:
    usage = np.zeros(size, np.int64)
    for cell in cells:
        if cell["token"] >= 0:
            usage[cell["token"]] += cell["weight"]
    return usage
