import functools

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from fidelbpe.bpe.learn.lattice import Lattice

CHARACTERS = ["a", "b", "ሰ"]
# No token has the "?".
TEXT = st.text([*CHARACTERS, "?"], max_size=12)
WEIGHT = st.integers(0, 5)
PIECES = st.lists(st.tuples(TEXT, WEIGHT), min_size=1, max_size=25)
LONGER_TOKENS = st.lists(st.text(CHARACTERS, min_size=2, max_size=4), unique=True, max_size=12)


def lattice_of(pieces, tokens):
    texts, weights = zip(*pieces, strict=True)
    lattice = Lattice(pl.Series(texts), np.array(weights))
    lattice.match(tokens)
    return lattice


def shortest_path(piece, tokens, without=None):
    """As (position, token) steps. `without` is a step that it may not take. Among equals, the longer token wins."""
    longest_first = sorted([*tokens, "?"], key=len, reverse=True)

    @functools.cache
    def from_position(position):
        if position == len(piece):
            return []
        paths = []
        for token in longest_first:
            step = (position, token)
            if piece.startswith(token, position) and step != without:
                rest = from_position(position + len(token))
                paths.append([step, *rest])
        return min(paths, key=len)

    return from_position(0)


def plain_losses(pieces, tokens):
    losses = {token: 0 for token in tokens if len(token) > 1}
    for piece, weight in pieces:
        path = shortest_path(piece, tokens)
        for position, token in path:
            if token in losses:
                detour = shortest_path(piece, tokens, without=(position, token))
                losses[token] += weight * (len(detour) - len(path))
    return losses


@given(PIECES, LONGER_TOKENS)
def test_losses_stay_right_as_tokens_are_dropped(pieces, longer_tokens):
    tokens = CHARACTERS + longer_tokens
    lattice = lattice_of(pieces, tokens)
    is_kept = np.ones(len(tokens), bool)
    for last_kept in reversed(range(len(CHARACTERS), len(tokens))):
        found = dict(zip(tokens, lattice.losses(is_kept), strict=True))
        expected = plain_losses(pieces, tokens[: last_kept + 1])
        assert {token: found[token] for token in expected} == expected
        is_kept[last_kept] = False


@given(PIECES, LONGER_TOKENS)
def test_narrowing_gives_the_paths_that_matching_afresh_does(pieces, longer_tokens):
    tokens = CHARACTERS + longer_tokens
    lattice = lattice_of(pieces, tokens)
    kept = CHARACTERS + longer_tokens[::2]
    is_kept = np.array([token in kept for token in tokens])
    assert lattice.narrow(is_kept) == kept

    fresh = lattice_of(pieces, kept)
    assert lattice.paths().ids.tolist() == fresh.paths().ids.tolist()
