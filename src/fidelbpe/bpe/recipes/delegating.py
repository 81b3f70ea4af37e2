"""What the recipes that another library trains have in common."""

import itertools
from collections.abc import Iterator

import polars as pl

from fidelbpe.bpe.count import counts
from fidelbpe.bpe.count.counts import Counting
from fidelbpe.config.training import Train
from fidelbpe.errors import InputError

# Up to 1,000 characters, ending at a space where there is one. SentencePiece skips lines over 4,192 bytes, and the
# stock trainer is quadratic in a word's length.
_SEGMENT = r"(?s).{1,1000}(?: |$)|.{1000}"


def counting(settings: Train) -> Counting:
    """These libraries do their own splitting, so they get whole lines."""
    return Counting(takes_lines=True, lowercase=settings.lowercase)


def refuse_require_and_forbid(settings: Train, recipe: str) -> None:
    entries_by_key = {"require": settings.require, "forbid": settings.forbid}
    for key, entries in entries_by_key.items():
        if entries:
            raise InputError(
                f"Recipe {recipe} is trained by another library, and can't honour train.{key}: {entries[0]!r}."
            )


def below_minimum(size: int, *, minimum: int) -> InputError:
    return InputError(f"vocab_size {size} is below the minimum of {minimum} that this corpus's characters need.")


def segments(lines: pl.DataFrame) -> Iterator[str]:
    """The lines, each as often as it was counted, in lengths that the libraries take."""
    table = counts.extract(lines, _SEGMENT)
    # Sorted, so that the library sees the same stream in whatever order the corpus was read.
    table = table.sort("piece")
    for segment, count in table.iter_rows():
        yield from itertools.repeat(segment.removesuffix(" "), count)
