"""What the recipes that another library trains have in common."""

from collections.abc import Iterator

import polars as pl

from fidelbpe.bpe import counts
from fidelbpe.bpe.counting import Counting
from fidelbpe.config.training import Train
from fidelbpe.errors import InputError

# SentencePiece skips lines over 4,192 bytes, and the stock trainer is quadratic in a word's length.
_SEGMENT = r"(?s).{1,1000}(?: |$)|.{1000}"


def whole_lines(settings: Train) -> Counting:
    return Counting(takes_lines=True, lowercase=settings.lowercase)


def segments(lines: pl.DataFrame) -> Iterator[str]:
    """The lines, each as often as it was counted, in lengths that the libraries take."""
    for batch in counts.extract(lines, _SEGMENT).sort("piece").iter_slices():
        for segment, count in batch.iter_rows():
            yield from [segment.removesuffix(" ")] * count


def below_minimum(size: int, minimum: int | str) -> InputError:
    return InputError(f"vocab_size {size} is below the minimum of {minimum} that this corpus's characters need.")
