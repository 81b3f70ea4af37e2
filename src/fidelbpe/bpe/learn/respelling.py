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
    rows = pieces.str.contains("|".join(replacements)).arg_true()
    unified = pieces.gather(rows).str.replace_many(replacements)
    return table.with_columns(pieces.clone().scatter(rows, unified))


def vary_separators(table: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Respell a seeded share of the pieces with spaces for ፡ and with ፡ for spaces. The total count stays."""
    for number, swap in enumerate(_SEPARATOR_SWAPS):
        table = _swapped(table, swap, seed + number)
    return table


def _swapped(table: pl.DataFrame, swap: _SeparatorSwap, seed: int) -> pl.DataFrame:
    """Move a share of each matching piece's count to a new row that has the other spelling."""
    pieces = table["piece"]
    counts = table["count"].to_numpy(writable=True)
    rows = np.flatnonzero(pieces.str.contains(swap.in_pieces_matching).to_numpy())

    # Rounding up or down at random keeps the share right even among pieces that occur once.
    draws = string_arrays.draws(pieces.gather(rows), seed)
    moved = (counts[rows] * swap.share + draws).astype(np.int64)
    rows = rows[moved > 0]
    moved = moved[moved > 0]

    counts[rows] -= moved
    respelled = pieces.gather(rows).str.replace_all(swap.pattern, swap.replacement)
    new_rows = table[rows].with_columns(piece=respelled, count=moved)
    return pl.concat([table.with_columns(count=counts), new_rows])
