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
        tokens = list(dict.fromkeys([*self._fixed, *spellable]))
        self._lattice.match(tokens)

        costs = self._costs(tokens)
        is_kept = np.ones(len(tokens), bool)
        while costs[is_kept].sum() > self._room:
            dropped = self._weakest(is_kept, costs)
            is_kept[dropped] = False
            # The last to go may have freed an id or two too many, which the best of the cheap ones take back.
            spare_ids = self._room - costs[is_kept].sum()
            if spare_ids > 0:
                cheap = dropped[costs[dropped] == 1]
                is_kept[cheap[-spare_ids:]] = True
        return [token for token, stays in zip(tokens, is_kept, strict=True) if stays]

    def swapped(self, tokens: list[str]) -> list[str]:
        """Add the most frequent joins of two neighbours, and prune again."""
        self._lattice.match(tokens)
        wanted = int(_JOINS_SHARE * self._room) + 1
        shortlist = self._frequent_pairs(_SHORTLIST_FACTOR * wanted)
        joins = []
        for left, right, count, documents in shortlist.iter_rows():
            token = tokens[left] + tokens[right]
            if self._may_add(token, count=count, documents=documents):
                joins.append(token)
        return self.pruned(tokens + joins[:wanted])

    def usage(self, tokens: list[str]) -> np.ndarray:
        """How often each token occurs in the shortest paths."""
        self._lattice.match(tokens)
        return self._lattice.paths().usage(len(tokens))

    def _weakest(self, is_kept: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """The tokens to drop in this round, the weakest first."""
        worth = self._lattice.losses(is_kept) / costs
        droppable = np.flatnonzero(is_kept)[len(self._fixed) :]
        # Among tokens of equal worth, the one that was learned last goes first.
        latest_first = droppable[::-1]
        weakest_first = latest_first[np.argsort(worth[latest_first], kind="stable")]

        excess = costs[is_kept].sum() - self._room
        is_last_round = excess <= _LAST_ROUND_SHARE * self._room
        ids_to_free = excess if is_last_round else excess * _DROPPED_SHARE
        ids_freed = np.cumsum(costs[weakest_first])
        drop_count = np.searchsorted(ids_freed, ids_to_free) + 1
        return weakest_first[:drop_count]

    def _may_add(self, token: str, *, count: int, documents: int) -> bool:
        if count < self._min_count:
            return False
        if documents < token_rules.LEAST_DOCUMENTS and token_rules.words_in(token) > 1:
            return False
        return self._rules.cost_of(token.encode()) != NOT_ALLOWED

    def _frequent_pairs(self, limit: int) -> pl.DataFrame:
        """The commonest neighbours in the shortest paths, as rows of (left, right, count, documents)."""
        paths = self._lattice.paths()
        pairs, pieces = _adjacent_pairs(paths)

        # Grouping every pair would be slow, so only those that occur in the most places are grouped.
        distinct, places = np.unique(pairs, return_counts=True)
        most_places_first = np.argsort(-places, kind="stable")
        shortlist = distinct[most_places_first[: _SHORTLIST_FACTOR * limit]]
        is_shortlisted = pl.Series(pairs).is_in(pl.Series(shortlist).implode()).to_numpy()
        pairs = pairs[is_shortlisted]
        pieces = pieces[is_shortlisted]

        occurrences = pl.DataFrame({"pair": pairs, "count": paths.weights[pieces], "document": self._documents[pieces]})
        totals = occurrences.group_by("pair").agg(pl.col("count").sum(), documents=pl.col("document").n_unique())
        commonest = totals.sort("count", "pair", descending=[True, False]).head(limit)
        return commonest.select(
            left=pl.col("pair") // _ID_RANGE,
            right=pl.col("pair") % _ID_RANGE,
            count="count",
            documents="documents",
        )

    def _costs(self, tokens: Sequence[str]) -> np.ndarray:
        """How many ids each token takes."""
        costs = np.ones(len(tokens), np.int64)
        for number, token in enumerate(tokens):
            # A character takes one. Even ። does, since ፡፡ and :: are among the fixed tokens and counted there.
            if len(token) > 1:
                costs[number] = len(self._rules.spellings(token.encode()))
        return costs


def _adjacent_pairs(paths: Sequences) -> tuple[np.ndarray, np.ndarray]:
    """Each occurrence of two tokens side by side, and the piece that it is in."""
    piece_numbers = np.arange(len(paths.weights), dtype=np.int32)
    piece_of_token = np.repeat(piece_numbers, paths.lengths())
    left = paths.ids[:-1]
    right = paths.ids[1:]
    is_pair = piece_of_token[:-1] == piece_of_token[1:]
    is_pair &= (left != BARRIER) & (right != BARRIER)
    pairs = left.astype(np.int64) * _ID_RANGE + right
    return pairs[is_pair], piece_of_token[1:][is_pair]
