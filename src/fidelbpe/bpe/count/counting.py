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

    word_pattern: str | None = None
    phrase_pattern: str | None = None  # Without it, lines stay whole.
    takes_lines: bool = False
    lowercase: bool = False

    def prepared(self, texts: Texts) -> Texts:
        return pl.Series(texts).str.to_lowercase() if self.lowercase else texts

    def words(self, chunks: Tally) -> pl.DataFrame:
        return counts.split_chunks(chunks, self.word_pattern) if self.word_pattern else counts.SCHEMA.to_frame()

    def phrases(self, lines: pl.DataFrame) -> pl.DataFrame:
        return counts.extract(lines, self.phrase_pattern) if self.phrase_pattern else lines


@dataclass(frozen=True)
class Counts(Result):
    """The tables of (`piece`, `count`) for one pack of text."""

    words: Ref | None
    phrases: Ref | None
