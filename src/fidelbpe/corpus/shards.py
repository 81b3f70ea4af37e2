"""What passes between the corpus stages: tables of documents (`id`, `text`, `lang`) and rejects (`id`, `reason`).

An id is FILE:LINE:NUMBER, where FILE is the start of the file's digest. Names of files and sources
stay with the flow, so that moving or renaming a corpus recomputes nothing.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from fidelbpe.corpus.read.records import Account
from fidelbpe.storage.checkpoints import Checkpoint, Ref, Result
from fidelbpe.storage.versioned import Json
from fidelbpe.text import contacts

DIGEST_LENGTH = 16
# What a document costs besides its text, which is most of the cost of a word list.
_BYTES_PER_ROW = 64
_EXAMPLE_CHARACTERS = 60
_REJECTS_PER_PART = 500_000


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
    bad: list[tuple[int, str]]  # The first few bad records, by line.
    bad_count: int
    fields: list[str]
    left_out: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Ingested(Result):
    files: list[FileReport]
    shards: list[Shard]
    rejects: list[Ref]
    dropped: dict[str, int]


@dataclass(frozen=True)
class Cleaned(Result):
    shard: Shard
    rejects: Ref
    dropped: dict[str, int]
    drop_examples: dict[str, str]
    rules: dict[str, Json]
    scripts: dict[str, int]
    languages: dict[str, int]


@dataclass(frozen=True)
class Part:
    """The documents of a pack that have one label."""

    lang: str | None
    training: Shard
    held_out: Shard


@dataclass(frozen=True)
class Split(Result):
    """A pack of shards after dedupe."""

    parts: list[Part]
    rejects: Ref
    dropped: dict[str, int]
    drop_examples: dict[str, str]
    seen_lines: Ref  # This and the next let a later gate tell what was trained on.
    sketches: Ref


def stored(checkpoint: Checkpoint, name: str, documents: pl.DataFrame) -> Shard:
    return Shard(checkpoint.put_table(name, documents), len(documents), text_bytes(documents))


def identified(batch: pl.DataFrame, digest: str, before: int) -> pl.DataFrame:
    number = pl.int_range(pl.len()) + before + 1
    return batch.select(id=pl.format(digest[:DIGEST_LENGTH] + ":{}:{}", "line", number), text="text", lang="lang")


def unread(digests: Sequence[str], accounts: Sequence[Account]) -> Iterator[pl.DataFrame]:
    """The records of some files that gave no document, in parts, since a file can have millions of blank lines."""
    tables = [pl.DataFrame(schema={"id": pl.String, "reason": pl.String})]
    for digest, account in zip(digests, accounts, strict=True):
        identity = pl.format(digest[:DIGEST_LENGTH] + ":{}", "line")
        for part in account.empty.to_frame().iter_slices(_REJECTS_PER_PART):
            tables.append(part.select(id=identity, reason=pl.lit("empty")))
            if len(part) == _REJECTS_PER_PART:
                yield tables.pop()
        if account.bad:
            bad = pl.DataFrame(account.bad, {"line": pl.Int64, "reason": pl.String}, orient="row")
            tables.append(bad.select(id=identity, reason="bad record: " + pl.col("reason")))
    yield pl.concat(tables)


def regrouped(batches: Iterable[pl.DataFrame], shard_bytes: int) -> Iterator[pl.DataFrame]:
    """A document goes to the shard in which its first byte falls."""
    held: list[pl.DataFrame] = []
    current, offset = 0, 0
    for batch in batches:
        sizes = pl.col("text").str.len_bytes().cast(pl.Int64) + _BYTES_PER_ROW
        placed = batch.with_columns(shard=(sizes.cum_sum() - sizes + offset) // shard_bytes)
        offset += text_bytes(batch) + _BYTES_PER_ROW * len(batch)
        for (number,), part in placed.partition_by("shard", as_dict=True, include_key=False).items():
            if held and number != current:
                yield pl.concat(held)
                held = []
            held.append(part)
            current = number
    if held:
        yield pl.concat(held)


def packs(small: Sequence[Shard], pack_mb: float) -> list[list[int]]:
    """The numbers of the shards that travel together, so that a folder of small files makes few tasks from here on."""
    result: list[list[int]] = []
    size = 0
    for number, shard in enumerate(small):
        if not shard.documents:
            continue
        weight = shard.bytes + _BYTES_PER_ROW * shard.documents
        if not result or size + weight > pack_mb * 1e6:
            result.append([])
            size = 0
        result[-1].append(number)
        size += weight
    return result


def count_reasons(rejects: pl.DataFrame) -> dict[str, int]:
    return dict(sorted(rejects["reason"].value_counts().rows()))


def examples_of_drops(judged: pl.DataFrame) -> dict[str, str]:
    """The start of the first document for each `reason`. A release quotes them, so contacts are masked."""
    first = judged.drop_nulls("reason").unique("reason", keep="first", maintain_order=True)
    starts = contacts.masked(first["text"].str.head(4 * _EXAMPLE_CHARACTERS)).str.head(_EXAMPLE_CHARACTERS)
    return dict(zip(first["reason"], starts, strict=True))


def rules_together(changes: Iterable[dict[str, Json]]) -> dict[str, Json]:
    """What the cleaning rules changed in several tables, with the first example of each."""
    rules: dict[str, Json] = {}
    for changed in changes:
        for rule, found in changed.items():
            rules.setdefault(rule, found | {"documents": 0})["documents"] += found["documents"]
    return rules


def text_bytes(documents: pl.DataFrame) -> int:
    return int(documents["text"].str.len_bytes().cast(pl.Int64).sum())


def in_order(pack: Split) -> pl.DataFrame:
    """A pack's documents as one table, in the order they were read, with a `split` column."""
    sides = (
        (side, shard) for part in pack.parts for side, shard in (("train", part.training), ("heldout", part.held_out))
    )
    return (
        pl.concat(shard.file.table().with_columns(split=pl.lit(side)) for side, shard in sides).sort("row").drop("row")
    )


def read(refs: Iterable[Ref], *columns: str) -> pl.DataFrame:
    return pl.concat(ref.table(*columns) for ref in refs)
