"""Tables of documents as one .jsonl, .parquet or .txt file, or as one lazy frame."""

import itertools
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import BinaryIO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars.io.plugins import register_io_source

from fidelbpe import storage
from fidelbpe.config.input import Input
from fidelbpe.corpus.prepared import SourceResults
from fidelbpe.corpus.read import kept_fields
from fidelbpe.corpus.shards import DIGEST_LENGTH
from fidelbpe.errors import InputError, suggestion
from fidelbpe.storage import outputs
from fidelbpe.storage.urls import basename


def check_outputs(output: str, *, rejects: str | None, inputs: Collection[str]) -> None:
    """Refuse outputs of an unknown format, and any that would overwrite an input or each other."""
    _check_output(output, suffixes=(".jsonl", ".parquet", ".txt"), inputs=inputs)
    if rejects:
        _check_output(rejects, suffixes=(".jsonl", ".parquet"), inputs=inputs)
        if outputs.is_same_file(rejects, output):
            raise InputError("--output and --rejects name the same file. Give each its own.")


def _check_output(location: str, *, suffixes: tuple[str, ...], inputs: Collection[str]) -> None:
    if not basename(location).lower().endswith(suffixes):
        raise InputError(f"{location} must end in one of {', '.join(suffixes)}.")
    outputs.check_not_an_input(location, inputs)


def documents(sources: Sequence[SourceResults], *, general: Input) -> Iterator[pl.DataFrame]:
    """What the last stage that ran has kept. `general` has the settings of a source that has none of its own."""
    kept_types = _kept_types(sources, general)
    return (table for source in sources for table in _documents_of(source, kept_types))


def lazily(sources: Sequence[SourceResults], *, general: Input) -> pl.LazyFrame:
    """The same documents, read a batch at a time whenever the frame is collected."""

    def tables(
        columns: list[str] | None, predicate: pl.Expr | None, row_limit: int | None, _batch_size: int | None
    ) -> Iterator[pl.DataFrame]:
        rows_left = sys.maxsize if row_limit is None else row_limit
        for table in documents(sources, general=general):
            table = table.head(rows_left)
            rows_left -= len(table)
            if predicate is not None:
                table = table.filter(predicate)
            yield table if columns is None else table.select(columns)
            if rows_left == 0:
                return

    first_table = next(documents(sources, general=general))
    return register_io_source(tables, schema=first_table.schema)


def _kept_types(sources: Sequence[SourceResults], general: Input) -> dict[str, str]:
    """The type of each field of `input.keep`. One that no file has is a mistake."""
    reports = [report for source in sources for _, report in source.file_reports()]
    found_types = kept_fields.common_types(report.kept_types for report in reports)
    names = [name for source in sources for name in (source.found.source.input or general).keep]
    for name in names:
        if name not in found_types:
            others = sorted({field for report in reports for field in report.left_out})
            if name in others:
                raise InputError(
                    f"input.keep can't carry {name!r}, which is in XML or in another record than the text."
                )
            advice = suggestion(name, others) if others else ""
            raise InputError(f"input.keep names {name!r}, which no file has as a field. {advice}".strip())
    return {name: found_types[name] for name in names}


def _documents_of(source: SourceResults, kept_types: dict[str, str]) -> Iterator[pl.DataFrame]:
    if source.deduplicated:
        tables = (batch.in_order() for batch in source.deduplicated)
    else:
        tables = (shard.file.table() for shard in source.kept_shards())
    for table in _with_names(source, tables):
        yield kept_fields.unpacked(table, kept_types)


def rejects(sources: Sequence[SourceResults]) -> Iterator[pl.DataFrame]:
    for source in sources:
        files = [file for result in source.ingested for file in result.rejects]
        files += [result.rejects for result in source.cleaned]
        files += [batch.rejects for batch in source.deduplicated]
        yield from _with_names(source, (file.table() for file in files))


def _with_names(source: SourceResults, tables: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The tables with the names of the file, the source and the language, which checkpoints leave out."""
    name_of_digest: dict[str, str] = {}
    for file, report in source.file_reports():
        name_of_digest.setdefault(report.digest[:DIGEST_LENGTH], file.name)  # Of two equal files, the first.

    # The id "9f86d081884c7d65:12:1" becomes "news.txt:12:1".
    digest = pl.col("id").str.head(DIGEST_LENGTH)
    file_name = digest.replace(name_of_digest)
    place_in_file = pl.col("id").str.slice(DIGEST_LENGTH)
    stated_lang = pl.lit(source.found.source.lang, pl.String)

    for table in tables:
        has_labels = "lang" in table.columns  # A table of rejects has none.
        lang = pl.col("lang").fill_null(stated_lang) if has_labels else stated_lang
        yield table.select(
            (file_name + place_in_file).alias("id"),
            pl.lit(source.name).alias("source"),
            lang.alias("lang"),
            pl.exclude("id", "lang"),
        )


def write(location: str, tables: Iterator[pl.DataFrame]) -> int:
    """Write one file, and return the number of rows. In .txt, a document of several lines stays several lines."""
    name = basename(location).lower()
    with storage.creating(location) as path, path.open("wb") as file:
        if name.endswith(".parquet"):
            return _write_parquet(file, tables)
        rows = 0
        for table in tables:
            if name.endswith(".jsonl"):
                text = table.write_ndjson()
            else:
                text = "".join(table["text"] + "\n")
            file.write(text.encode())
            rows += len(table)
        return rows


def _write_parquet(file: BinaryIO, tables: Iterator[pl.DataFrame]) -> int:
    first = next(tables)  # The writer needs the schema before any rows.
    rows = 0
    with pq.ParquetWriter(file, _as_arrow(first).schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(_as_arrow(table))
            rows += len(table)
    return rows


def _as_arrow(table: pl.DataFrame) -> pa.Table:
    # Polars' own string type is one that older Parquet readers don't know.
    return table.to_arrow(compat_level=pl.CompatLevel.oldest())
