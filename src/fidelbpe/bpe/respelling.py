"""Show the learner the spellings that raw text will have, though the corpus may lack them."""

import numpy as np
import polars as pl

from fidelbpe import geez, strings

# (share of the occurrences, separator, pattern, replacement). Text parted by ፡ is often retyped with spaces,
# sometimes by a plain find-and-replace. The reverse is rare, and a little of it teaches the common cases.
_SEPARATOR_SWAPS = (
    (0.05, "፡", rf" ፡ ({geez.LETTER})", "   $1"),
    (0.65, "፡", rf"(?: ፡ |፡)({geez.LETTER})", " $1"),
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
    for number, (share, separator, pattern, replacement) in enumerate(_SEPARATOR_SWAPS):
        counts = table["count"].to_numpy(writable=True)
        rows = np.flatnonzero(table["piece"].str.contains(separator, literal=True).to_numpy())
        moved = (counts[rows] * share + strings.draws(table["piece"].gather(rows), seed + number)).astype(np.int64)
        rows, moved = rows[moved > 0], moved[moved > 0]
        counts[rows] -= moved
        respelled = table["piece"].gather(rows).str.replace_all(pattern, replacement)
        table = pl.concat([table.with_columns(count=counts), pl.DataFrame({"piece": respelled, "count": moved})])
    return table
