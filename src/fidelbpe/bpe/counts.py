"""Tables of piece counts: all that the learner needs to know of a corpus."""

from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow.compute as pc

from fidelbpe import strings
from fidelbpe.bpe import splitting
from fidelbpe.bpe.chunking import chunks

SCHEMA = pl.Schema({"piece": pl.String, "count": pl.Int64})


def count_chunks(texts: strings.Texts) -> pl.DataFrame:
    counted = pc.value_counts(chunks(texts)[0])
    return pl.DataFrame({"piece": counted.field("values"), "count": counted.field("counts")}, schema=SCHEMA)


def split_chunks(table: pl.DataFrame, pattern: str) -> pl.DataFrame:
    """Turn chunk counts into piece counts, so that the regex sees each distinct chunk once."""
    return total([extract(table, splitting.for_chunks(pattern))])


def extract(table: pl.DataFrame, pattern: str) -> pl.DataFrame:
    """One row for each match in each piece."""
    matches = table.lazy().with_columns(pl.col("piece").str.extract_all(pattern))
    return matches.explode("piece").drop_nulls("piece").collect(engine="streaming")


def sample_lines(texts: strings.Texts, rate: float, seed: int) -> pl.DataFrame:
    """About `rate` of the lines. A lower rate gives a subset, however the texts are batched."""
    lines = pc.split_pattern(strings.as_arrow(texts), "\n").flatten()
    if rate < 1:
        lines = lines.filter(strings.draws(lines, seed) < rate)
    return pl.DataFrame({"piece": lines}).with_columns(count=pl.lit(1, pl.Int64))


def total(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Add tables up, folding as they come so that memory follows the distinct pieces. Rows are unordered."""
    held = [SCHEMA.to_frame()]
    for table in tables:
        held.append(table)
        if sum(map(len, held)) > max(2 * len(held[0]), 2_000_000):
            held = [_sum(held)]
    return _sum(held) if len(held) > 1 else held[0]


def _sum(tables: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(tables, rechunk=False).group_by("piece").agg(pl.col("count").sum())


def thin(table: pl.DataFrame, max_symbols: int, in_bytes: bool, seed: int) -> tuple[pl.DataFrame, int]:
    """Fit the table into `max_symbols` by sampling its rarest pieces, keeping expected counts as they are.

    Returns it with the count below which pieces were sampled, which is 1 if none were.
    """
    pieces = table["piece"].str
    lengths = (pieces.len_bytes() if in_bytes else pieces.len_chars()).to_numpy().astype(np.int64) + 1
    if lengths.sum() <= max_symbols:
        return table, 1
    odds = table["count"].to_numpy() / (1 - strings.draws(table["piece"], seed))
    ranked = np.argsort(-odds)
    threshold = int(odds[ranked[np.searchsorted(np.cumsum(lengths[ranked]), max_symbols, "right")]]) + 1
    return table.filter(odds >= threshold).with_columns(pl.col("count").clip(threshold)), threshold
