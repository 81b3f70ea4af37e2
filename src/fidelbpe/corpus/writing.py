"""Tables of documents as one .jsonl, .parquet or .txt file."""

import itertools
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fidelbpe import storage
from fidelbpe.errors import InputError
from fidelbpe.urls import basename, redact


def check(location: str, suffixes: Sequence[str]) -> None:
    if not basename(location).lower().endswith(tuple(suffixes)):
        raise InputError(f"{redact(location)} must end in one of {', '.join(suffixes)}.")


def write(location: str, tables: Iterable[pl.DataFrame]) -> int:
    """Returns the number of rows. In .txt, a document of several lines stays several lines."""
    name, rows, remaining = basename(location).lower(), 0, iter(tables)
    first = next(remaining)
    with storage.creating(location) as path, ExitStack() as stack:
        file = stack.enter_context(path.open("wb"))
        parquet = name.endswith(".parquet") and stack.enter_context(pq.ParquetWriter(file, _arrow(first).schema))
        for table in itertools.chain([first], remaining):
            rows += len(table)
            if parquet:
                parquet.write_table(_arrow(table))
            elif name.endswith(".jsonl"):
                file.write(table.write_ndjson().encode())
            else:
                file.write("".join(table["text"] + "\n").encode())
    return rows


def _arrow(table: pl.DataFrame) -> pa.Table:
    return table.to_arrow(compat_level=pl.CompatLevel.oldest())
