"""Show the learner the spellings that raw text will have, though the corpus may lack them."""

import numpy as np
import polars as pl

from fidelbpe.text import geez, string_arrays

# A word after ፡, or a line with ፡ around two words in a row. Elsewhere, as in Tigrinya, ፡ is a comma.
_PARTED_BY_WORDSPACE = rf"^፡{geez.LETTER}|(?:፡ ?{geez.LETTER}+ ?){{2}}፡"
# (share of the occurrences, in pieces that match this, pattern, replacement). Text parted by ፡ is often retyped
# with spaces, sometimes by a plain find-and-replace. The reverse is rare, and a little teaches the common cases.
_SEPARATOR_SWAPS = (
    (0.02, _PARTED_BY_WORDSPACE, "፡", " "),
    (0.7, _PARTED_BY_WORDSPACE, rf" ?፡ ?({geez.LETTER})", " $1"),
    (0.01, " ", rf"(^|[^፡ ]) ({geez.LETTER})", "$1፡$2"),
)


def unify_full_stops(table: pl.DataFrame) -> pl.DataFrame:
    spellings = dict.fromkeys(geez.FULL_STOP_RESPELLINGS, geez.FULL_STOP)
    rows = table["piece"].str.contains("|".join(spellings)).arg_true()
    return table.with_columns(
        table["piece"].clone().scatter(rows, table["piece"].gather(rows).str.replace_many(spellings))
    )


def vary_separators(table: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Respell a seeded share of the pieces with spaces for ፡ and with ፡ for spaces. The total count stays."""
    for number, (share, trigger, pattern, replacement) in enumerate(_SEPARATOR_SWAPS):
        counts = table["count"].to_numpy(writable=True)
        rows = np.flatnonzero(table["piece"].str.contains(trigger).to_numpy())
        moved = (counts[rows] * share + string_arrays.draws(table["piece"].gather(rows), seed + number)).astype(
            np.int64
        )
        rows, moved = rows[moved > 0], moved[moved > 0]
        counts[rows] -= moved
        respelled = table["piece"].gather(rows).str.replace_all(pattern, replacement)
        table = pl.concat([table.with_columns(count=counts), table[rows].with_columns(piece=respelled, count=moved)])
    return table
