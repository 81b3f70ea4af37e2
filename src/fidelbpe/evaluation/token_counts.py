"""How often each token occurs in the training text, found by encoding that text.

As a rule the learner's own counts won't do: it sees the sources weighted, and the text respelled and without contacts.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import polars as pl

from fidelbpe.bpe import encoder
from fidelbpe.corpus.shards import Shard
from fidelbpe.storage.checkpoints import Ref, Result
from fidelbpe.text import string_arrays
from fidelbpe.tokenizer.backends import Backend

# A model can hardly learn a token that occurs fewer times than this.
RARE_BELOW = 10
# A larger corpus is sampled. Our own encoder is several times as quick as the stock ones.
_MOST_BYTES_FOR_OUR_ENCODER = 256_000_000
_MOST_BYTES_FOR_OTHERS = 32_000_000
_MOST_SHARDS_AT_ONCE = 4
_RECIPES_OF_OUR_ENCODER = ("balanced", "phrase", "word", "gpt2")


@dataclass(frozen=True)
class CountedText:
    """A seeded share of the training text's documents."""

    shards: list[Shard]
    share: float
    seed: int

    def texts_of(self, shard: Shard) -> pl.Series:
        texts = shard.file.table("text")["text"]
        if self.share == 1:
            return texts
        return texts.filter(string_arrays.draws(texts, self.seed) < self.share)

    def notes(self) -> list[str]:
        if self.share == 1:
            return []
        return [f"Tokens are counted, and called rare, in a seeded sample of {self.share:.1%} of the training text."]


@dataclass(frozen=True)
class StoredCounts(Result):
    file: Ref
    rare_tokens: int | None


def text_to_count(shards: list[Shard], *, recipes: Iterable[str | None], seed: int) -> CountedText:
    """The same for all of a run's tokenizers, so that they can be compared. An extension's recipe is None."""
    are_all_quick = all(recipe in _RECIPES_OF_OUR_ENCODER for recipe in recipes)
    most_bytes = _MOST_BYTES_FOR_OUR_ENCODER if are_all_quick else _MOST_BYTES_FOR_OTHERS
    all_bytes = sum(shard.bytes for shard in shards)
    return CountedText(shards, share=min(most_bytes / max(all_bytes, 1), 1), seed=seed)


def of(backend: Backend, text: CountedText, *, first_new_id: int) -> list[int | None] | None:
    """The tokens before `first_new_id` are a base's. They were learned from other text, and get no count."""
    if first_new_id >= backend.size:
        return None
    count_in = encoder.token_counter(backend)
    counts = np.zeros(backend.size, np.int64)
    with ThreadPoolExecutor(min(pl.thread_pool_size(), _MOST_SHARDS_AT_ONCE)) as pool:
        for shard_counts in pool.map(lambda shard: count_in(text.texts_of(shard)), text.shards):
            counts += shard_counts
    return [None] * first_new_id + counts[first_new_id:].tolist()


def rare_ids(backend: Backend) -> list[int]:
    """The tokens that a model would hardly meet. Special ones are not in the text to begin with."""
    rare = []
    for token_id, count in enumerate(backend.counts or ()):
        if count is not None and count < RARE_BELOW and token_id not in backend.special_ids:
            rare.append(token_id)
    return rare
