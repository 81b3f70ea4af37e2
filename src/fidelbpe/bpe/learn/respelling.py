"""Show the learner the spellings that raw text will have, though the corpus may lack them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fidelbpe.text import geez, string_arrays

# A word after ፡, or a line with ፡ around two words in a row. Elsewhere, as in Tigrinya, ፡ is a comma.
_PARTED_BY_WORDSPACE = rf"^፡{geez.LETTER}|(?:፡ ?{geez.LETTER}+ ?){{2}}፡"


@dataclass(frozen=True, kw_only=True)
class _SeparatorSwap:
    share: float  # Of a piece's occurrences.
    in_pieces_matching: str
    pattern: str
    replacement: str


_SEPARATOR_SWAPS = (
    # Text parted by ፡ is often retyped with spaces: sometimes by a plain find-and-replace,
    _SeparatorSwap(share=0.02, in_pieces_matching=_PARTED_BY_WORDSPACE, pattern="፡", replacement=" "),
    # and more often with one space between words.
    _SeparatorSwap(
        share=0.7, in_pieces_matching=_PARTED_BY_WORDSPACE, pattern=rf" ?፡ ?({geez.LETTER})", replacement=" $1"
    ),
    # Spaces are seldom retyped as ፡, and a small share is enough to teach the common words.
    _SeparatorSwap(share=0.01, in_pieces_matching=" ", pattern=rf"(^|[^፡ ]) ({geez.LETTER})", replacement="$1፡$2"),
)


def unify_full_stops(table: pl.DataFrame) -> pl.DataFrame:
    """Write ፡፡ and :: as ።. The vocabulary exports each token with ። in those spellings too."""
    replacements = dict.fromkeys(geez.FULL_STOP_RESPELLINGS, geez.FULL_STOP)
    pieces = table["piece"]
    # Only the rows that change are rewritten, which spares a copy of all the text.
    any_respelling = "|".join(geez.FULL_STOP_RESPELLINGS)
    rows = pieces.str.contains(any_respelling).arg_true()
    rewritten = pieces.gather(rows).str.replace_many(replacements)
    unified = pieces.clone()  # `scatter` writes in place, and the caller's table must stay as it is.
    unified.scatter(rows, rewritten)
    return table.with_columns(piece=unified)


def vary_separators(table: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Respell a seeded share of the pieces with spaces for ፡ and with ፡ for spaces. The total count stays."""
    for number, swap in enumerate(_SEPARATOR_SWAPS):
        table = _swapped(table, swap, seed + number)  # A seed for each swap, so that their draws are independent.
    return table


def _swapped(table: pl.DataFrame, swap: _SeparatorSwap, seed: int) -> pl.DataFrame:
    """Move a share of each matching piece's count to a new row that has the other spelling."""
    pieces = table["piece"]
    counts = table["count"].to_numpy(writable=True)
    is_matching = pieces.str.contains(swap.in_pieces_matching)
    rows = np.flatnonzero(is_matching.to_numpy())

    # Adding a draw from [0, 1) rounds up or down at random, which keeps the share right among pieces that occur once.
    draws = string_arrays.draws(pieces.gather(rows), seed)
    moved_counts = (counts[rows] * swap.share + draws).astype(np.int64)
    moves_any = moved_counts > 0
    rows = rows[moves_any]
    moved_counts = moved_counts[moves_any]

    counts[rows] -= moved_counts
    respelled = pieces.gather(rows).str.replace_all(swap.pattern, swap.replacement)
    new_rows = table[rows].with_columns(piece=respelled, count=moved_counts)
    old_rows = table.with_columns(count=counts)
    return pl.concat([old_rows, new_rows])
