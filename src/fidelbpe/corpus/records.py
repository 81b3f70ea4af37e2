"""What a reader is given and what it gives back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from fidelbpe.config.input import Input
from fidelbpe.corpus import decoding

SCHEMA = pa.schema({"line": pa.int64(), "text": pa.large_string()})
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
    """What a reader met. It is complete once the batches are used up. In Parquet, a line is a row."""

    records: int = 0
    documents: int = 0
    empty: pl.Series = field(default_factory=lambda: pl.Series("line", dtype=pl.Int64))
    bad: list[Bad] = field(default_factory=list)
    fields: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class LocalFile:
    """A file on this machine's disk, and how to read it."""

    path: Path
    format: str
    compression: str | None
    settings: Input

    def text_blocks(self) -> Iterator[str]:
        return decoding.text_blocks(self.path, self.compression, self.settings.encoding)


Reader = Callable[[LocalFile, Account], Batches]


def numbered(column: pa.Array, account: Account) -> pa.RecordBatch:
    """A batch in which each value is the next record."""
    first = account.records + 1
    account.records += len(column)
    return pa.record_batch([np.arange(first, first + len(column)), column.cast(pa.large_string())], SCHEMA)


def batched(documents: Iterable[tuple[int, str]]) -> Batches:
    """Batches of (line, text) pairs."""
    lines, texts, size = [], [], 0
    for line, text in documents:
        lines.append(line)
        texts.append(text)
        if (size := size + len(text) + 32) > decoding.BLOCK_BYTES:
            yield pa.record_batch([lines, texts], SCHEMA)
            lines, texts, size = [], [], 0
    yield pa.record_batch([lines, texts], SCHEMA)
