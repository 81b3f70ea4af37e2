"""What passes between the corpus stages: tables of documents (`id`, `text`, `lang`) and rejects (`id`, `reason`).

An id is FILE:LINE:NUMBER, where FILE is the start of the file's digest. Names of files and sources
stay with the flow, so that moving or renaming a corpus recomputes nothing.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from fidelbpe.corpus.quotes import Quote
from fidelbpe.storage.checkpoints import Checkpoint, Ref, Result

DIGEST_LENGTH = 16
BAD_RECORD = "bad record: "  # The start of a reason for a drop.
# What a document costs besides its text, which is most of the cost of a word list.
_BYTES_PER_ROW = 64


@dataclass(frozen=True)
class Shard:
    """A table of documents, of about `shard_mb`."""

    file: Ref
    documents: int
    bytes: int


@dataclass(frozen=True)
class FileReport:
    """What was found in one input file."""

    digest: str
    documents: int
    bad: list[tuple[int, str]]  # The line and the reason of the first few bad records.
    bad_count: int
    layouts: list[str]  # How it was read, in words. A workbook or an archive may have several.
    fields: list[str]
    left_out: list[str]
    notes: list[str]
    warnings: list[str]
    files: int  # One, or the members of an archive.
    misreadings: list[str]
    kept_types: dict[str, str]  # Of each field of `input.keep` that it has.


@dataclass(frozen=True)
class Ingested(Result):
    """One input file, or several small ones, after ingest."""

    files: list[FileReport]
    shards: list[Shard]
    rejects: list[Ref]
    dropped: dict[str, int]


@dataclass(frozen=True)
class RuleEffect:
    """How many documents a cleaning rule changed, and an example."""

    documents: int
    before: str
    after: str


@dataclass(frozen=True)
class Cleaned(Result):
    """A shard after normalize."""

    shard: Shard
    rejects: Ref
    dropped: dict[str, int]
    drop_examples: dict[str, Quote]
    rules: dict[str, RuleEffect]
    scripts: dict[str, int]
    languages: dict[str, int]
    would_change: dict[str, int]  # For each crawl setting that is off, about how many documents it would change.


@dataclass(frozen=True)
class Split:
    """The documents of a batch that have one language label, split into training and held-out text."""

    lang: str | None
    training: Shard
    held_out: Shard


@dataclass(frozen=True)
class Deduplicated(Result):
    """A batch of shards after dedupe."""

    splits: list[Split]
    rejects: Ref
    dropped: dict[str, int]
    drop_examples: dict[str, Quote]
    quotes: dict[int, Quote]  # Those of its documents that were asked for, by their rows.
    # These two let a later gate tell what was trained on.
    seen_lines: Ref
    sketches: Ref

    def in_order(self) -> pl.DataFrame:
        """The documents as one table, in the order they were read, with a `split` column."""
        tables = []
        for split in self.splits:
            training = split.training.file.table()
            held_out = split.held_out.file.table()
            tables.append(training.with_columns(split=pl.lit("train")))
            tables.append(held_out.with_columns(split=pl.lit("heldout")))
        documents = pl.concat(tables)
        # `row` is the place that a document had in the batch before it was split.
        return documents.sort("row").drop("row")


def store(checkpoint: Checkpoint, name: str, documents: pl.DataFrame) -> Shard:
    file = checkpoint.put_table(name, documents)
    return Shard(file, documents=len(documents), bytes=_text_bytes(documents))


def read(refs: Iterable[Ref]) -> pl.DataFrame:
    return pl.concat(ref.table() for ref in refs)


def cut_into_shards(tables: Iterable[pl.DataFrame], shard_bytes: int) -> Iterator[pl.DataFrame]:
    """The same documents in tables of about `shard_bytes`. A document goes to the shard where its first byte falls."""
    pending: list[pl.DataFrame] = []  # The pieces of the shard that is being filled.
    pending_number = 0
    bytes_before_table = 0
    for table in tables:
        sizes = pl.col("text").str.len_bytes().cast(pl.Int64) + _BYTES_PER_ROW
        starts_in_table = sizes.cum_sum() - sizes  # Sizes of 70, 80, 90 start at 0, 70, 150.
        shard_numbers = (starts_in_table + bytes_before_table) // shard_bytes
        numbered = table.with_columns(shard=shard_numbers)
        bytes_before_table += _text_bytes(table) + _BYTES_PER_ROW * len(table)

        documents_by_shard = numbered.partition_by("shard", as_dict=True, include_key=False)
        for (number,), documents in documents_by_shard.items():
            if pending and number != pending_number:
                yield pl.concat(pending)
                pending = []
            pending.append(documents)
            pending_number = number
    if pending:
        yield pl.concat(pending)


def group_into_batches(shards: Sequence[Shard], batch_mb: float) -> list[list[int]]:
    """Group shards into *batches* of up to `batch_mb`, by their positions: [[0, 1, 2], [3]].

    Each batch is one task in the later stages, so a folder of small files makes few tasks.
    """
    batches: list[list[int]] = []
    batch_bytes = 0
    for number, shard in enumerate(shards):
        if not shard.documents:
            continue
        shard_bytes = shard.bytes + _BYTES_PER_ROW * shard.documents
        if not batches or batch_bytes + shard_bytes > batch_mb * 1e6:
            batches.append([])
            batch_bytes = 0
        batches[-1].append(number)
        batch_bytes += shard_bytes
    return batches


def count_reasons(rejects: pl.DataFrame) -> dict[str, int]:
    counts = rejects["reason"].drop_nulls().value_counts()
    return dict(sorted(counts.rows()))


def sum_effects(effects_of_tables: Iterable[dict[str, RuleEffect]]) -> dict[str, RuleEffect]:
    """What the cleaning rules changed in several tables, with the first example of each."""
    totals: dict[str, RuleEffect] = {}
    for effects in effects_of_tables:
        for rule, effect in effects.items():
            if rule in totals:
                documents = totals[rule].documents + effect.documents
                totals[rule] = replace(totals[rule], documents=documents)
            else:
                totals[rule] = effect
    return totals


def _text_bytes(documents: pl.DataFrame) -> int:
    sizes = documents["text"].str.len_bytes().cast(pl.Int64)
    return int(sizes.sum())
