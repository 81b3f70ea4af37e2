"""One file of any format as batches of documents, with a log of what was left out."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from fidelbpe import storage
from fidelbpe.config.input import Input
from fidelbpe.corpus.find import listing
from fidelbpe.corpus.find.listing import InputFile
from fidelbpe.corpus.read import formats, sniffing
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog
from fidelbpe.errors import InputError
from fidelbpe.storage import compression

log = logging.getLogger(__name__)

# A file is refused when its bad records are over both limits.
MAX_BAD_RECORDS = 10
MAX_BAD_SHARE = 0.05


def read(file: InputFile, settings: Input, reading_log: ReadingLog) -> Batches:
    """The documents that are not blank, each with its line. The rest is entered in the log."""
    try:
        with storage.on_disk(file.url) as path:
            local_file = LocalFile(
                path=path,
                format=file.format,
                compression=file.compression,
                settings=settings,
                is_corpus_member=listing.is_corpus_member,
                read_member=_read_member,
            )
            for batch in _read_in_its_format(local_file, reading_log):
                yield _without_blank_documents(batch, reading_log)
        _check_bad_records(reading_log)
    except Unreadable as error:
        raise InputError(f"{file.name}: {error}") from None


def texts(files: Iterable[InputFile], settings: Input) -> Iterator[pa.Array]:
    """The documents alone, for callers that keep no audit."""
    for file in files:
        reading_log = ReadingLog()
        for batch in read(file, settings, reading_log):
            yield batch["text"]
        for line, reason in reading_log.bad:
            log.warning("%s:%d: skipped, %s", file.name, line, reason)


def _read_in_its_format(file: LocalFile, reading_log: ReadingLog) -> Batches:
    if file.settings.format == "auto":
        real_format = sniffing.format_inside(file, reading_log)
        file = replace(file, format=real_format)
    reader = formats.reader_of(file.format)
    return reader(file, reading_log)


def _read_member(archive: LocalFile, copy: Path, name: str, reading_log: ReadingLog) -> Batches:
    """Read the copy of an archive's member. Its name gives its format, since `input.format` is the archive's."""
    plain_name, method = compression.split_suffix(name)
    format_name = formats.format_of(plain_name, is_named_directly=True)
    member = replace(
        archive,
        path=copy,
        format=format_name or "txt",
        compression=method,
        settings=archive.settings.model_copy(update={"format": "auto"}),
        depth=archive.depth + 1,
    )
    return _read_in_its_format(member, reading_log)


def _without_blank_documents(batch: pa.RecordBatch, reading_log: ReadingLog) -> pa.RecordBatch:
    is_spaces = pc.utf8_is_space(batch["text"])
    is_empty = pc.equal(batch["text"], "")
    is_blank = pc.or_(is_spaces, is_empty).fill_null(True)  # A null text is blank too.
    if not is_blank.true_count:
        return batch
    blank_lines = batch["line"].filter(is_blank)
    reading_log.blank_lines.append(pl.Series(blank_lines))
    return batch.filter(pc.invert(is_blank))


def _check_bad_records(reading_log: ReadingLog) -> None:
    allowed = max(MAX_BAD_RECORDS, MAX_BAD_SHARE * reading_log.records)
    if len(reading_log.bad) > allowed:
        first = reading_log.bad[0]
        raise Unreadable(
            f"{len(reading_log.bad):,} of its {reading_log.records:,} records are bad, which is over "
            f"{MAX_BAD_SHARE:.0%}. The first is at line {first.line}: {first.reason}."
        )
