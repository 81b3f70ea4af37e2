"""Bounded samples of text to evaluate on: lines, each with its `group` and its `document`'s fingerprint."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from fidelbpe.corpus.audit import SourceRecord
from fidelbpe.corpus.dedupe import duplicates, signatures
from fidelbpe.corpus.find.sources import unique
from fidelbpe.corpus.portions import Portion
from fidelbpe.storage.checkpoints import Ref, Result
from fidelbpe.text import string_arrays

SCHEMA = pl.Schema({"document": pl.UInt64, "text": pl.String})
_LONGEST_LINE = 100_000


@dataclass(frozen=True)
class Group:
    """The text of one source, or of one evaluation file."""

    shards: list[Ref]
    is_file: bool


@dataclass(frozen=True)
class Layout:
    """The groups with their names, and the *views*: the sets of groups that get figures of their own."""

    groups: list[Group]
    names: list[str]
    views: dict[str, list[int]]


@dataclass(frozen=True)
class Sample(Result):
    lines: Ref
    file_documents: dict[int, int]  # How many documents each evaluation file has in all, by its group.


def layout(portions: Sequence[Portion], evaluation: Sequence[SourceRecord]) -> Layout:
    """The views are all held-out text together, each language that has several sources, and each group."""
    groups, names = [], []
    pools: defaultdict[str, list[int]] = defaultdict(list)
    for number, portion in enumerate(portions):
        shards = [part.held_out if portion.has_held_out else part.training for _, part in portion.parts]
        groups.append(Group([shard.file for shard in shards], is_file=False))
        names.append(f"{portion.name} {'held-out' if portion.has_held_out else 'training text'}")
        if portion.has_held_out:
            for pool in ("all held-out", *([f"held-out in {portion.lang}"] if portion.lang else [])):
                pools[pool].append(number)
    for record in evaluation:
        groups.append(Group([shard.file for done in record.ingested for shard in done.shards], is_file=True))
        names.append(record.found.name)
    names = unique(names)
    views = {name: numbers for name, numbers in pools.items() if len(numbers) > 1 and name not in names}
    return Layout(groups, names, views | {name: [number] for number, name in enumerate(names)})


def training_groups(portions: Sequence[Portion]) -> list[Group]:
    return [Group([part.training.file for portion in portions for _, part in portion.parts], is_file=False)]


def drawn(tables: Iterable[pl.DataFrame], max_bytes: float, seed: int) -> pl.DataFrame:
    """Whole documents in a seeded order, whatever the order of the tables."""
    kept = SCHEMA.to_frame()
    for table in tables:
        both = pl.concat([kept, _documents(table["text"])])
        order = duplicates.draws(both["document"].to_numpy(), seed + 1).argsort(kind="stable")
        kept = _first(both[order], max_bytes)
    return _first(_lines(kept), max_bytes)


def leading(batches: Iterable[string_arrays.Texts], max_bytes: float) -> tuple[pl.DataFrame, int]:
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
