"""Every way to spell a corpus with some tokens, and the shortest.

The tokens that start at a character are all prefixes of the longest one that does. So the lattice is one id for each
character, and for each token its longest prefix that is a token too.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import polars as pl

from fidelbpe.bpe.learn.sequences import BARRIER, Sequences
from fidelbpe.text import string_arrays
from fidelbpe.text.compiled import compiled, hot_helper

T = TypeVar("T")
_NONE = -1
_PARTS = 16


class Lattice:
    def __init__(self, pieces: pl.Series, weights: np.ndarray) -> None:
        self._points, self._offsets = string_arrays.code_points(pieces)
        self._weights, self._longest = weights.copy(), np.empty(len(self._points), np.int32)
        self._tokens: Sequence[str] = ()

    def match(self, tokens: Sequence[str]) -> None:
        """Find these tokens, which the other methods then go by."""
        if tokens == self._tokens:
            return
        points, offsets = string_arrays.code_points(pl.Series(tokens, dtype=pl.String))
        trie, self._prefix = _trie_of(points, offsets)
        self._tokens, self._length = tokens, np.diff(offsets).astype(np.int32)
        self._in_parts(lambda bounds, _: _match(self._points, bounds, trie, self._longest))

    def losses(self, is_kept: np.ndarray) -> np.ndarray:
        """For each kept token, how many more the corpus would need without it, taking each of its uses alone."""
        nearest, prefix = _kept_prefixes(self._prefix, np.argsort(self._length), is_kept)
        parts = self._in_parts(
            lambda bounds, weights: _losses(self._longest, bounds, weights, nearest, prefix, self._length)
        )
        return np.sum(parts, axis=0)

    def paths(self) -> Sequences:
        """Each piece's shortest path. A character that has no token is a barrier."""
        nearest, prefix = _kept_prefixes(self._prefix, np.argsort(self._length), np.ones(len(self._length), bool))
        parts = self._in_parts(lambda bounds, _: _paths(self._longest, bounds, nearest, prefix, self._length))
        ids, sizes = map(np.concatenate, zip(*parts, strict=True))
        return Sequences(ids, np.concatenate([[0], np.cumsum(sizes)]), self._weights)

    def _in_parts(self, work: Callable[[np.ndarray, np.ndarray], T]) -> list[T]:
        """`work` is given the offsets and the weights of some pieces."""
        cuts = np.linspace(0, len(self._weights), _PARTS + 1).astype(int)
        with ThreadPoolExecutor(min(pl.thread_pool_size(), _PARTS)) as pool:
            return list(pool.map(lambda a, b: work(self._offsets[a : b + 1], self._weights[a:b]), cuts[:-1], cuts[1:]))


@hot_helper
def _node(trie: np.ndarray, parent: int, point: int) -> tuple[int, int]:
    """A node is a row of the table, holding its key and its token. Returns where this child is or belongs."""
    key, mask = np.int64(parent + 1) << 21 | point, len(trie) - 1
    row = (key * 0x2545F4914F6CDD1D >> 32) & mask
    while trie[row, 0] != key and trie[row, 0] != _NONE:
        row = (row + 1) & mask
    return int(row), int(key)


@compiled
def _trie_of(points: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = 4
    while size < len(points) * 1.25:
        size *= 2
    trie, prefix = np.full((size, 2), _NONE, np.int64), np.full(len(offsets) - 1, _NONE, np.int32)
    for is_built in (False, True):
        for token in range(len(prefix)):
            row = _NONE
            for at in range(offsets[token], offsets[token + 1]):
                if is_built and row != _NONE and trie[row, 1] != _NONE:
                    prefix[token] = trie[row, 1]
                row, key = _node(trie, row, points[at])
                trie[row, 0] = key
            trie[row, 1] = token
    return trie, prefix


@compiled
def _match(points: np.ndarray, offsets: np.ndarray, trie: np.ndarray, longest: np.ndarray) -> None:
    for piece in range(len(offsets) - 1):
        for start in range(offsets[piece], offsets[piece + 1]):
            row, found = _NONE, _NONE
            for at in range(start, offsets[piece + 1]):
                row, _ = _node(trie, row, points[at])
                if trie[row, 0] == _NONE:
                    break
                found = trie[row, 1] if trie[row, 1] != _NONE else found
            longest[start] = found


@compiled
def _kept_prefixes(
    prefix: np.ndarray, shortest_first: np.ndarray, is_kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each token, its longest kept prefix with and without itself. The last entry answers for _NONE."""
    nearest, shorter = np.full(len(prefix) + 1, _NONE, np.int32), np.empty(len(prefix), np.int32)
    for token in shortest_first:
        shorter[token] = nearest[prefix[token]]
        nearest[token] = token if is_kept[token] else shorter[token]
    return nearest, shorter


@hot_helper
def _fewest_to_end(
    longest: np.ndarray,
    nearest: np.ndarray,
    prefix: np.ndarray,
    length: np.ndarray,
    to_end: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """For each character of a piece, the fewest tokens from there on, and the first of them."""
    to_end[len(longest)] = 0
    for at in range(len(longest) - 1, -1, -1):
        token = nearest[longest[at]]
        fewest, best = to_end[at + 1] if token == _NONE else len(longest), BARRIER
        while token != _NONE:
            if to_end[at + length[token]] < fewest:
                fewest, best = to_end[at + length[token]], token
            token = prefix[token]
        to_end[at], chosen[at] = fewest + 1, best


@compiled
def _paths(
    longest: np.ndarray, offsets: np.ndarray, nearest: np.ndarray, prefix: np.ndarray, length: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    widths = np.diff(offsets)
    to_end, chosen = np.empty((2, (widths.max() if len(widths) else 0) + 1), np.int32)
    ids, sizes, size = np.empty(widths.sum(), np.int32), np.empty(len(widths), np.int64), 0
    for piece in range(len(widths)):
        _fewest_to_end(longest[offsets[piece] : offsets[piece + 1]], nearest, prefix, length, to_end, chosen)
        at, sizes[piece] = 0, to_end[0]
        while at < widths[piece]:
            ids[size] = chosen[at]
            size += 1
            at += length[chosen[at]] if chosen[at] != BARRIER else 1
    return ids[:size].copy(), sizes


@compiled
def _losses(
    longest: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    nearest: np.ndarray,
    prefix: np.ndarray,
    length: np.ndarray,
) -> np.ndarray:
    """Every path has one token that covers a given character. So without a token of the shortest path, the best is
    the best through any other token that covers its first character."""
    widths, losses = np.diff(offsets), np.zeros(len(length), np.int64)
    to_end, chosen, from_start, next_used, detour = np.empty((5, (widths.max() if len(widths) else 0) + 2), np.int32)
    for piece in range(len(widths)):
        own, width = longest[offsets[piece] : offsets[piece + 1]], widths[piece]
        _fewest_to_end(own, nearest, prefix, length, to_end, chosen)
        used = 0
        for at in range(width + 1):
            used += 0 if at <= used else length[chosen[used]] if chosen[used] != BARRIER else 1
            next_used[at], from_start[at], detour[at] = used, at, width + 1
        for at in range(width):
            token = nearest[own[at]]
            from_start[at + 1] = min(from_start[at + 1], from_start[at] + 1)
            while token != _NONE:
                end = at + length[token]
                from_start[end] = min(from_start[end], from_start[at] + 1)
                covered = next_used[at] if next_used[at] != at or token != chosen[at] else width
                while covered < end:
                    detour[covered] = min(detour[covered], from_start[at] + 1 + to_end[end])
                    covered = next_used[covered + 1]
                token = prefix[token]
            if next_used[at] == at and chosen[at] != BARRIER:
                losses[chosen[at]] += weights[piece] * (detour[at] - to_end[0])
    return losses
