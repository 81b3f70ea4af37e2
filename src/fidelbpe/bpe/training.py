"""What a recipe is given to learn from, and what it gives back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from tokenizers import Tokenizer

from fidelbpe.bpe import special_tokens
from fidelbpe.bpe.count import counts, mixing
from fidelbpe.bpe.learn import vocabulary
from fidelbpe.bpe.learn.journal import Journal
from fidelbpe.bpe.learn.vocabulary import Vocabulary
from fidelbpe.config.training import Train
from fidelbpe.tokenizer import backends
from fidelbpe.tokenizer.backends import Backend

RARE_BELOW = 10
# With unequal weights, this count stands for one occurrence, so that fractions survive in integers.
_WEIGHTED_UNIT = 64


@dataclass(frozen=True)
class Counted:
    """The tables of one source, which are read once, and the share of its lines that `phrases` holds."""

    words: Iterable[pl.DataFrame]
    phrases: Iterable[pl.DataFrame]
    weight: float = 1.0
    rate: float = 1.0


@dataclass(frozen=True)
class Trained:
    backend: Backend
    notes: list[str]

    @property
    def rare_tokens(self) -> int | None:
        """How many tokens a model would hardly meet. Special ones are not in the text to begin with."""
        if self.backend.counts is None:
            return None
        special = set(self.backend.specials.values())
        return sum(
            count is not None and count < RARE_BELOW for n, count in enumerate(self.backend.counts) if n not in special
        )


@dataclass
class Training:
    """The making of one tokenizer. The pipeline and `fidelbpe.train` both hand one to a recipe."""

    sources: Sequence[Counted]
    size: int
    settings: Train
    special_tokens: Sequence[str] = ()
    seed: int = 0
    journal: Journal = field(default_factory=Journal)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if (rate := min(source.rate for source in self.sources)) < 1:
            self.notes.append(
                f"Lines were sampled, down to {rate:.1%} of a source, by weight and to stay within "
                f"train.memory_gb = {self.settings.memory_gb:g}."
            )

    @property
    def room(self) -> int:
        return self.size - len(self.special_tokens) - self.settings.reserved_tokens

    @property
    def unit(self) -> int:
        """The count that stands for one occurrence."""
        return 1 if all(source.weight == source.rate == 1 for source in self.sources) else _WEIGHTED_UNIT

    @property
    def min_count(self) -> int:
        return self.settings.min_frequency * self.unit

    def words(self, in_bytes: bool = False) -> pl.DataFrame:
        """The weighted counts of all sources' words, thinned if they don't fit the memory budget."""
        tables = (self._scaled(table, source.weight) for source in self.sources for table in source.words)
        budget = mixing.max_symbols(self.settings.memory_gb)
        words, threshold = counts.thin(counts.total(tables, are_distinct=True), budget, in_bytes, self.seed)
        if threshold > 1:
            self.notes.append(
                f"To stay within train.memory_gb = {self.settings.memory_gb:g}, words seen under "
                f"{-(-threshold // self.unit)} times were sampled."
            )
        return words

    def phrases(self) -> pl.DataFrame:
        """The weighted counts of the sampled lines' phrases, scaled up to stand for all the lines."""
        return counts.total_with_documents(
            self._scaled(table, source.weight / source.rate) for source in self.sources for table in source.phrases
        )

    def lines(self) -> pl.DataFrame:
        """The sampled lines, for a library that takes no weights."""
        return counts.total(table for source in self.sources for table in source.phrases)

    def byte_level(self, learned: Vocabulary, usage: np.ndarray, pattern: str) -> Trained:
        """Finish a byte-level vocabulary, given how often each token occurs and the rule that splits text."""
        tokenizer = vocabulary.export(learned, pattern, self.special_tokens, self.settings.lowercase)
        special_tokens.add_template(tokenizer, self.special_tokens, self.settings.template)
        return self.finished(tokenizer, [*[0] * len(self.special_tokens), *self.occurrences(learned.exported(usage))])

    def occurrences(self, usage: Iterable[int]) -> list[int]:
        return [round(int(count) / self.unit) for count in usage]

    def finished(self, model: Tokenizer | bytes, token_counts: Sequence[int | None] | None = None) -> Trained:
        """`bytes` are a SentencePiece model. `token_counts` has each id's count in the training text, where known."""
        reserved = 0 if isinstance(model, bytes) else special_tokens.reserve(model, self.settings)
        backend = backends.of(model)
        backend.counts = token_counts and [*token_counts, *[0] * reserved]
        if (reached := backend.size - reserved + self.settings.reserved_tokens) < self.size:
            padded = f", and {backend.size:,} with train.pad_to" if reached < backend.size else ""
            self.notes.append(
                f"The corpus is too small for {self.size:,} tokens, so the vocabulary has {reached:,}{padded}."
            )
        return Trained(backend, self.notes)

    def _scaled(self, table: pl.DataFrame, weight: float) -> pl.DataFrame:
        return table.with_columns(pl.col("count") * round(weight * self.unit))
