"""What the recipes that another library trains have in common."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fidelbpe.bpe.count import counts
from fidelbpe.bpe.count.counting import Counting
from fidelbpe.bpe.training import Trained
from fidelbpe.config.training import Train
from fidelbpe.errors import InputError

# SentencePiece skips lines over 4,192 bytes, and the stock trainer is quadratic in a word's length.
_SEGMENT = r"(?s).{1,1000}(?: |$)|.{1000}"
_COUNTED_BYTES = 4e6


def whole_lines(settings: Train) -> Counting:
    return Counting(takes_lines=True, lowercase=settings.lowercase)


def segments(lines: pl.DataFrame) -> Iterator[str]:
    """The lines, each as often as it was counted, in lengths that the libraries take."""
    for batch in counts.extract(lines, _SEGMENT).sort("piece").iter_slices():
        for segment, count in batch.iter_rows():
            yield from [segment.removesuffix(" ")] * count


def below_minimum(size: int, minimum: int | str) -> InputError:
    return InputError(f"vocab_size {size} is below the minimum of {minimum} that this corpus's characters need.")


def with_counts(trained: Trained, lines: pl.DataFrame) -> Trained:
    """These libraries don't say how often each token occurs, so some of the lines are encoded to see."""
    rate = min(_COUNTED_BYTES / max(int(lines["piece"].str.len_bytes().sum()), 1), 1)
    some, totals = counts.resample(lines, rate, 0), np.zeros(trained.backend.size)
    for ids, count in zip(trained.backend.encode(some["piece"].to_list(), False), some["count"], strict=True):
        np.add.at(totals, ids, count / rate)
    trained.backend.counts = totals.round().astype(int).tolist()
    return trained
