"""What a reader is given and what it gives back.

A *record* is a file's own unit: a line, a row, a JSON object. A *document* is one text taken from a record. Both are
located by their line, and in a format that has no lines, the record's number stands in for it.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from io import BufferedReader
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fidelbpe.config.input import Input
from fidelbpe.corpus.read import decoding, kept_fields
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.text import grouping

# `kept` has the fields of `input.keep`, as a JSON object.
SCHEMA = pa.schema(
    {"line": pa.int64(), "text": pa.large_string(), "lang": pa.large_string(), "kept": pa.large_string()}
)
# Each document counts for this much besides its text, so that even empty ones fill a batch.
_DOCUMENT_OVERHEAD = 32
_HEAD_CHARACTERS = 1 << 16

Batches = Iterator[pa.RecordBatch]


class Record(NamedTuple):
    line: int
    value: Any  # A string, or dicts and lists with strings somewhere inside.
    parent: str | None = None  # The key that holds it, as "data" in {"data": [record, ...]}.

    def with_parent(self) -> Any:
        return self.value if self.parent is None else {self.parent: self.value}


class BadRecord(NamedTuple):
    line: int
    reason: str


Records = Iterator[Record | BadRecord]


@dataclass(slots=True)
class Document:
    line: int
    text: str
    lang: str | None = None
    kept: Mapping[str, Any] | None = None  # The values of the fields in `input.keep`.


@dataclass
class ReadingLog:
    """What a reader met in one file. It is complete once the batches are used up."""

    layouts: list[FileLayout] = field(default_factory=list)  # Several for a workbook or an archive.
    records: int = 0
    documents: int = 0
    blank_lines: list[pa.Array] = field(default_factory=list)  # The line of each record that has no text.
    bad: list[BadRecord] = field(default_factory=list)
    omitted: Counter[str] = field(default_factory=Counter)  # The bytes of each kind of thing, such as "notes".
    notes: list[str] = field(default_factory=list)  # What else was passed over, to tell the user.
    warnings: list[str] = field(default_factory=list)  # What may well be a loss.
    files: int = 0  # One, or the members of an archive.
    misreadings: list[str] = field(default_factory=list)  # Of those that are too short to be sure of.
    kept_types: dict[str, str] = field(default_factory=dict)  # For each field of `input.keep` that was found.

    def add_layout(self, layout: FileLayout) -> None:
        if layout not in self.layouts:
            self.layouts.append(layout)

    def omit(self, kind: str, text: str) -> None:
        if text.strip():
            self.omitted[kind] += len(text.strip().encode(errors="replace"))

    def fields(self) -> list[str]:
        """The fields that the text came from."""
        taken = [path for layout in self.layouts for path in layout.fields]
        return list(dict.fromkeys(taken))  # Each once, in order.

    def fields_left_out(self) -> list[str]:
        """A field that any sheet or member of the file took does not count as left out."""
        left_out = {path for layout in self.layouts for path in layout.left_out}
        return sorted(left_out.difference(self.fields()))

    def omissions(self) -> list[str]:
        """What was passed over, besides fields and records."""
        sentences = list(dict.fromkeys(self.notes))
        if self.omitted:
            sentences.append(f"left out {'; '.join(sorted(self.omitted))}")
        return sentences


class _TextStart(NamedTuple):
    text: str
    is_whole_file: bool


@dataclass(frozen=True)
class LocalFile:
    """A file on the local disk, and the user's settings for it."""

    path: Path
    format: str  # As its name or `input.format` gives it. Its layout has the real one.
    compression: str | None
    settings: Input
    # The reader of archives needs these two. `reading` passes them in, since importing them would make a cycle.
    is_corpus_member: Callable[[str], bool]
    read_member: Callable[["LocalFile", Path, str, ReadingLog], Batches]
    depth: int = 0  # How many archives it is inside.
    cleaned_later: tuple[str, ...] = ()  # Which of "html", "markdown" and "quality" are on under `normalize`.
    opened: dict[str, Any] = field(default_factory=dict, init=False)  # What a reader keeps between its passes.

    def text_blocks(self) -> Iterator[str]:
        if self._start.is_whole_file:
            return iter([self._start.text])
        return decoding.text_blocks(self.path, self.compression, self.settings.encoding)

    def numbered_lines(self) -> Iterator[decoding.NumberedLine]:
        return decoding.numbered_lines(self.text_blocks())

    def byte_stream(self) -> BufferedReader:
        return decoding.byte_stream(self.path, self.compression)

    @property
    def head(self) -> str:
        """The start of its text. If the file goes on, this ends with a whole line, unless the first is too long."""
        if self._start.is_whole_file:
            return self._start.text
        whole_lines, _, _ = self._start.text.rpartition("\n")
        return whole_lines or self._start.text

    @cached_property
    def _start(self) -> _TextStart:
        """Deciding goes over the start many times, so it is read only once."""
        text = ""
        for block in decoding.text_blocks(self.path, self.compression, self.settings.encoding):
            text += block
            if len(text) > _HEAD_CHARACTERS:
                return _TextStart(text[:_HEAD_CHARACTERS], is_whole_file=False)
        return _TextStart(text, is_whole_file=True)


def batches_of(documents: Iterable[Document], reading_log: ReadingLog) -> Batches:
    """The documents in batches of about a block each."""
    groups = grouping.by_size(documents, size_of=_cost_of, limit=decoding.BLOCK_BYTES)
    for group in groups:
        yield _batch_of(group, reading_log)


def _cost_of(document: Document) -> int:
    return len(document.text) + _DOCUMENT_OVERHEAD


def _batch_of(documents: list[Document], reading_log: ReadingLog) -> pa.RecordBatch:
    lines = [document.line for document in documents]
    texts = [document.text for document in documents]
    languages = [document.lang for document in documents]
    kept = [kept_fields.packed(document.kept, reading_log.kept_types) for document in documents]
    return pa.record_batch([lines, texts, languages, kept], SCHEMA)


def batches_of_texts(texts: Iterable[str], reading_log: ReadingLog) -> Batches:
    """Batches in which each text is the file's next record."""
    return batches_of(_as_next_records(texts, reading_log), reading_log)


def _as_next_records(texts: Iterable[str], reading_log: ReadingLog) -> Iterator[Document]:
    for text in texts:
        reading_log.records += 1
        yield Document(reading_log.records, text)


def batch_of_column(texts: pa.Array, reading_log: ReadingLog) -> pa.RecordBatch:
    """A batch in which each text is the file's next record. The texts never become Python strings, which is faster."""
    first_line = reading_log.records + 1
    reading_log.records += len(texts)
    lines = pa.array(np.arange(first_line, first_line + len(texts)), pa.int64())
    nulls = pa.nulls(len(texts), pa.large_string())
    return pa.RecordBatch.from_arrays([lines, texts, nulls, nulls], schema=SCHEMA)
