"""Every way to spell a corpus with some tokens, and the shortest.

The tokens that start at a character are all prefixes of the longest one that does. So the lattice is one id for each
character, and for each token its longest prefix that is a token too. With the tokens ሰ, ሰላ and ሰላም, the first character
of ሰላምታ notes only ሰላም, whose prefixes lead on to ሰላ and then to ሰ.

A *path* is one way to spell a piece. A character at which no token starts takes one step of the path, as a barrier.
The compiled loops know a token only by its id, which is its place in the list that `Lattice.match` was given.

Where no token spans the place between two characters, every path must step on that place. The *stretches* between such
places can be judged one by one. They are about a word long, so most recur, and each distinct one is judged only once.
"""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from fidelbpe.bpe.learn import sequences
from fidelbpe.bpe.learn.sequences import BARRIER, Sequences
from fidelbpe.text import string_arrays
from fidelbpe.text.compiled import compiled, hot_helper, hot_loop

T = TypeVar("T")

_NO_TOKEN = -1
_BATCH_COUNT = 16

# The trie of the tokens is a hash table with linear probing. A node's key is made of its parent's row and a character.
_NODE = np.dtype([("key", np.int64), ("token", np.int64)], align=True)
_ROOT = -1
_EMPTY_KEY = -1
_FEWEST_ROWS = 4
_ROWS_PER_CHARACTER = 1.25
_CODE_POINT_BITS = 21
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


class _PieceBatch(NamedTuple):
    """The pieces that one thread takes. Piece i has the characters offsets[i]:offsets[i + 1]."""

    longest: np.ndarray  # For each character of the whole corpus, the longest token that starts there.
    offsets: np.ndarray
    weights: np.ndarray


class _KeptTokens(NamedTuple):
    """The tokens that a path may use. Each array is indexed by token, and may hold _NO_TOKEN."""

    longest_within: np.ndarray  # The token itself if it is kept, or else its longest kept prefix.
    next_shorter: np.ndarray  # Its longest kept prefix, itself aside.
    lengths: np.ndarray  # In characters.


class _PathNotes(NamedTuple):
    """Scratch space for one piece at a time. Each array is indexed by position in the piece."""

    to_end: np.ndarray  # The fewest tokens from here to the end.
    first_token: np.ndarray  # The first of those.
    from_start: np.ndarray  # The fewest tokens from the start to here.
    next_step: np.ndarray  # The first position, here or later, at which a token of the shortest path starts.
    detour: np.ndarray  # Where such a token starts, the length of the shortest path that does without it.


class _Losses(NamedTuple):
    is_kept: np.ndarray
    by_token: np.ndarray


class Lattice:
    def __init__(self, pieces: pl.Series, weights: np.ndarray) -> None:
        self._points, offsets = string_arrays.code_points(pieces)
        # For each character, the longest token that starts there.
        self._longest = Sequences(np.empty(len(self._points), np.int32), offsets, weights.copy())
        self._stretches: Sequences | None = None  # The distinct ones, in the form of `_longest`.
        self._last_losses: _Losses | None = None
        self._tokens: Sequence[str] = ()
        self._token_lengths = np.empty(0, np.int32)
        self._prefixes = np.empty(0, np.int32)

    def match(self, tokens: Sequence[str]) -> None:
        """Find these tokens in the pieces. `losses` and `paths` then go by them."""
        if tokens == self._tokens:
            return
        trie = self._adopt(tokens)
        _map_batches(lambda batch: _match_pieces(batch, self._points, trie), self._longest)

    def narrow(self, is_kept: np.ndarray) -> list[str]:
        """Like `match` for the kept tokens, which it returns, but far quicker."""
        longest_kept = self._kept_tokens(is_kept).longest_within
        new_ids = np.append(np.cumsum(is_kept) - 1, _NO_TOKEN)  # The index _NO_TOKEN (-1) gives _NO_TOKEN.
        replacements = new_ids[longest_kept]
        _map_batches(lambda batch: _replace_tokens(batch, replacements), self._longest)
        kept_tokens = list(itertools.compress(self._tokens, is_kept))
        self._adopt(kept_tokens)
        return kept_tokens

    def losses(self, is_kept: np.ndarray) -> np.ndarray:
        """For each kept token, how many more tokens the corpus would need without it. Each use is judged alone.

        The loss of a single character means nothing, since there is no path without it.
        """
        if self._stretches is None:
            self._stretches = sequences.distinct(map(self._cut_into_stretches, _batches_of(self._longest)))
        if self._last_losses is None:
            losses = self._losses_in(self._stretches, is_kept)
        else:
            losses = self._updated(self._last_losses, self._stretches, is_kept)
        self._last_losses = _Losses(is_kept.copy(), losses)
        return losses

    def paths(self) -> Sequences:
        """Each piece's shortest path."""
        keep_all = np.ones(len(self._tokens), bool)
        kept = self._kept_tokens(keep_all)
        paths_by_batch = _map_batches(lambda batch: _shortest_paths(batch, kept, _notes_for(batch)), self._longest)
        ids, offsets = sequences.concatenated(paths_by_batch)
        return Sequences(ids, offsets, self._longest.weights)

    def _adopt(self, tokens: Sequence[str]) -> np.ndarray:
        """Note the tokens' lengths and prefixes, and return their trie."""
        token_points, token_offsets = string_arrays.code_points(pl.Series(tokens, dtype=pl.String))
        trie = _empty_trie(len(token_points))
        _insert_tokens(trie, token_points, token_offsets)
        self._tokens = tokens
        self._token_lengths = np.diff(token_offsets).astype(np.int32)
        self._prefixes = _longest_prefixes(trie, token_points, token_offsets)
        self._stretches = None
        self._last_losses = None
        return trie

    def _updated(self, last: _Losses, stretches: Sequences, is_kept: np.ndarray) -> np.ndarray:
        """Only a stretch in which a token has come or gone is judged again."""
        has_changed = is_kept != last.is_kept
        # If only the changed tokens were kept, these would be the tokens that still start with a kept one.
        starts_with_a_change = self._kept_tokens(has_changed).longest_within != _NO_TOKEN
        is_affected = np.logical_or.reduceat(starts_with_a_change[stretches.ids], stretches.offsets[:-1])
        if stretches.lengths()[is_affected].sum() > len(stretches.ids) / 2:
            return self._losses_in(stretches, is_kept)  # That is less work than judging those twice.
        affected = replace(stretches, weights=stretches.weights * is_affected)  # A weight of 0 is skipped.
        return last.by_token - self._losses_in(affected, last.is_kept) + self._losses_in(affected, is_kept)

    def _losses_in(self, stretches: Sequences, is_kept: np.ndarray) -> np.ndarray:
        kept = self._kept_tokens(is_kept)
        losses_by_batch = _map_batches(lambda batch: _losses(batch, kept, _notes_for(batch)), stretches)
        return np.sum(losses_by_batch, axis=0)

    def _cut_into_stretches(self, batch: _PieceBatch) -> Sequences:
        offsets, weights = _stretches(batch, self._token_lengths)
        return Sequences(batch.longest, offsets, weights)

    def _kept_tokens(self, is_kept: np.ndarray) -> _KeptTokens:
        token_count = len(self._tokens)
        kept = _KeptTokens(
            # With one entry to spare, the index _NO_TOKEN (-1) gives _NO_TOKEN, and the loops need no test for it.
            longest_within=np.full(token_count + 1, _NO_TOKEN, np.int32),
            next_shorter=np.empty(token_count, np.int32),
            lengths=self._token_lengths,
        )
        shortest_first = np.argsort(self._token_lengths)
        _link_kept_tokens(kept, is_kept, self._prefixes, shortest_first)
        return kept


def _batches_of(longest: Sequences) -> list[_PieceBatch]:
    """Each has the same number of pieces."""
    cuts = np.linspace(0, len(longest.weights), _BATCH_COUNT + 1).astype(int)
    return [
        _PieceBatch(longest.ids, longest.offsets[first : end + 1], longest.weights[first:end])
        for first, end in itertools.pairwise(cuts)
    ]


def _map_batches(work: Callable[[_PieceBatch], T], longest: Sequences) -> list[T]:
    thread_count = min(pl.thread_pool_size(), _BATCH_COUNT)
    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(work, _batches_of(longest)))


def _empty_trie(character_count: int) -> np.ndarray:
    """A node for each character of the tokens, and rows to spare. `_find_row` needs a power of two of them."""
    row_count = _FEWEST_ROWS
    while row_count < character_count * _ROWS_PER_CHARACTER:
        row_count *= 2
    trie = np.empty(row_count, _NODE)
    trie["key"] = _EMPTY_KEY
    trie["token"] = _NO_TOKEN
    return trie


@hot_loop
def _insert_tokens(trie: np.ndarray, points: np.ndarray, offsets: np.ndarray) -> None:
    for token in range(len(offsets) - 1):
        row = _ROOT
        for position in range(offsets[token], offsets[token + 1]):
            key = _child_key(row, points[position])
            row = _find_row(trie, key)
            trie[row].key = key
        trie[row].token = token


@hot_helper
def _child_key(parent_row: int, point: int) -> np.int64:
    """The parent's row and the character in one number. The + 1 makes _ROOT 0, so that no key is negative."""
    return (np.int64(parent_row + 1) << _CODE_POINT_BITS) | point


@hot_loop
def _find_row(trie: np.ndarray, key: int) -> int:
    """Where the node is, or the empty row where it belongs."""
    mask = len(trie) - 1  # The length is a power of two, so `& mask` is a quick `% len(trie)`.
    row = ((key * _HASH_MULTIPLIER) >> 32) & mask
    while trie[row].key != key and trie[row].key != _EMPTY_KEY:
        row = (row + 1) & mask
    return row


@hot_loop
def _longest_token(trie: np.ndarray, points: np.ndarray, start: int, end: int) -> int:
    """The longest token that points[start:end] starts with."""
    longest = _NO_TOKEN
    row = _ROOT
    for position in range(start, end):
        row = _find_row(trie, _child_key(row, points[position]))
        node = trie[row]
        if node.key == _EMPTY_KEY:
            break
        if node.token != _NO_TOKEN:
            longest = node.token
    return longest


@compiled
def _longest_prefixes(trie: np.ndarray, points: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For each token, the longest other token that it starts with."""
    prefixes = np.empty(len(offsets) - 1, np.int32)
    for token in range(len(prefixes)):
        # Without its last character, a token can't match itself.
        shortened_end = offsets[token + 1] - 1
        prefixes[token] = _longest_token(trie, points, offsets[token], shortened_end)
    return prefixes


@hot_loop
def _match_pieces(batch: _PieceBatch, points: np.ndarray, trie: np.ndarray) -> None:
    for piece in range(len(batch.weights)):
        end = batch.offsets[piece + 1]
        for start in range(batch.offsets[piece], end):
            batch.longest[start] = _longest_token(trie, points, start, end)


@hot_loop
def _replace_tokens(batch: _PieceBatch, replacements: np.ndarray) -> None:
    for position in range(batch.offsets[0], batch.offsets[-1]):
        batch.longest[position] = replacements[batch.longest[position]]


@compiled
def _stretches(batch: _PieceBatch, token_lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and weights of the batch's stretches."""
    most_stretches = batch.offsets[-1] - batch.offsets[0]
    offsets = np.empty(most_stretches + 1, np.int64)
    weights = np.empty(most_stretches, np.int64)
    count = 0
    reach = 0  # Where the last of the tokens so far ends.
    for piece in range(len(batch.weights)):
        for position in range(batch.offsets[piece], batch.offsets[piece + 1]):
            if position >= reach:
                offsets[count] = position
                weights[count] = batch.weights[piece]
                count += 1
            token = batch.longest[position]
            if token != _NO_TOKEN:
                reach = max(reach, position + token_lengths[token])
    offsets[count] = batch.offsets[-1]
    return offsets[: count + 1], weights[:count]


@hot_loop
def _link_kept_tokens(kept: _KeptTokens, is_kept: np.ndarray, prefixes: np.ndarray, shortest_first: np.ndarray) -> None:
    """Fill `longest_within` and `next_shorter`. A token's entries come from its prefix's, so short ones go first."""
    for token in shortest_first:
        shorter = kept.longest_within[prefixes[token]]
        kept.next_shorter[token] = shorter
        kept.longest_within[token] = token if is_kept[token] else shorter


def _notes_for(batch: _PieceBatch) -> _PathNotes:
    """Blank notes with room for the batch's longest piece, and for the position after its end."""
    max_piece_length = np.diff(batch.offsets).max(initial=0)
    arrays = [np.empty(max_piece_length + 1, np.int32) for _ in _PathNotes._fields]
    return _PathNotes(*arrays)


@compiled
def _shortest_paths(batch: _PieceBatch, kept: _KeptTokens, notes: _PathNotes) -> tuple[np.ndarray, np.ndarray]:
    """Returns the tokens of all the paths, and each path's length."""
    ids = np.empty(batch.offsets[-1] - batch.offsets[0], np.int32)
    lengths = np.empty(len(batch.weights), np.int64)
    written = 0
    for piece in range(len(lengths)):
        longest = batch.longest[batch.offsets[piece] : batch.offsets[piece + 1]]
        _note_shortest_path(longest, kept, notes)
        lengths[piece] = notes.to_end[0]
        position = 0
        while position < len(longest):
            token = notes.first_token[position]
            ids[written] = token
            written += 1
            position += _step_length(token, kept)
    return ids[:written].copy(), lengths


@compiled
def _losses(batch: _PieceBatch, kept: _KeptTokens, notes: _PathNotes) -> np.ndarray:
    """Walk each piece's shortest path, and charge each token with how much longer the path would be without it."""
    losses = np.zeros(len(kept.lengths), np.int64)
    for piece in range(len(batch.weights)):
        if batch.weights[piece] == 0:
            continue
        longest = batch.longest[batch.offsets[piece] : batch.offsets[piece + 1]]
        _note_shortest_path(longest, kept, notes)
        _note_steps(len(longest), kept, notes)
        _note_detours(longest, kept, notes)
        position = 0
        while position < len(longest):
            token = notes.first_token[position]
            if token != BARRIER:
                extra_tokens = notes.detour[position] - notes.to_end[0]
                losses[token] += batch.weights[piece] * extra_tokens
            position += _step_length(token, kept)
    return losses


@hot_helper
def _step_length(token: int, kept: _KeptTokens) -> int:
    return 1 if token == BARRIER else kept.lengths[token]


@hot_loop
def _note_shortest_path(longest: np.ndarray, kept: _KeptTokens, notes: _PathNotes) -> None:
    """Fill `to_end` and `first_token`, from the piece's end backwards. Among equals, the longer token wins."""
    width = len(longest)
    notes.to_end[width] = 0
    for position in range(width - 1, -1, -1):
        token = kept.longest_within[longest[position]]
        best_token = BARRIER
        # Where no token starts, the path goes on at the next character. Elsewhere any token will beat `width`.
        fewest_after = notes.to_end[position + 1] if token == _NO_TOKEN else width
        while token != _NO_TOKEN:
            tokens_after = notes.to_end[position + kept.lengths[token]]
            if tokens_after < fewest_after:
                fewest_after = tokens_after
                best_token = token
            token = kept.next_shorter[token]
        notes.to_end[position] = fewest_after + 1
        notes.first_token[position] = best_token


@hot_loop
def _note_steps(width: int, kept: _KeptTokens, notes: _PathNotes) -> None:
    """Fill `next_step`. If the shortest path's tokens have the lengths 3 and 1, it is 0, 3, 3, 3, 4."""
    step = 0
    for position in range(width + 1):
        if position > step:
            step += _step_length(notes.first_token[step], kept)
        notes.next_step[position] = step


@hot_loop
def _note_detours(longest: np.ndarray, kept: _KeptTokens, notes: _PathNotes) -> None:
    """Fill `from_start` and `detour`.

    Every path has one token that covers a given character. So the best way to do without a token of the shortest path
    is the best path through any other token that covers its first character.
    """
    width = len(longest)
    for position in range(width + 1):
        notes.from_start[position] = position  # At worst, a step for each character.
        notes.detour[position] = width + 1  # Longer than any path.

    for position in range(width):
        # The tokens so far, with one more that starts here.
        path_so_far = notes.from_start[position] + 1
        notes.from_start[position + 1] = min(notes.from_start[position + 1], path_so_far)
        next_step = notes.next_step[position]
        token = kept.longest_within[longest[position]]
        while token != _NO_TOKEN:
            end = position + kept.lengths[token]
            notes.from_start[end] = min(notes.from_start[end], path_so_far)
            is_on_shortest_path = next_step == position and token == notes.first_token[position]
            if not is_on_shortest_path:
                # The best path through this token is a detour for each token of the shortest path that starts in it.
                covered = next_step
                while covered < end:
                    detour_length = path_so_far + notes.to_end[end]
                    notes.detour[covered] = min(notes.detour[covered], detour_length)
                    covered = notes.next_step[covered + 1]
            token = kept.next_shorter[token]
