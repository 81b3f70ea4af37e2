"""What a reader is given and what it gives back.

A *record* is a file's own unit: a line, a row, a JSON object. A *document* is one text taken from a record. Both are
located by their line, and in a format that has no lines, the record's number stands in for it.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from fidelbpe.config.input import Input
from fidelbpe.corpus.read import decoding

SCHEMA = pa.schema({"line": pa.int64(), "text": pa.large_string(), "lang": pa.large_string()})
# Each document counts for this much besides its text, so that even empty ones fill a batch.
_DOCUMENT_OVERHEAD = 32

Batches = Iterator[pa.RecordBatch]


class Record(NamedTuple):
    line: int
    value: Any  # A string, or dicts and lists with strings somewhere inside.
    parent: tuple[str, ...] = ()  # The key that holds it, as "data" in {"data": [record, ...]}.


class BadRecord(NamedTuple):
    line: int
    reason: str


Records = Iterator[Record | BadRecord]


@dataclass(slots=True)
class Document:
    line: int
    text: str
    lang: str | None = None


def _no_lines() -> pl.Series:
    return pl.Series("line", dtype=pl.Int64)


@dataclass
class ReadingLog:
    """What a reader met in one file. It is complete once the batches are used up."""

    records: int = 0
    documents: int = 0
    blank_lines: pl.Series = field(default_factory=_no_lines)  # The line of each record that has no text.
    bad: list[BadRecord] = field(default_factory=list)
    fields: list[str] = field(default_factory=list)  # The fields that the text came from.
    left_out: list[str] = field(default_factory=list)  # The other fields that have strings.
    notes: list[str] = field(default_factory=list)  # Guesses and omissions, to tell the user.

    def add_fields(self, *, taken: Iterable[str], left_out: Iterable[str]) -> None:
        """A field that any sheet or member of the file took does not count as left out."""
        all_taken = [*self.fields, *taken]
        all_left_out = {*self.left_out, *left_out}
        self.fields = list(dict.fromkeys(all_taken))  # Each once, in order.
        self.left_out = sorted(all_left_out.difference(all_taken))


@dataclass(frozen=True)
class LocalFile:
    """A file on the local disk, and how to read it."""

    path: Path
    format: str
    compression: str | None
    settings: Input
    # The reader of archives needs these two. `reading` passes them in, since importing them would make a cycle.
    is_corpus_member: Callable[[str], bool]
    read_member: Callable[["LocalFile", Path, str, ReadingLog], Batches]
    depth: int = 0  # How many archives it is inside.

    def text_blocks(self) -> Iterator[str]:
        return decoding.text_blocks(self.path, self.compression, self.settings.encoding)

    def numbered_lines(self) -> Iterator[decoding.NumberedLine]:
        return decoding.numbered_lines(self.text_blocks())

    def byte_stream(self) -> decoding.FileLikeBlocks:
        return decoding.FileLikeBlocks(decoding.byte_blocks(self.path, self.compression))


Reader = Callable[[LocalFile, ReadingLog], Batches]


def batches_of(documents: Iterable[Document]) -> Batches:
    """The documents in batches of about a block each."""
    lines = []
    texts = []
    languages = []
    size = 0
    for document in documents:
        lines.append(document.line)
        texts.append(document.text)
        languages.append(document.lang)
        size += len(document.text) + _DOCUMENT_OVERHEAD
        if size > decoding.BLOCK_BYTES:
            yield pa.record_batch([lines, texts, languages], SCHEMA)
            lines = []
            texts = []
            languages = []
            size = 0
    yield pa.record_batch([lines, texts, languages], SCHEMA)


def batches_of_texts(texts: Iterable[str], reading_log: ReadingLog) -> Batches:
    """Batches in which each text is the file's next record."""
    return batches_of(_as_next_records(texts, reading_log))


def _as_next_records(texts: Iterable[str], reading_log: ReadingLog) -> Iterator[Document]:
    for text in texts:
        reading_log.records += 1
        yield Document(reading_log.records, text)


def batch_of_column(texts: pa.Array, reading_log: ReadingLog) -> pa.RecordBatch:
    """A batch in which each text is the file's next record. The texts never become Python strings, which is faster."""
    first_line = reading_log.records + 1
    reading_log.records += len(texts)
    lines = np.arange(first_line, first_line + len(texts))
    languages = pa.nulls(len(texts), pa.large_string())
    return pa.record_batch([lines, texts.cast(pa.large_string()), languages], SCHEMA)
