"""An index of adjacent token pairs that stays exact while merges are applied.

The pieces lie end to end in one array of *cells*, one for each symbol, with a boundary cell (|) around each piece.
Nothing moves when two tokens merge: the new token covers the cells of both. Its first cell holds its id, and its last
cell holds ~id, which is negative, so that the token after it can tell where it starts. With ሰ = 1, ላ = 2 and ም = 3:

    at first             |   1    2    3   |
    ሰ+ላ makes id 4       |   4   ~4    3   |
    ሰላ+ም makes id 5      |   5   ~4   ~5   |

A *site* is the cell in which an occurrence of a pair starts.

The index needs no hash table. All the occurrences of a pair appear in one step, when the newer of its two tokens
is made. So a pair's sites are listed once, side by side, and its count can only fall afterwards. A pair
that starts below the threshold can therefore be ignored for good.

A `token` here is always an id, and a pair's *number* is its row in the table of pairs.
In compiled code, a row of a record array is a view: after `cell = cells[site]`, setting `cell.token` changes `cells`.
"""

from typing import NamedTuple

import numpy as np

from fidelbpe.bpe.learn.association import RoundCounts
from fidelbpe.bpe.learn.ranking import RankedPair, Ranking
from fidelbpe.bpe.learn.sequences import BARRIER, Sequences
from fidelbpe.text.compiled import compiled, grown, hot_helper, hot_loop, prefetch

_NO_PAIR = -1
_PREFETCH_DISTANCE = 12

_PAIR = np.dtype(
    [
        ("count", np.int64),
        ("start", np.int64),  # Its sites are sites[start:end], in ascending order.
        ("end", np.int64),
        ("cost", np.int64),
        ("left", np.int32),
        ("right", np.int32),
    ],
    align=True,
)
# What `_list_pairs` notes about each token that it finds next to the given one.
_NEIGHBOUR = np.dtype(
    [
        ("count", np.int64),
        ("sites_to_come", np.int64),
        ("pair", np.int32),  # The number of the pair that the two make, once `has_pair` is set.
        ("has_pair", np.bool_),
    ],
    align=True,
)


def _cell_type(weights: np.ndarray) -> np.dtype:
    """Cells take most of training's memory, so a weight gets 64 bits only where some weight needs them."""
    fits_32_bits = weights.max(initial=0) <= np.iinfo(np.int32).max
    return np.dtype(
        [
            ("token", np.int32),
            ("pair", np.int32),  # The number of the pair that starts here, or _NO_PAIR.
            ("weight", np.int32 if fits_32_bits else np.int64),  # How often the cell's piece occurs.
        ],
        align=True,
    )


class _IndexState(NamedTuple):
    """What the compiled loops need of a PairIndex.

    The loops that Python calls for every token take it as a plain tuple, since Numba is slow to recognize a named one.
    """

    cells: np.ndarray
    spans: np.ndarray  # How many cells each token covers.
    usage: np.ndarray  # How often each token occurs.
    pairs: np.ndarray  # Of _PAIR. A pair's number is its row here.
    sites: np.ndarray  # Of each pair in turn. A site is stale once its cell no longer names that pair.
    neighbours: np.ndarray  # Of _NEIGHBOUR, by token. It is scratch space, and blank between steps.
    boundary: int  # The token in the boundary cells. Its id is above all others.
    threshold: int


class PairIndex:
    """Counts for every pair that occurs at least `threshold` times. Ids must stay below `id_limit`."""

    def __init__(self, sequences: Sequences, *, id_limit: int, threshold: int) -> None:
        symbol_count = len(sequences.ids)
        boundary_count = len(sequences.offsets)
        self._state = _IndexState(
            cells=np.empty(symbol_count + boundary_count, _cell_type(sequences.weights)),
            spans=np.ones(id_limit + 1, np.int32),
            usage=sequences.usage(id_limit),
            pairs=np.zeros(0, _PAIR),
            # Each symbol starts one site. Each merged site takes a token away, and adds two sites at most.
            # That is the worst case, but the pages that are never touched take no memory.
            sites=np.empty(3 * symbol_count, np.int32),
            neighbours=np.zeros(id_limit + 1, _NEIGHBOUR),
            boundary=id_limit,
            threshold=threshold,
        )
        self._pair_count = 0
        # A step can pair its token with every token there is, on either side.
        self._most_pairs_per_step = 2 * (id_limit + 1)
        self._ranking = Ranking(threshold)
        self.has_documents = sequences.documents is not None
        self._documents = sequences.documents
        # Where the boundary before each piece lies: at the piece's offset, moved on by the boundaries before it.
        self._boundary_cells = sequences.offsets + np.arange(boundary_count)
        _lay_out(self._state, sequences.ids, sequences.offsets, sequences.weights)
        self._list_first_pairs()

    def best(self) -> RankedPair | None:
        """The pair with the highest count for its cost."""
        return self._ranking.best(self._state.pairs, self._pair_count)

    def set_cost(self, pair: int, cost: int) -> None:
        """Every pair starts at cost 1. At 0 it is never the best again."""
        self._state.pairs[pair]["cost"] = cost

    def set_best_aside(self) -> None:
        self._ranking.set_best_aside()

    def count(self, pair: int) -> int:
        return self._state.pairs[pair]["count"]

    def _plain_state(self) -> tuple:
        """For a kernel that is called for every token, since Numba is slow to recognize a named tuple."""
        return tuple(self._state)

    def occurs_in_documents(self, pair: int, *, at_least: int) -> bool:
        """Whether the pair is in that many different documents. Only for an index that `has_documents`."""
        distinct = np.empty(at_least, np.uint32)  # The search stops once this is full.
        document_count = _collect_documents(self._plain_state(), pair, self._boundary_cells, self._documents, distinct)
        return document_count == at_least

    def merge(self, pair: int, token: int) -> None:
        """Replace the pair with `token` everywhere."""
        self._make_room()
        self._pair_count = _merge(self._plain_state(), self._pair_count, pair, token)

    def usage(self) -> np.ndarray:
        """How often each token occurs. Later merges keep the array up to date."""
        return self._state.usage

    def weigh_by(self, round_counts: RoundCounts) -> None:
        self._ranking.weigh_by(round_counts)

    def _list_first_pairs(self) -> None:
        sites, offsets = _sites_by_left_token(self._state.cells, self._state.boundary)
        site_counts = np.diff(offsets)
        left_tokens = np.flatnonzero(site_counts)
        for token in left_tokens.tolist():
            token_sites = sites[offsets[token] : offsets[token + 1]]
            self._make_room()
            self._pair_count = _list_pairs_starting_with(self._plain_state(), self._pair_count, token, token_sites)

    def _make_room(self) -> None:
        """Grow the table of pairs and the ranking, if they can't hold all the pairs that the next step may make."""
        if self._pair_count + self._most_pairs_per_step > len(self._state.pairs):
            larger = grown(self._state.pairs, used=self._pair_count, more=self._most_pairs_per_step)
            self._state = self._state._replace(pairs=larger)
            self._ranking.make_room(len(larger))


@hot_loop
def _lay_out(state: _IndexState, ids: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> None:
    """Fill the cells. A barrier becomes a boundary, and so does all of a piece that never occurs."""
    cells = state.cells
    _set_cell(cells[0], token=state.boundary, weight=0)
    filled = 1
    for piece in range(len(weights)):
        weight = weights[piece]
        for position in range(offsets[piece], offsets[piece + 1]):
            token = ids[position]
            if token == BARRIER or weight <= 0:
                token = state.boundary
            _set_cell(cells[filled], token, weight)
            filled += 1
        _set_cell(cells[filled], token=state.boundary, weight=0)
        filled += 1


@hot_helper
def _set_cell(cell: np.record, token: int, weight: int) -> None:
    cell.token = token
    cell.pair = _NO_PAIR
    cell.weight = weight


@compiled
def _sites_by_left_token(cells: np.ndarray, boundary: int) -> tuple[np.ndarray, np.ndarray]:
    """Group the sites by their left token, with a counting sort. It works only before the first merge.

    Returns `sites` and `offsets`, such that a token starts a pair at sites[offsets[token]:offsets[token + 1]].
    """
    token_count = boundary  # The boundary's id is above all others.
    site_counts = np.zeros(token_count, np.int64)
    for site in range(len(cells) - 1):
        left = cells[site].token
        right = cells[site + 1].token
        if left != boundary and right != boundary:
            site_counts[left] += 1

    offsets = np.zeros(token_count + 1, np.int64)
    for token in range(token_count):
        offsets[token + 1] = offsets[token] + site_counts[token]

    sites = np.empty(offsets[-1], np.int32)
    next_free = offsets.copy()
    for site in range(len(cells) - 1):
        left = cells[site].token
        right = cells[site + 1].token
        if left != boundary and right != boundary:
            sites[next_free[left]] = site
            next_free[left] += 1
    return sites, offsets


@hot_loop
def _list_pairs_starting_with(state_fields: tuple, pair_count: int, token: int, sites: np.ndarray) -> int:
    state = _IndexState(*state_fields)
    return _list_pairs(state, pair_count, token, sites, token_is_left=True)


@hot_loop
def _list_pairs(state: _IndexState, pair_count: int, token: int, sites: np.ndarray, token_is_left: bool) -> int:
    """Add the pairs that `token` makes with its neighbours at these ascending sites. Returns the new `pair_count`."""
    cells = state.cells
    # A site is the first cell of a pair. A neighbour on the left starts there, and one on the right after `token`.
    cells_to_neighbour = state.spans[token] if token_is_left else 0

    # First count, to learn which pairs reach the threshold and how much room their sites need.
    for row in range(len(sites)):
        prefetch(cells, _site_ahead(sites, row) + cells_to_neighbour)
        cell = cells[sites[row] + cells_to_neighbour]
        neighbour = state.neighbours[cell.token]
        neighbour.count += cell.weight
        neighbour.sites_to_come += 1

    # Then make each pair that does, and list its sites. They go into `state.sites` after those of the last pair.
    next_free = state.pairs[pair_count - 1].end if pair_count > 0 else 0
    for row in range(len(sites)):
        prefetch(cells, _site_ahead(sites, row))
        site = sites[row]
        neighbour_token = cells[site + cells_to_neighbour].token
        neighbour = state.neighbours[neighbour_token]

        if not neighbour.has_pair and neighbour.count >= state.threshold:
            pair = state.pairs[pair_count]
            pair.left = token if token_is_left else neighbour_token
            pair.right = neighbour_token if token_is_left else token
            pair.count = neighbour.count
            pair.cost = 1
            pair.start = next_free
            pair.end = next_free
            next_free += neighbour.sites_to_come
            neighbour.pair = pair_count
            neighbour.has_pair = True
            pair_count += 1

        if neighbour.has_pair:
            cells[site].pair = neighbour.pair
            pair = state.pairs[neighbour.pair]
            state.sites[pair.end] = site
            pair.end += 1

        # At a neighbour's last site, blank its notes for the next step.
        neighbour.sites_to_come -= 1
        if neighbour.sites_to_come == 0:
            neighbour.count = 0
            neighbour.has_pair = False
    return pair_count


@compiled
def _merge(state_fields: tuple, pair_count: int, pair: int, token: int) -> int:
    """Replace the pair with `token`, and list the pairs that this makes. Returns the new `pair_count`."""
    state = _IndexState(*state_fields)
    site_count = state.pairs[pair].end - state.pairs[pair].start
    sites_before = np.empty(site_count, np.int32)
    sites_after = np.empty(site_count, np.int32)
    count_before, count_after = _replace_pair(state, pair, token, sites_before, sites_after)
    pair_count = _list_pairs(state, pair_count, token, sites_before[:count_before], token_is_left=False)
    return _list_pairs(state, pair_count, token, sites_after[:count_after], token_is_left=True)


@hot_loop
def _replace_pair(
    state: _IndexState, pair: int, token: int, sites_before: np.ndarray, sites_after: np.ndarray
) -> tuple[int, int]:
    """Write `token` over each occurrence of the pair. Sites ascend, so "aaa" merges from the left.

    The sites of the new pairs (neighbour, token) go into `sites_before`, and those of (token, neighbour) into
    `sites_after`. Returns how many there are of each.
    """
    cells = state.cells
    record = state.pairs[pair]
    sites = state.sites[record.start : record.end]
    left_span = state.spans[record.left]
    span = left_span + state.spans[record.right]
    state.spans[token] = span

    # Most pairs have few sites, so the first ones are worth prefetching too.
    for site in sites[:_PREFETCH_DISTANCE]:
        prefetch(cells, site)

    count_before = 0
    count_after = 0
    merged_weight = 0
    for row in range(len(sites)):
        prefetch(cells, _site_ahead(sites, row))
        site = sites[row]
        if cells[site].pair != pair:
            continue  # A stale site: an earlier merge has taken one of its two tokens.
        previous_token = _token_ending_in(cells[site - 1])
        previous_start = site - state.spans[previous_token]
        right_start = site + left_span
        next_start = site + span

        # In "x a b y", merging a+b ends the pairs x+a, a+b and b+y.
        _forget_pair(cells[previous_start], state.pairs)
        _forget_pair(cells[site], state.pairs)
        _forget_pair(cells[right_start], state.pairs)
        cells[site].token = token
        cells[right_start].token = ~token
        cells[next_start - 1].token = ~token
        merged_weight += cells[site].weight

        if previous_token != state.boundary:
            sites_before[count_before] = previous_start
            count_before += 1
        # If the next token is about to be merged too, its site will note the pair between the two.
        next_cell = cells[next_start]
        if next_cell.token != state.boundary and next_cell.pair != pair:
            sites_after[count_after] = site
            count_after += 1

    state.usage[record.left] -= merged_weight
    state.usage[record.right] -= merged_weight
    state.usage[token] += merged_weight
    return count_before, count_after


@hot_helper
def _token_ending_in(cell: np.record) -> int:
    """The last cell of a token holds ~id, unless it is also the first."""
    return ~cell.token if cell.token < 0 else cell.token


@hot_loop
def _forget_pair(cell: np.record, pairs: np.ndarray) -> None:
    """Take the occurrence that starts in this cell out of its pair's count."""
    if cell.pair != _NO_PAIR:
        pairs[cell.pair].count -= cell.weight
        cell.pair = _NO_PAIR


@hot_helper
def _site_ahead(sites: np.ndarray, row: int) -> int:
    """The site to prefetch while working on sites[row]."""
    return sites[min(row + _PREFETCH_DISTANCE, len(sites) - 1)]


@hot_loop
def _collect_documents(
    state_fields: tuple, pair: int, boundary_cells: np.ndarray, documents: np.ndarray, distinct: np.ndarray
) -> int:
    """Put the documents that have the pair into `distinct`, until that is full. Returns how many it then holds."""
    state = _IndexState(*state_fields)
    record = state.pairs[pair]
    count = 0
    for site in state.sites[record.start : record.end]:
        if state.cells[site].pair != pair:
            continue  # A stale site.
        document = documents[_piece_at(boundary_cells, site)]
        if _contains(distinct[:count], document):
            continue
        distinct[count] = document
        count += 1
        if count == len(distinct):
            break
    return count


@hot_helper
def _piece_at(boundary_cells: np.ndarray, site: int) -> int:
    """The piece that the site is in, by binary search. np.searchsorted would take Numba far longer to compile."""
    low = 0
    high = len(boundary_cells) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if boundary_cells[middle] < site:
            low = middle
        else:
            high = middle
    return low


@hot_helper
def _contains(documents: np.ndarray, document: int) -> bool:
    for known in documents:  # noqa: SIM110 (Numba can't compile a generator expression)
        if known == document:
            return True
    return False
