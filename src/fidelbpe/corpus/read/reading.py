"""One file of any format as batches of documents, with a log of how it was read and what was left out."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from fidelbpe import storage
from fidelbpe.config.input import Input
from fidelbpe.corpus.find import listing
from fidelbpe.corpus.find.listing import InputFile
from fidelbpe.corpus.read import checking, decide, formats
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog
from fidelbpe.errors import InputError
from fidelbpe.storage import compression

# A file is refused when its bad records are over both limits.
MAX_BAD_RECORDS = 10
MAX_BAD_SHARE = 0.05
_FEW_DOCUMENTS = 32
# Reading small files is nearly all Python, and two threads that take turns at it need more time than one.
# It can't live beside the task, whose globals Dask pickles.
SMALL_FILES_LOCK = threading.Lock()


def read(file: InputFile, settings: Input, reading_log: ReadingLog) -> Batches:
    """The documents that are not blank, each with its line. The rest is entered in the log."""
    with storage.on_disk(file.url) as path:
        yield from read_copy(path, file, settings, reading_log)


def read_copy(
    path: Path, file: InputFile, settings: Input, reading_log: ReadingLog, *, cleaned_later: tuple[str, ...] = ()
) -> Batches:
    """Like `read`, for a file whose content is at `path`."""
    local_file = LocalFile(
        path=path,
        format=file.format,
        compression=file.compression,
        settings=settings,
        is_corpus_member=listing.is_corpus_member,
        read_member=_read_member,
        cleaned_later=cleaned_later,
    )
    try:
        for batch in _read_and_check(local_file, reading_log):
            yield _without_blank_documents(batch, reading_log)
        _check_bad_records(reading_log)
    except Unreadable as error:
        raise InputError(f"{file.name}: {error}") from None


def texts(files: Iterable[InputFile], settings: Input, *, warn: Callable[[str], None]) -> Iterator[pa.Array]:
    """The documents alone, for callers that keep no audit. `warn` is told of whatever was left out."""
    misreadings = []
    file_count = 0
    for file in files:
        reading_log = ReadingLog()
        for batch in read(file, settings, reading_log):
            yield batch["text"]
        for line, reason in reading_log.bad:
            warn(f"{file.name}:{line}: skipped, {reason}")
        if reading_log.fields_left_out() or reading_log.omissions():
            layouts = [layout.in_words() for layout in reading_log.layouts]
            warn(f"{file.name}: {'; '.join(layouts + reading_log.omissions())}")
        for warning in reading_log.warnings:
            warn(f"{file.name}: {warning}")
        misreadings += [f"{file.name}: {misreading}" for misreading in reading_log.misreadings]
        file_count += reading_log.files
    checking.refuse_if_common(misreadings, file_count)
    for misreading in misreadings:
        warn(misreading)


def _read_and_check(file: LocalFile, reading_log: ReadingLog) -> Batches:
    sample = checking.DocumentSample()
    for layout in decide.layouts_of(file, reading_log):
        reading_log.add_layout(layout)
        reader = formats.module_of(layout.format)
        for batch in reader.read(file, layout, reading_log):
            sample.add(batch["text"])
            yield batch
    if file.format not in formats.ARCHIVES:  # Each member has been checked.
        checking.check(sample, file, reading_log)


def _read_member(archive: LocalFile, copy: Path, name: str, reading_log: ReadingLog) -> Batches:
    """Read the copy of an archive's member. Its name gives its format, since `input.format` is the archive's."""
    plain_name, method = compression.split_suffix(name)
    format_name = formats.format_of(plain_name, is_named_directly=True)
    member = replace(archive, path=copy, format=format_name or "txt", compression=method, depth=archive.depth + 1)
    return _read_and_check(member, reading_log)


def _without_blank_documents(batch: pa.RecordBatch, reading_log: ReadingLog) -> pa.RecordBatch:
    if len(batch) < _FEW_DOCUMENTS and _has_no_blank(batch["text"]):
        return batch  # Arrow is slow to start, which counts in a folder of many small files.
    is_spaces = pc.utf8_is_space(batch["text"])
    is_empty = pc.equal(batch["text"], "")
    is_blank = pc.or_(is_spaces, is_empty).fill_null(True)  # A null text is blank too.
    if not is_blank.true_count:
        return batch
    reading_log.blank_lines.append(batch["line"].filter(is_blank))
    return batch.filter(pc.invert(is_blank))


def _has_no_blank(texts: pa.Array) -> bool:
    return all(text and not text.isspace() for text in texts.to_pylist())


def _check_bad_records(reading_log: ReadingLog) -> None:
    allowed = max(MAX_BAD_RECORDS, MAX_BAD_SHARE * reading_log.records)
    if len(reading_log.bad) > allowed:
        first = reading_log.bad[0]
        raise Unreadable(
            f"{len(reading_log.bad):,} of its {reading_log.records:,} records are bad, which is over "
            f"{MAX_BAD_SHARE:.0%}. The first is at line {first.line}: {first.reason}."
        )
