"""The stage ingest: from input files to shards of documents."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl
from prefect import task

from fidelbpe import storage
from fidelbpe.config.input import Input
from fidelbpe.corpus import shards
from fidelbpe.corpus.find.listing import InputFile
from fidelbpe.corpus.read import reading
from fidelbpe.corpus.read.records import ReadingLog
from fidelbpe.corpus.shards import DIGEST_LENGTH, FileReport, Ingested
from fidelbpe.errors import InputError
from fidelbpe.tasks.runtime.caching import OPTIONS, Workspace, checkpointed

_LOGGED_BAD_RECORDS = 100
# A file can have millions of blank lines, so rejects are stored in several tables.
_REJECTS_PER_TABLE = 500_000


@task(name="ingest", tags=["ingest"], **OPTIONS)
@checkpointed
def ingest(workspace: Workspace, files: list[InputFile], *, settings: Input, shard_mb: float) -> Ingested:
    """Read one file, or several small ones, into shards of documents."""
    checkpoint = workspace.checkpoint
    reading_logs = [ReadingLog() for _ in files]
    documents = _documents(files, reading_logs, settings)
    shard_tables = shards.cut_into_shards(documents, shard_bytes=int(shard_mb * 1e6))
    stored_shards = []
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


def _documents(
    files: Sequence[InputFile], reading_logs: Sequence[ReadingLog], settings: Input
) -> Iterator[pl.DataFrame]:
    """Tables of `id`, `text` and `lang`. Each file's log is filled in as the file is read."""
    for file, reading_log in zip(files, reading_logs, strict=True):
        # `reading.read` could download the file itself, but the copy must outlast it for the digest check below.
        with storage.on_disk(file.url) as path:
            local_file = replace(file, url=str(path))
            for batch in reading.read(local_file, settings, reading_log):
                first_number = reading_log.documents + 1
                yield _with_ids(pl.DataFrame(batch), file, first_number=first_number)
                reading_log.documents += len(batch)
            # The checkpoint's key has the digest from before the reading, and must not stand for other content.
            if storage.digest(str(path)) != file.sha256:
                raise InputError(f"{file.name} changed while it was being read. Run again once it is complete.")


def _with_ids(documents: pl.DataFrame, file: InputFile, *, first_number: int) -> pl.DataFrame:
    """An id is FILE:LINE:NUMBER. One line can hold several documents, so NUMBER counts them through the file."""
    number = pl.int_range(first_number, first_number + len(documents))
    document_id = pl.format("{}:{}", _record_id(file), number)
    return documents.select(document_id.alias("id"), "text", "lang")


def _rejects(files: Sequence[InputFile], reading_logs: Sequence[ReadingLog]) -> Iterator[pl.DataFrame]:
    """The records that gave no document. The small tables are joined into one, which comes last."""
    # Starting with an empty table makes sure that there is a last one, with these columns, even if nothing is rejected.
    no_rejects = pl.DataFrame(schema={"id": pl.String, "reason": pl.String})
    small_tables = [no_rejects]
    for file, reading_log in zip(files, reading_logs, strict=True):
        blank_lines = reading_log.blank_lines.to_frame()
        for lines in blank_lines.iter_slices(_REJECTS_PER_TABLE):
            table = lines.select(id=_record_id(file), reason=pl.lit("empty"))
            if len(table) == _REJECTS_PER_TABLE:
                yield table
            else:
                small_tables.append(table)
        if reading_log.bad:
            small_tables.append(_bad_records(file, reading_log))
    yield pl.concat(small_tables)


def _bad_records(file: InputFile, reading_log: ReadingLog) -> pl.DataFrame:
    records = pl.DataFrame(reading_log.bad, schema={"line": pl.Int64, "reason": pl.String}, orient="row")
    reason = "bad record: " + pl.col("reason")
    return records.select(id=_record_id(file), reason=reason)


def _record_id(file: InputFile) -> pl.Expr:
    """FILE:LINE, such as "9f86d081884c7d65:12", where FILE is the start of the file's digest."""
    short_digest = file.sha256[:DIGEST_LENGTH]
    return pl.format(short_digest + ":{}", pl.col("line"))


def _report(file: InputFile, reading_log: ReadingLog) -> FileReport:
    return FileReport(
        digest=file.sha256,
        documents=reading_log.documents,
        bad=[(bad.line, bad.reason) for bad in reading_log.bad[:_LOGGED_BAD_RECORDS]],
        bad_count=len(reading_log.bad),
        fields=reading_log.fields,
        left_out=reading_log.left_out,
        notes=reading_log.notes,
    )
