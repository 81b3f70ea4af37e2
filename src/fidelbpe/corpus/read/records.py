"""What a reader is given and what it gives back."""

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
Batches = Iterator[pa.RecordBatch]


class Record(NamedTuple):
    line: int
    value: Any
    parent: tuple[str, ...] = ()  # The key that holds it, as "data" in {"data": [record, ...]}.


class Bad(NamedTuple):
    line: int
    reason: str


@dataclass
class Account:
    """What a reader met, complete once the batches are used up. In a format with no lines, a line is a record."""

    records: int = 0
    documents: int = 0
    empty: pl.Series = field(default_factory=lambda: pl.Series("line", dtype=pl.Int64))
    bad: list[Bad] = field(default_factory=list)
    fields: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_fields(self, taken: Iterable[str], left_out: Iterable[str]) -> None:
        self.fields = list(dict.fromkeys([*self.fields, *taken]))
        self.left_out = sorted({*self.left_out, *left_out}.difference(self.fields))


@dataclass(frozen=True)
class LocalFile:
    """A file on this machine's disk, and how to read it."""

    path: Path
    format: str
    compression: str | None
    settings: Input
    # For an archive: whether a member's name is that of a corpus file, and how to read one from a copy.
    can_read: Callable[[str], bool]
    read_inner: Callable[[Path, str, Account], Batches]
    depth: int = 0  # How many archives it is inside.

    def text_blocks(self) -> Iterator[str]:
        return decoding.text_blocks(self.path, self.compression, self.settings.encoding)

    def byte_stream(self) -> decoding.Stream:
        return decoding.Stream(decoding.byte_blocks(self.path, self.compression))


Reader = Callable[[LocalFile, Account], Batches]


def numbered(column: pa.Array, account: Account) -> pa.RecordBatch:
    """A batch in which each value is the next record."""
    first = account.records + 1
    account.records += len(column)
    lines, languages = np.arange(first, first + len(column)), pa.nulls(len(column), pa.large_string())
    return pa.record_batch([lines, column.cast(pa.large_string()), languages], SCHEMA)


def batched(documents: Iterable[tuple[int, str] | tuple[int, str, str | None]]) -> Batches:
    """Batches of documents, each a line, a text and perhaps a language."""
    lines, texts, languages, size = [], [], [], 0
    for line, text, *lang in documents:
        lines.append(line)
        texts.append(text)
        languages.append(lang[0] if lang else None)
        if (size := size + len(text) + 32) > decoding.BLOCK_BYTES:
            yield pa.record_batch([lines, texts, languages], SCHEMA)
            lines, texts, languages, size = [], [], [], 0
    yield pa.record_batch([lines, texts, languages], SCHEMA)


def counted(texts: Iterable[str], account: Account) -> Batches:
    """For a format that has no lines: each text is the next record."""

    def with_numbers() -> Iterator[tuple[int, str]]:
        for text in texts:
            account.records += 1
            yield account.records, text

    return batched(with_numbers())
