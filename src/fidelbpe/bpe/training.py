"""What a recipe is given to learn from, and what it gives back."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa
from tokenizers import Tokenizer

from fidelbpe.bpe import special_tokens
from fidelbpe.bpe.count import counts, mixing
from fidelbpe.bpe.learn.journal import Journal
from fidelbpe.bpe.learn.sequences import Sequences
from fidelbpe.bpe.learn.vocabulary import Vocabulary, export
from fidelbpe.config.training import Train
from fidelbpe.tokenizer import backends
from fidelbpe.tokenizer.backends import Backend

# With unequal weights, this count stands for one occurrence, so that fractions survive in integers.
_WEIGHTED_UNIT = 64


@dataclass(frozen=True)
class SubsetCounts:
    """The tables of piece counts for one source. They can be read only once."""

    words: Iterable[pl.DataFrame]
    phrases: Iterable[pl.DataFrame]
    weight: float = 1.0  # What one occurrence counts for.
    rate: float = 1.0  # The share of the source's lines that `phrases` is made from.


@dataclass(frozen=True)
class Trained:
    backend: Backend
    notes: list[str]  # For the user.
    counts: list[int] | None = None  # Of each token, if the learner saw the text just as the tokenizer will.


@dataclass
class Training:
    """The making of one tokenizer. The pipeline and `fidelbpe.train` both hand one to a recipe.

    The recipe reads `words`, `phrases` or `lines`, learns through `merge` or the `journal`, and ends by calling
    `finished` or `finished_byte_level`.
    """

    sources: Sequence[SubsetCounts]
    size: int
    settings: Train
    special_tokens: Sequence[str] = ()
    seed: int = 0
    journal: Journal = field(default_factory=Journal)
    notes: list[str] = field(default_factory=list)
    by_association: bool = False  # Whether to prefer pairs whose halves predict each other.
    respells_full_stop: bool = True  # Whether `train.respell` covers ። too, and not only the separators.
    were_words_thinned: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        lowest_rate = min(source.rate for source in self.sources)
        if lowest_rate < 1:
            self.notes.append(
                f"Lines were sampled, down to {lowest_rate:.1%} of a source, by weight and to stay within "
                f"train.memory_gb = {self.settings.memory_gb:g}."
            )

    @property
    def room(self) -> int:
        """How many ids are left for ordinary tokens."""
        return self.size - len(self.special_tokens) - self.settings.reserved_tokens

    @property
    def unit(self) -> int:
        """The count that stands for one occurrence."""
        is_unweighted = all(source.weight == 1 and source.rate == 1 for source in self.sources)
        return 1 if is_unweighted else _WEIGHTED_UNIT

    @property
    def min_count(self) -> int:
        """The lowest weighted count that earns a merge."""
        return self.settings.min_frequency * self.unit

    def words(self, *, in_bytes: bool = False) -> pl.DataFrame:
        """The weighted counts of all sources' words, thinned if they don't fit the memory budget.

        `in_bytes` says that merging will start from bytes, which take more of the budget than characters do.
        """
        words = counts.total(self._weighted_words(), are_distinct=True)
        budget = mixing.max_symbols(self.settings.memory_gb)
        words, threshold = counts.thin(words, max_symbols=budget, in_bytes=in_bytes, seed=self.seed)
        if threshold > 1:
            self.were_words_thinned = True
            self.notes.append(
                f"To stay within train.memory_gb = {self.settings.memory_gb:g}, words seen under "
                f"{math.ceil(threshold / self.unit)} times were sampled."
            )
        return words

    def phrases(self) -> pl.DataFrame:
        """The weighted counts of the sampled lines' phrases, scaled up to stand for all the lines."""
        return counts.total_with_documents(self._weighted_phrases())

    def lines(self) -> pl.DataFrame:
        """The sampled lines, for a library that takes no weights."""
        return counts.total(self._unweighted_lines())

    def merge(
        self, name: str, vocabulary: Vocabulary, pieces: Sequences, *, size: int, symbols_per_token: float = 1
    ) -> np.ndarray:
        """One named pass of merges, until the vocabulary has `size` ids. Returns how often each token then occurs."""
        # Memory peaks in the merge loop, and Arrow would keep for itself what the counting has freed.
        pa.default_memory_pool().release_unused()
        return self.journal.run(
            name,
            vocabulary,
            pieces,
            size=size,
            min_count=self.min_count,
            by_association=self.by_association,
            symbols_per_token=symbols_per_token,
        )

    def occurrences(self, usage: Iterable[int]) -> list[int]:
        """Weighted counts as numbers of occurrences."""
        unit = self.unit
        return [round(int(count) / unit) for count in usage]

    def finished_byte_level(self, vocabulary: Vocabulary, *, pattern: str) -> Trained:
        """`pattern` is the rule that the tokenizer splits text by."""
        tokenizer = export(
            vocabulary, pattern=pattern, special_tokens=self.special_tokens, lowercase=self.settings.lowercase
        )
        special_tokens.add_template(tokenizer, self.special_tokens, self.settings.template)
        return self.finished(tokenizer)

    def finished(self, model: Tokenizer | bytes) -> Trained:
        """Add the reserved tokens, and a note if it is smaller than was asked. Bytes are SentencePiece's model."""
        reserved_count = 0
        if not isinstance(model, bytes):
            reserved_count = special_tokens.reserve(model, self.settings)
        backend = backends.of(model)

        padding = reserved_count - self.settings.reserved_tokens  # The tokens that train.pad_to added.
        unpadded_size = backend.size - padding
        if unpadded_size < self.size:
            note = f"The corpus is too small for {self.size:,} tokens, so the vocabulary has {unpadded_size:,}"
            if padding > 0:
                note += f", and {backend.size:,} with train.pad_to"
            self.notes.append(f"{note}.")
        return Trained(backend, self.notes)

    def _weighted_words(self) -> Iterator[pl.DataFrame]:
        for source in self.sources:
            for table in source.words:
                yield self._scaled(table, source.weight)

    def _weighted_phrases(self) -> Iterator[pl.DataFrame]:
        for source in self.sources:
            for table in source.phrases:
                yield self._scaled(table, source.weight / source.rate)

    def _unweighted_lines(self) -> Iterator[pl.DataFrame]:
        for source in self.sources:
            yield from source.phrases  # These are whole lines, since the recipe's Counting has no phrase pattern.

    def _scaled(self, table: pl.DataFrame, weight: float) -> pl.DataFrame:
        factor = round(weight * self.unit)
        return table.with_columns(pl.col("count") * factor)
