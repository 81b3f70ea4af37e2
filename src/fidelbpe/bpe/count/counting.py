"""What a recipe needs counted in a corpus."""

from dataclasses import dataclass

import polars as pl

from fidelbpe.bpe.count import counts
from fidelbpe.bpe.count.tally import Tally
from fidelbpe.storage.checkpoints import Ref, Result
from fidelbpe.text.string_arrays import Texts


@dataclass(frozen=True)
class Counting:
    """Words are counted in all the text. Lines take far more memory, so they are sampled."""

    word_pattern: str | None = None  # Without it, no words are counted.
    phrase_pattern: str | None = None  # Without it, lines stay whole.
    takes_lines: bool = False
    lowercase: bool = False

    def prepared(self, texts: Texts) -> Texts:
        """The texts as the tokenizer's normalizer will leave them."""
        if self.lowercase:
            return pl.Series(texts).str.to_lowercase()
        return texts

    def words(self, chunks: Tally) -> pl.DataFrame:
        if self.word_pattern:
            return counts.split_chunks(chunks, self.word_pattern)
        return counts.SCHEMA.to_frame()

    def phrases(self, lines: pl.DataFrame) -> pl.DataFrame:
        if self.phrase_pattern:
            return counts.extract(lines, self.phrase_pattern)
        return lines


@dataclass(frozen=True)
class Counts(Result):
    """The stored tables of (`piece`, `count`) for one shard of text. A table that the recipe doesn't need is None."""

    words: Ref | None
    phrases: Ref | None
