"""Bounded samples of text to evaluate on: lines, each with its `group` and its `document`'s fingerprint."""

from collections.abc import Iterable

import polars as pl

from fidelbpe import strings
from fidelbpe.corpus import duplicates, signatures

SCHEMA = pl.Schema({"document": pl.UInt64, "text": pl.String})
_LONGEST_LINE = 100_000


def drawn(tables: Iterable[pl.DataFrame], max_bytes: float, seed: int) -> pl.DataFrame:
    """Whole documents in a seeded order, whatever the order of the tables."""
    kept = SCHEMA.to_frame()
    for table in tables:
        both = pl.concat([kept, _documents(table["text"])])
        order = duplicates.draws(both["document"].to_numpy(), seed + 1).argsort(kind="stable")
        kept = _first(both[order], max_bytes)
    return _first(_lines(kept), max_bytes)


def leading(batches: Iterable[strings.Texts], max_bytes: float) -> tuple[pl.DataFrame, int]:
    """The first lines, which keeps parallel files in step, and how many documents there are in all."""
    kept, total = SCHEMA.to_frame(), 0
    for batch in batches:
        total += len(batch)
        if kept["text"].str.len_bytes().sum() < max_bytes:
            kept = pl.concat([kept, _documents(pl.Series(batch))])
    return _first(_lines(kept), max_bytes), total


def grouped(groups: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(group.with_columns(group=pl.lit(number, pl.Int32)) for number, group in enumerate(groups))


def _documents(texts: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"document": signatures.fingerprints(texts), "text": texts}, SCHEMA)


def _lines(documents: pl.DataFrame) -> pl.DataFrame:
    lines = documents.with_columns(pl.col("text").str.split("\n")).explode("text").filter(pl.col("text") != "")
    starts = pl.int_ranges(0, pl.col("text").str.len_chars(), _LONGEST_LINE)
    cut = lines.with_columns(start=starts).explode("start")
    return cut.select("document", pl.col("text").str.slice(pl.col("start"), _LONGEST_LINE))


def _first(table: pl.DataFrame, max_bytes: float) -> pl.DataFrame:
    sizes = pl.col("text").str.len_bytes().cast(pl.Int64)
    return table.filter(sizes.cum_sum() - sizes < max_bytes)
