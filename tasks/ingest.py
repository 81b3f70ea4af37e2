"""The stage ingest: from input files to shards of documents."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext

import numpy as np
import polars as pl
import pyarrow as pa
from prefect import task

from fidelbpe import storage
from fidelbpe.config.input import Input
from fidelbpe.corpus import shards
from fidelbpe.corpus.find.listing import InputFile
from fidelbpe.corpus.read import kept_fields, reading
from fidelbpe.corpus.read.records import SCHEMA, ReadingLog
from fidelbpe.corpus.shards import DIGEST_LENGTH, FileReport, Ingested
from fidelbpe.errors import InputError
from fidelbpe.storage import digests
from fidelbpe.storage.urls import is_url
from fidelbpe.tasks.runtime.caching import OPTIONS, Workspace, checkpointed
from fidelbpe.text import grouping

_LOGGED_BAD_RECORDS = 100
_TABLE_BYTES = 500_000
_NUMBERED_SCHEMA = pa.schema([*SCHEMA, ("number", pa.int64()), ("file", pa.string())])


@task(name="ingest", **OPTIONS)
@checkpointed
def ingest(
    workspace: Workspace, files: list[InputFile], *, settings: Input, cleaned_later: tuple[str, ...], shard_mb: float
) -> Ingested:
    """Read one file, or several small ones, into shards of documents.

    `cleaned_later` has the settings of normalize that remove markup or junk, which is then no sign of a misreading.
    """
    checkpoint = workspace.checkpoint
    reading_logs = [ReadingLog() for _ in files]
    batches = _numbered_batches(files, reading_logs, settings, cleaned_later)
    documents = (_with_ids(table, settings) for table in _joined(batches))
    shard_tables = shards.cut_into_shards(documents, shard_bytes=int(shard_mb * 1e6))
    stored_shards = []
    are_small_and_local = len(files) > 1 and not is_url(files[0].url)
    with reading.SMALL_FILES_LOCK if are_small_and_local else nullcontext():
        for number, table in enumerate(shard_tables):
            stored_shards.append(shards.store(checkpoint, f"documents-{number:05}", table))

    # The logs are complete only now that every file has been read.
    rejects = []
    dropped = Counter[str]()
    for number, table in enumerate(_rejects(files, reading_logs)):
        rejects.append(checkpoint.put_table(f"rejects-{number:05}", table))
        dropped.update(shards.count_reasons(table))

    return Ingested(
        files=[_report(file, reading_log) for file, reading_log in zip(files, reading_logs, strict=True)],
        shards=stored_shards,
        rejects=rejects,
        dropped=dict(sorted(dropped.items())),
    )


def _numbered_batches(
    files: Sequence[InputFile], reading_logs: Sequence[ReadingLog], settings: Input, cleaned_later: tuple[str, ...]
) -> Iterator[pa.RecordBatch]:
    """The readers' batches, with each document's `file` and its `number` there. The logs are filled in as they go."""
    for file, reading_log in zip(files, reading_logs, strict=True):
        with storage.on_disk(file.url) as path:
            for batch in reading.read_copy(path, file, settings, reading_log, cleaned_later=cleaned_later):
                first_number = reading_log.documents + 1
                reading_log.documents += len(batch)
                numbers = pa.array(np.arange(first_number, first_number + len(batch)), pa.int64())
                columns = [*batch.columns, numbers, _file_column(file, len(batch))]
                yield pa.RecordBatch.from_arrays(columns, schema=_NUMBERED_SCHEMA)
            # The checkpoint's key has the digest from before the reading, and must not stand for other content.
            if digests.sha256_of_file(path) != file.sha256:
                raise InputError(f"{file.name} changed while it was being read. Run again once it is complete.")


def _file_column(file: InputFile, length: int) -> pa.Array:
    return pa.repeat(pa.scalar(file.sha256[:DIGEST_LENGTH], pa.string()), length)


def _joined(batches: Iterable[pa.RecordBatch]) -> Iterator[pl.DataFrame]:
    """Polars takes as long over a tiny table as over a large one, so those of small files are joined first."""
    for group in grouping.by_size(batches, size_of=pa.RecordBatch.get_total_buffer_size, limit=_TABLE_BYTES):
        joined = pa.concat_batches(group) if len(group) > 1 else group[0]  # Joining copies, even a lone batch.
        yield pl.DataFrame(joined)


def _with_ids(documents: pl.DataFrame, settings: Input) -> pl.DataFrame:
    """An id is FILE:LINE:NUMBER. One line can hold several documents, so NUMBER counts them through the file."""
    document_id = pl.format("{}:{}:{}", "file", "line", "number")
    kept = [kept_fields.COLUMN] if settings.keep else []
    return documents.select(document_id.alias("id"), "text", "lang", *kept)


def _rejects(files: Sequence[InputFile], reading_logs: Sequence[ReadingLog]) -> Iterator[pl.DataFrame]:
    """The records that gave no document, under ids of FILE:LINE. There is always a table, if only an empty one."""
    yield pl.DataFrame(schema={"id": pl.String, "reason": pl.String})
    for table in _joined(_rejected_batches(files, reading_logs)):
        yield table.select(id=pl.format("{}:{}", "file", "line"), reason="reason")


def _rejected_batches(files: Sequence[InputFile], reading_logs: Sequence[ReadingLog]) -> Iterator[pa.RecordBatch]:
    for file, reading_log in zip(files, reading_logs, strict=True):
        for lines in reading_log.blank_lines:
            yield _rejected_batch(file, lines, reasons=pa.repeat("empty", len(lines)))
        if reading_log.bad:
            lines = pa.array([bad.line for bad in reading_log.bad], pa.int64())
            reasons = pa.array([shards.BAD_RECORD + bad.reason for bad in reading_log.bad])
            yield _rejected_batch(file, lines, reasons=reasons)


def _rejected_batch(file: InputFile, lines: pa.Array, *, reasons: pa.Array) -> pa.RecordBatch:
    return pa.record_batch({"file": _file_column(file, len(lines)), "line": lines, "reason": reasons})


def _report(file: InputFile, reading_log: ReadingLog) -> FileReport:
    return FileReport(
        digest=file.sha256,
        documents=reading_log.documents,
        bad=[(bad.line, bad.reason) for bad in reading_log.bad[:_LOGGED_BAD_RECORDS]],
        bad_count=len(reading_log.bad),
        layouts=[layout.in_words() for layout in reading_log.layouts],
        fields=reading_log.fields(),
        left_out=reading_log.fields_left_out(),
        notes=reading_log.omissions(),
        warnings=reading_log.warnings,
        files=reading_log.files,
        misreadings=reading_log.misreadings,
        kept_types=reading_log.kept_types,
    )
