"""Parquet, a few megabytes at a time."""

import itertools
from functools import partial

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fidelbpe.corpus.read import columnar, decoding
from fidelbpe.corpus.read.records import Account, Batches, LocalFile

_PARQUET_BATCH_ROWS = 8192
_MAX_BATCH_BYTES = 32 << 20


def read(file: LocalFile, account: Account) -> Batches:
    with (
        columnar.explained("Parquet"),
        decoding.unpacked(file.path, file.compression, b"PAR1") as path,
        pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as table,
    ):
        yield from columnar.read(table.schema_arrow, partial(_batches, table), file.settings.columns, account)


def _batches(file: pq.ParquetFile, names: list[str]) -> Batches:
    """Only the fields that can hold text. Others, such as times in nanoseconds, may have no Python value."""
    leaves = (
        leaf.path for leaf in map(file.schema.column, range(len(file.schema))) if leaf.physical_type == "BYTE_ARRAY"
    )
    columns = [path for path in leaves if any(f"{path}.".startswith(f"{name}.") for name in names)]
    first = 1
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        row_bytes = group.total_byte_size // max(group.num_rows, 1) + 1
        if row_bytes > 4 * decoding.MAX_RECORD_CHARACTERS:
            raise decoding.too_long(first)
        rows = min(max(decoding.BLOCK_BYTES // row_bytes, 1), _PARQUET_BATCH_ROWS)
        # A dictionary stores a repeated document once, so the rows can be far larger than their stored size.
        for first_few in itertools.islice(file.iter_batches(min(rows, 16), [number], columns, use_threads=False), 1):
            rows = min(rows, _MAX_BATCH_BYTES * len(first_few) // (first_few.nbytes + 1) + 1)
        for batch in file.iter_batches(rows, [number], columns, use_threads=False):
            batch.validate(full=True)
            if batch.nbytes > decoding.MAX_RECORD_CHARACTERS:
                _check_lengths(batch, first)
            first += len(batch)
            yield batch


def _check_lengths(batch: pa.RecordBatch, first: int) -> None:
    for column in pl.DataFrame(batch).select(pl.col(pl.String)):
        if len(over := (column.str.len_chars() > decoding.MAX_RECORD_CHARACTERS).arg_true()):
            raise decoding.too_long(first + over[0])
