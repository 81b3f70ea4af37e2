"""Tables of documents as one .jsonl, .parquet or .txt file."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fidelbpe import storage
from fidelbpe.corpus import shards
from fidelbpe.corpus.audit import SourceRecord
from fidelbpe.errors import InputError
from fidelbpe.storage.urls import basename


def check(output: str, rejects: str | None, inputs: Iterable[str]) -> None:
    """Refuse outputs of an unknown format, and any that would overwrite an input or each other."""
    taken = set(inputs)
    for place, suffixes in ((output, (".jsonl", ".parquet", ".txt")), (rejects, (".jsonl", ".parquet"))):
        if place and not basename(place).lower().endswith(suffixes):
            raise InputError(f"{place} must end in one of {', '.join(suffixes)}.")
        if place and storage.absolute(place) in taken:
            raise InputError(f"{place} is one of the inputs. Write the result somewhere else.")
    if rejects and storage.absolute(rejects) == storage.absolute(output):
        raise InputError("--output and --rejects name the same file. Give each its own.")


def documents(record: SourceRecord) -> Iterator[pl.DataFrame]:
    """What the last stage that ran has kept."""
    if record.split:
        tables = (shards.in_order(done) for done in record.split)
    else:
        kept = [done.shard for done in record.cleaned] or [shard for done in record.ingested for shard in done.shards]
        tables = (shard.file.table() for shard in kept)
    return _labelled(record, tables)


def rejects(record: SourceRecord) -> Iterator[pl.DataFrame]:
    refs = [ref for done in record.ingested for ref in done.rejects]
    refs += [done.rejects for stage in (record.cleaned, record.split) for done in stage]
    return _labelled(record, (ref.table() for ref in refs))


def write(location: str, tables: Iterable[pl.DataFrame]) -> int:
    """Returns the number of rows. In .txt, a document of several lines stays several lines."""
    name, rows, remaining = basename(location).lower(), 0, iter(tables)
    first = next(remaining)
    with storage.creating(location) as path, ExitStack() as stack:
        file = stack.enter_context(path.open("wb"))
        parquet = name.endswith(".parquet") and stack.enter_context(pq.ParquetWriter(file, _arrow(first).schema))
        for table in itertools.chain([first], remaining):
            rows += len(table)
            if parquet:
                parquet.write_table(_arrow(table))
            elif name.endswith(".jsonl"):
                file.write(table.write_ndjson().encode())
            else:
                file.write("".join(table["text"] + "\n").encode())
    return rows


def _arrow(table: pl.DataFrame) -> pa.Table:
    return table.to_arrow(compat_level=pl.CompatLevel.oldest())


def _labelled(record: SourceRecord, tables: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """With the names of the file, the source and the language, which checkpoints leave out."""
    names = {report.digest[: shards.DIGEST_LENGTH]: file.name for file, report in reversed(record.file_reports())}
    digest, place = pl.col("id").str.head(shards.DIGEST_LENGTH), pl.col("id").str.slice(shards.DIGEST_LENGTH)
    stated = pl.lit(record.found.source.lang, pl.String)
    for table in tables:
        yield table.select(
            (digest.replace(names) + place).alias("id"),
            pl.lit(record.found.name).alias("source"),
            (pl.col("lang") if "lang" in table else pl.lit(None, pl.String)).fill_null(stated).alias("lang"),
            pl.exclude("id", "lang"),
        )
