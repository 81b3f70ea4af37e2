"""Choosing the tokens with which a corpus has the shortest paths."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fidelbpe.bpe.learn import token_rules
from fidelbpe.bpe.learn.lattice import Lattice
from fidelbpe.bpe.learn.vocabulary import CharacterVocabulary
from fidelbpe.errors import InputError

# Two tokens can stand in for each other, and each then looks free to drop. So a round drops only part of the excess.
_DROPPED_SHARE, _LAST_ROUND_SHARE = 0.35, 0.015
_JOINS_SHARE = 0.15


class Pruner:
    def __init__(
        self, pieces: pl.DataFrame, rules: CharacterVocabulary, fixed: Sequence[str], room: int, min_count: int
    ) -> None:
        """`fixed` tokens always stay. `rules` says which tokens are allowed, and how many ids each takes."""
        self._lattice, self._documents = (
            Lattice(pieces["piece"], pieces["count"].to_numpy()),
            pieces["document"].to_numpy(),
        )
        self._rules, self._fixed, self._room, self._min_count = rules, fixed, room, max(min_count, 1)
        if self._costs(fixed).sum() > room:
            raise InputError("vocab_size leaves no room for the characters and train.require.")

    def pruned(self, candidates: Sequence[str]) -> list[str]:
        """Drop, in rounds, the tokens whose loss adds the fewest tokens to the corpus for the ids that it frees."""
        characters = {token for token in self._fixed if len(token) == 1}
        tokens = list(dict.fromkeys([*self._fixed, *(token for token in candidates if characters.issuperset(token))]))
        costs, is_kept = self._costs(tokens), np.ones(len(tokens), bool)
        self._lattice.match(tokens)
        while (excess := costs[is_kept].sum() - self._room) > 0:
            worth = self._lattice.losses(is_kept) / costs
            droppable = np.flatnonzero(is_kept)[len(self._fixed) :][::-1]
            weakest = droppable[np.argsort(worth[droppable], kind="stable")]
            is_last = excess <= _LAST_ROUND_SHARE * self._room
            dropped = weakest[
                : np.searchsorted(np.cumsum(costs[weakest]), excess if is_last else excess * _DROPPED_SHARE) + 1
            ]
            is_kept[dropped] = False
            # The last to go may have freed an id or two too many.
            spare = max(self._room - costs[is_kept].sum(), 0)
            is_kept[dropped[costs[dropped] == 1][::-1][:spare]] = True
        return [token for token, kept in zip(tokens, is_kept, strict=True) if kept]

    def swapped(self, tokens: list[str]) -> list[str]:
        """Add the most frequent joins of two neighbours, and prune again."""
        self._lattice.match(tokens)
        wanted, joins = int(_JOINS_SHARE * self._room) + 1, []
        for left, right, count, documents in self._frequent_pairs(4 * wanted).iter_rows():
            token = tokens[left] + tokens[right]
            is_supported = documents >= token_rules.LEAST_DOCUMENTS or token_rules.words_in(token) < 2
            if count >= self._min_count and is_supported and self._rules.cost_of(token.encode()):
                joins.append(token)
        return self.pruned([*tokens, *joins[:wanted]])

    def usage(self, tokens: list[str]) -> np.ndarray:
        self._lattice.match(tokens)
        return self._lattice.paths().usage(len(tokens))

    def _frequent_pairs(self, most: int) -> pl.DataFrame:
        path = self._lattice.paths()
        piece = np.repeat(np.arange(len(path.weights), dtype=np.int32), np.diff(path.offsets))
        is_pair = (piece[1:] == piece[:-1]) & (path.ids[1:] >= 0) & (path.ids[:-1] >= 0)
        pairs, piece = (path.ids[:-1].astype(np.int64) << 32 | path.ids[1:])[is_pair], piece[1:][is_pair]
        # Only the pairs with the most places are worth grouping.
        distinct, places = np.unique(pairs, return_counts=True)
        likely = pl.Series(distinct[np.argsort(-places, kind="stable")[: 4 * most]]).implode()
        is_likely = pl.Series(pairs).is_in(likely).to_numpy()
        table = pl.DataFrame(
            {
                "pair": pairs[is_likely],
                "count": path.weights[piece[is_likely]],
                "document": self._documents[piece[is_likely]],
            }
        )
        found = table.group_by("pair").agg(pl.col("count").sum(), pl.col("document").n_unique())
        best = found.sort("count", "pair", descending=[True, False]).head(most)
        return best.select(
            left=pl.col("pair") // 2**32, right=pl.col("pair") % 2**32, count="count", documents="document"
        )

    def _costs(self, tokens: Sequence[str]) -> np.ndarray:
        # The respellings of ። itself are among the fixed tokens.
        return np.array([len(self._rules.spellings(token.encode())) if len(token) > 1 else 1 for token in tokens])
