"""Plain text, where a document is a line, a paragraph or the file."""

import itertools
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.decoding import NumberedLine
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, Document, LocalFile, ReadingLog, batch_of_column, batches_of

_SHORT_RUN = 10_000


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    if file.settings.document == "line":
        return _batches_of_lines(file, reading_log)
    if file.settings.document == "paragraph":
        return batches_of(_paragraphs(file, reading_log), reading_log)
    return batches_of(_whole_file(file, reading_log), reading_log)


def _batches_of_lines(file: LocalFile, reading_log: ReadingLog) -> Batches:
    for run in decoding.runs_of_lines(file.text_blocks()):
        yield batch_of_column(_lines_of(run), reading_log)


def _lines_of(run: str) -> pa.Array:
    if len(run) < _SHORT_RUN:
        return pa.array(run.split("\n"), pa.large_string())
    # Arrow is slow to start, and then far faster than making a Python string of each line.
    text = pa.array([run], pa.large_string())
    return pc.split_pattern(text, "\n").values  # ["a\nb"] → [["a", "b"]] → ["a", "b"]


def _paragraphs(file: LocalFile, reading_log: ReadingLog) -> Iterator[Document]:
    for is_gap, lines in itertools.groupby(file.numbered_lines(), key=decoding.is_blank):
        if not is_gap:
            first = next(lines)
            paragraph = _joined(first, rest=lines)  # noqa: B031 (it goes on where `next` stopped)
            reading_log.records += 1
            yield paragraph


def _whole_file(file: LocalFile, reading_log: ReadingLog) -> Iterator[Document]:
    """One document, or none if the file is empty."""
    lines = file.numbered_lines()
    first = next(lines, None)
    if first is not None:
        document = _joined(first, rest=lines)
        reading_log.records += 1
        yield document


def _joined(first: NumberedLine, rest: Iterator[NumberedLine]) -> Document:
    first_number, first_line = first
    parts = [first_line]
    length = len(first_line)
    for _, line in rest:
        parts.append(line)
        length += len(line) + 1  # With its line feed.
        if length > decoding.MAX_RECORD_CHARACTERS:
            raise decoding.too_long(first_number)
    return Document(first_number, "\n".join(parts))
