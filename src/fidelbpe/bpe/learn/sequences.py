"""Pieces as weighted runs of token ids, and how known merges apply to them."""

import heapq
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from fidelbpe.bpe.count.tally import Tally
from fidelbpe.text.compiled import compiled, hot_helper, hot_loop, prefetch

# Stands for text that takes part in no merge, such as a character too rare to be a token.
BARRIER = -1

Merge = tuple[int, int, int]  # left id, right id, merged id

_BYTES_PER_ID = 4
_PIECES_PER_BATCH = 50_000
_PREFETCH_DISTANCE = 8
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D
_SLOTS_PER_MERGE = 4
_LOW_32_BITS = 0xFFFFFFFF

# A merge's *rank* is its place in the list of merges. This is the rank of a pair that has none, and of an empty slot.
# It comes after every other.
_NO_MERGE = 2**31 - 1
# In a longer piece, a heap finds the next merge sooner than a look at every pair does.
_LONGEST_SCANNED_PIECE = 48
_SLOT = np.dtype([("pair", np.int64), ("rank", np.int64)], align=True)
# While a piece is being merged, it is a *chain*: a linked list of its tokens, with a barrier at each end.
_LINK = np.dtype(
    [
        ("token", np.int32),
        ("rank", np.int32),  # Of the merge of this token with the next.
        ("previous", np.int32),
        ("next", np.int32),
    ],
    align=True,
)


@dataclass(frozen=True)
class Sequences:
    """Piece i is ids[offsets[i]:offsets[i + 1]] and occurs weights[i] times."""

    ids: np.ndarray  # int32
    offsets: np.ndarray  # int64
    weights: np.ndarray  # int64
    documents: np.ndarray | None = None  # Where pieces have several words, a hash of the document that each is from.

    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def token_count(self) -> float:
        """How many ids the whole corpus has. It is a float, since large weights could overflow an integer."""
        return (self.lengths() * self.weights.astype(float)).sum()

    def usage(self, size: int) -> np.ndarray:
        """How often each id below `size` occurs."""
        return _usage(self.ids, self.offsets, self.weights, size)

    def merged(self, merges: Sequence[Merge]) -> "Sequences":
        """What a BPE encoder makes of each piece: the earliest merge first, and the leftmost among equals."""
        piece_count = len(self.weights)
        if not merges or piece_count == 0:
            return self
        table = _merge_table(merges)

        def merge_batch(first_piece: int) -> tuple[np.ndarray, np.ndarray]:
            offsets = self.offsets[first_piece : first_piece + _PIECES_PER_BATCH + 1]
            max_piece_length = np.diff(offsets).max()
            chain = np.empty(max_piece_length + 2, _LINK)  # With a barrier at each end.
            return _apply_merges(self.ids, offsets, table, chain)

        first_pieces = range(0, piece_count, _PIECES_PER_BATCH)
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            batches = list(pool.map(merge_batch, first_pieces))
        ids, offsets = concatenated(batches)
        return replace(self, ids=ids, offsets=offsets)

    def joined(self, *, members: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> "Sequences":
        """New pieces, where piece i strings together the pieces members[groups[i]:groups[i + 1]].

        With the members [2, 0, 1] and the groups [0, 2, 3], the new pieces are piece 2 + piece 0, and piece 1.
        """
        ids, offsets = _join(self.ids, self.offsets, members, groups)
        return Sequences(ids, offsets, weights)


def concatenated(batches: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The `ids` and `offsets` of a Sequences, from batches of (ids, the length of each piece)."""
    ids = np.concatenate([batch_ids for batch_ids, _ in batches])
    lengths = [batch_lengths for _, batch_lengths in batches]
    offsets = np.concatenate([[0], *lengths]).cumsum()  # The lengths 2, 3 give the offsets 0, 2, 5.
    return ids, offsets


def distinct(batches: Iterable[Sequences]) -> Sequences:
    """Each distinct piece once, with the sum of its weights."""
    tally = Tally()
    for batch in batches:
        tally.add_bytes(batch.ids.view(np.uint8), batch.offsets * _BYTES_PER_ID, batch.weights)
    data, offsets = tally.buffers()
    return Sequences(data.view(np.int32), offsets // _BYTES_PER_ID, tally.counts().copy())


class _MergeTable(NamedTuple):
    slots: np.ndarray  # Of _SLOT: a hash table from a pair to its rank, with linear probing.
    merged_ids: np.ndarray  # By rank.


def _merge_table(merges: Sequence[Merge]) -> _MergeTable:
    slot_count = 1
    while slot_count < _SLOTS_PER_MERGE * len(merges):
        slot_count *= 2
    slots = np.full(slot_count, _NO_MERGE, _SLOT)
    merge_rows = np.array(merges, np.int64)
    left_ids, right_ids, merged_ids = merge_rows.T.copy()  # The copy makes each column contiguous.
    _fill_slots(slots, left_ids, right_ids)
    return _MergeTable(slots, merged_ids)


@hot_loop
def _fill_slots(slots: np.ndarray, left_ids: np.ndarray, right_ids: np.ndarray) -> None:
    for rank in range(len(left_ids)):
        pair = _packed(left_ids[rank], right_ids[rank])
        slot = slots[_find_slot(slots, pair)]
        slot.pair = pair
        slot.rank = rank


@hot_helper
def _find_slot(slots: np.ndarray, pair: int) -> int:
    """Where the pair is, or the empty slot where it belongs."""
    mask = len(slots) - 1  # The length is a power of two, so `& mask` is a quick `% len(slots)`.
    row = ((pair * _HASH_MULTIPLIER) >> 32) & mask
    while slots[row].pair != pair and slots[row].rank != _NO_MERGE:
        row = (row + 1) & mask
    return row


@hot_helper
def _rank_of(table: _MergeTable, left: int, right: int) -> int:
    if left == BARRIER or right == BARRIER:
        return _NO_MERGE
    row = _find_slot(table.slots, _packed(left, right))
    return table.slots[row].rank


@hot_helper
def _packed(high: int, low: int) -> np.int64:
    """Two numbers of 32 bits as one, which sorts as (high, low) would."""
    return (np.int64(high) << 32) | low


@compiled
def _apply_merges(
    ids: np.ndarray, offsets: np.ndarray, table: _MergeTable, chain: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the merged ids, and each piece's new length."""
    merged_ids = np.empty(offsets[-1] - offsets[0], np.int32)
    lengths = np.empty(len(offsets) - 1, np.int64)
    written = np.int64(0)
    for piece in range(len(lengths)):
        chain_end = _start_chain(chain, ids, offsets[piece], offsets[piece + 1])
        for position in range(1, chain_end):
            _update_rank(chain, position, table)
        if chain_end <= _LONGEST_SCANNED_PIECE:
            _merge_by_scanning(chain, chain_end, table)
        else:
            _merge_with_a_heap(chain, chain_end, table)
        lengths[piece] = _write_chain(chain, chain_end, merged_ids, written)
        written += lengths[piece]
    return merged_ids[:written].copy(), lengths


@hot_loop
def _merge_by_scanning(chain: np.ndarray, chain_end: int, table: _MergeTable) -> None:
    while True:
        # Packed as (rank, position), the earliest and leftmost merge is the least.
        best = _packed(_NO_MERGE, 0)
        for position in range(np.uint64(1), np.uint64(chain_end)):
            best = min(best, _packed(chain[position].rank, np.int64(position)))
        if best >> 32 == _NO_MERGE:
            return
        _merge_with_next(chain, best & _LOW_32_BITS, table)


@compiled
def _merge_with_a_heap(chain: np.ndarray, chain_end: int, table: _MergeTable) -> None:
    """Even a very long piece takes only n log n."""
    heap = [_packed(chain[at].rank, at) for at in range(1, chain_end) if chain[at].rank != _NO_MERGE]
    heapq.heapify(heap)
    while heap:
        entry = heapq.heappop(heap)
        position = entry & _LOW_32_BITS
        if chain[position].rank != entry >> 32:
            continue  # An earlier merge has changed the pair here.
        _merge_with_next(chain, position, table)
        for changed in (np.int64(chain[position].previous), position):
            if chain[changed].rank != _NO_MERGE:
                heapq.heappush(heap, _packed(chain[changed].rank, changed))


@hot_loop
def _start_chain(chain: np.ndarray, ids: np.ndarray, start: int, end: int) -> int:
    """Fill the chain with a barrier, ids[start:end] and another barrier. Returns the closing barrier's position."""
    chain_end = end - start + 1
    for position in range(chain_end + 1):
        link = chain[position]
        is_at_an_end = position == 0 or position == chain_end
        if is_at_an_end:
            link.token = BARRIER
        else:
            id_index = start + position - 1  # The opening barrier has moved every id one position on.
            link.token = ids[id_index]
        link.previous = position - 1
        link.next = position + 1
    return chain_end


@hot_helper
def _update_rank(chain: np.ndarray, position: int, table: _MergeTable) -> None:
    """Note the rank of the merge of this token with the next."""
    link = chain[position]
    link.rank = _rank_of(table, link.token, chain[link.next].token)


@hot_helper
def _merge_with_next(chain: np.ndarray, position: int, table: _MergeTable) -> None:
    link = chain[position]
    absorbed = chain[link.next]
    absorbed.rank = _NO_MERGE
    link.token = table.merged_ids[link.rank]
    link.next = absorbed.next
    chain[link.next].previous = position
    # The new token makes two new pairs: with the token before it, and with the one after.
    _update_rank(chain, link.previous, table)
    _update_rank(chain, position, table)


@hot_loop
def _write_chain(chain: np.ndarray, chain_end: int, ids: np.ndarray, start: int) -> int:
    """Copy the chain's tokens to ids[start:], and return how many they are."""
    length = 0
    position = chain[0].next
    while position < chain_end:
        ids[start + length] = chain[position].token
        length += 1
        position = chain[position].next
    return length


@compiled
def _join(
    ids: np.ndarray, offsets: np.ndarray, members: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The `ids` and `offsets` for `Sequences.joined`."""
    total_length = 0
    for piece in members:
        total_length += offsets[piece + 1] - offsets[piece]
    joined_ids = np.empty(total_length, np.int32)
    joined_offsets = np.zeros(len(groups), np.int64)

    written = 0
    last_row = len(members) - 1
    for group in range(len(groups) - 1):
        for row in range(groups[group], groups[group + 1]):
            # Fetch the offset of a piece far ahead, and the ids of a nearer one, whose offset has arrived by now.
            far_piece = members[min(row + 2 * _PREFETCH_DISTANCE, last_row)]
            near_piece = members[min(row + _PREFETCH_DISTANCE, last_row)]
            prefetch(offsets, far_piece)
            prefetch(ids, offsets[near_piece])

            piece = members[row]
            for position in range(offsets[piece], offsets[piece + 1]):
                joined_ids[written] = ids[position]
                written += 1
        joined_offsets[group + 1] = written
    return joined_ids, joined_offsets


@compiled
def _usage(ids: np.ndarray, offsets: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    usage = np.zeros(size, np.int64)
    for piece in range(len(weights)):
        for position in range(offsets[piece], offsets[piece + 1]):
            token_id = ids[position]
            if token_id >= 0:  # Not a barrier.
                usage[token_id] += weights[piece]
    return usage
