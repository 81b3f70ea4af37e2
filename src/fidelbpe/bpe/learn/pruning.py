"""Choosing the tokens with which a corpus has the shortest paths."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fidelbpe.bpe.learn import token_rules
from fidelbpe.bpe.learn.lattice import Lattice
from fidelbpe.bpe.learn.sequences import BARRIER, Sequences
from fidelbpe.bpe.learn.vocabulary import NOT_ALLOWED, CharacterVocabulary
from fidelbpe.errors import InputError

# Two tokens can stand in for each other, and each then looks free to drop. So a round drops only part of the excess,
_DROPPED_SHARE = 0.35
# until the excess is this small a share of the room.
_LAST_ROUND_SHARE = 0.015
# How many new tokens a swap tries, as a share of the room.
_JOINS_SHARE = 0.15
# A shortlist is this many times longer than what is wanted from it, since the next test will turn some away.
_SHORTLIST_FACTOR = 4
# A pair of ids is kept as one number: left * _ID_RANGE + right.
_ID_RANGE = 2**32


class Pruner:
    def __init__(
        self, pieces: pl.DataFrame, *, rules: CharacterVocabulary, fixed: Sequence[str], room: int, min_count: int
    ) -> None:
        """`rules` says which tokens are allowed, and how many of the `room` ids each takes. `fixed` ones all stay."""
        self._lattice = Lattice(pieces["piece"], pieces["count"].to_numpy())
        self._documents = pieces["document"].to_numpy()
        self._rules = rules
        self._fixed = fixed
        self._room = room
        self._min_count = max(min_count, 1)
        if self._costs(fixed).sum() > room:
            raise InputError("vocab_size leaves no room for the characters and train.require.")

    def pruned(self, candidates: Sequence[str]) -> list[str]:
        """Drop, in rounds, the tokens whose loss adds the fewest tokens to the corpus for the ids that it frees."""
        characters = {token for token in self._fixed if len(token) == 1}
        spellable = [token for token in candidates if characters.issuperset(token)]
        # Each token comes once, and the fixed ones come first, which `_weakest` relies on.
        tokens = list(dict.fromkeys([*self._fixed, *spellable]))
        self._lattice.match(tokens)

        costs = self._costs(tokens)
        is_kept = np.ones(len(tokens), bool)
        while costs[is_kept].sum() > self._room:
            dropped = self._weakest(is_kept, costs)
            is_kept[dropped] = False
            # Dropping a token that takes three ids may free too many. The best dropped tokens that take one fill those.
            spare_ids = self._room - costs[is_kept].sum()
            if spare_ids > 0:
                cheap_dropped = dropped[costs[dropped] == 1]
                restored = cheap_dropped[-spare_ids:]  # The best are last.
                is_kept[restored] = True
        return self._lattice.narrow(is_kept)

    def swapped(self, tokens: list[str]) -> list[str]:
        """Add the most frequent joins of two neighbours, and prune again."""
        self._lattice.match(tokens)
        wanted_count = int(_JOINS_SHARE * self._room) + 1  # At least one.
        shortlist = self._frequent_pairs(limit=_SHORTLIST_FACTOR * wanted_count)
        joins = []
        for left_id, right_id, count, document_count in shortlist.iter_rows():
            token = tokens[left_id] + tokens[right_id]
            if self._may_add(token, count=count, document_count=document_count):
                joins.append(token)
        return self.pruned(tokens + joins[:wanted_count])

    def usage(self, tokens: list[str]) -> np.ndarray:
        """How often each token occurs in the shortest paths."""
        self._lattice.match(tokens)
        return self._lattice.paths().usage(len(tokens))

    def _weakest(self, is_kept: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """The ids of the tokens to drop in this round, the weakest first."""
        worth = self._lattice.losses(is_kept) / costs
        kept_ids = np.flatnonzero(is_kept)
        droppable = kept_ids[len(self._fixed) :]  # The fixed tokens have the first ids.
        # Among tokens of equal worth, the one that was learned last goes first.
        latest_first = droppable[::-1]
        order_by_worth = np.argsort(worth[latest_first], kind="stable")
        weakest_first = latest_first[order_by_worth]

        excess = costs[is_kept].sum() - self._room
        is_last_round = excess <= _LAST_ROUND_SHARE * self._room
        ids_to_free = excess if is_last_round else excess * _DROPPED_SHARE
        # Drop tokens up to and including the first at which enough ids are free.
        freed_so_far = np.cumsum(costs[weakest_first])
        drop_count = np.searchsorted(freed_so_far, ids_to_free) + 1
        return weakest_first[:drop_count]

    def _may_add(self, token: str, *, count: int, document_count: int) -> bool:
        if count < self._min_count:
            return False
        if document_count < token_rules.LEAST_DOCUMENTS and token_rules.words_in(token) > 1:
            return False
        return self._rules.cost_of(token.encode()) != NOT_ALLOWED

    def _frequent_pairs(self, limit: int) -> pl.DataFrame:
        """The commonest neighbours in the shortest paths, as rows of (left id, right id, count, document count)."""
        paths = self._lattice.paths()
        pairs, pieces = _adjacent_pairs(paths)

        # Grouping every pair would be slow, so only those that occur in the most places are grouped.
        is_shortlisted = _is_among_commonest(pairs, limit=_SHORTLIST_FACTOR * limit)
        pairs = pairs[is_shortlisted]
        pieces = pieces[is_shortlisted]

        occurrences = pl.DataFrame({"pair": pairs, "count": paths.weights[pieces], "document": self._documents[pieces]})
        totals = occurrences.group_by("pair").agg(
            count=pl.col("count").sum(),
            document_count=pl.col("document").n_unique(),
        )
        # Ties go to the lowest ids, so that the result is always the same.
        commonest_first = totals.sort("count", "pair", descending=[True, False])
        return commonest_first.head(limit).select(
            left=pl.col("pair") // _ID_RANGE,
            right=pl.col("pair") % _ID_RANGE,
            count="count",
            document_count="document_count",
        )

    def _costs(self, tokens: Sequence[str]) -> np.ndarray:
        """How many ids each token takes."""
        costs = np.ones(len(tokens), np.int64)
        for number, token in enumerate(tokens):
            # A character takes one. Even ። does, since ፡፡ and :: are among the fixed tokens and counted there.
            if len(token) > 1:
                costs[number] = len(self._rules.spellings(token.encode()))
        return costs


def _is_among_commonest(pairs: np.ndarray, *, limit: int) -> np.ndarray:
    """For each element of `pairs`, whether it is one of the `limit` pairs that the array repeats most."""
    distinct_pairs, repeat_counts = np.unique(pairs, return_counts=True)
    commonest_first = np.argsort(-repeat_counts, kind="stable")
    commonest = pl.Series(distinct_pairs[commonest_first[:limit]])
    is_common = pl.Series(pairs).is_in(commonest.implode())  # `is_in` takes its choices as one list.
    return is_common.to_numpy()


def _adjacent_pairs(paths: Sequences) -> tuple[np.ndarray, np.ndarray]:
    """Each occurrence of two tokens side by side, as one number, and the number of the piece that it is in."""
    piece_numbers = np.arange(len(paths.weights), dtype=np.int32)
    piece_of_token = np.repeat(piece_numbers, paths.lengths())
    left = paths.ids[:-1]
    right = paths.ids[1:]
    piece_of_left = piece_of_token[:-1]
    piece_of_right = piece_of_token[1:]
    is_pair = piece_of_left == piece_of_right
    is_pair &= (left != BARRIER) & (right != BARRIER)
    pairs = left.astype(np.int64) * _ID_RANGE + right
    return pairs[is_pair], piece_of_right[is_pair]
