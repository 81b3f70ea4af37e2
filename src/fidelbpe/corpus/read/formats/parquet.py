"""Parquet, a few megabytes at a time. Each text field of a row is a document."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fidelbpe.corpus.read import columnar, decoding
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog, Records

_BUFFER_BYTES = 1 << 20
_MAX_BATCH_ROWS = 8192
_MAX_BATCH_BYTES = 32 << 20
_TRIAL_ROWS = 16
_MAX_BYTES_PER_CHARACTER = 4


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    with _opened(file) as table:
        read_columns = partial(_read_columns, table)
        yield from columnar.read(table.schema_arrow, read_columns, layout, reading_log, keep=file.settings.keep)


def records(file: LocalFile, layout: FileLayout) -> Records:
    with _opened(file) as table:
        yield from columnar.records(table.schema_arrow, partial(_read_columns, table))


def has_nested_columns(file: LocalFile) -> bool:
    with _opened(file) as table:
        return any(pa.types.is_nested(column.type) for column in table.schema_arrow)


@contextmanager
def _opened(file: LocalFile) -> Iterator[pq.ParquetFile]:
    with (
        columnar.explaining_damage("Parquet"),
        decoding.decompressed(file.path, file.compression, magic=b"PAR1") as path,
        pq.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as table,
    ):
        yield table


def _read_columns(table: pq.ParquetFile, names: list[str], whole_names: list[str]) -> Batches:
    paths = _text_fields_in(table, names) + whole_names
    next_row = 1
    for group in range(table.num_row_groups):
        row_bytes = _stored_bytes_per_row(table, group)
        # Rows that must be over the limit are refused before they fill the memory.
        if row_bytes > _MAX_BYTES_PER_CHARACTER * decoding.MAX_RECORD_CHARACTERS:
            raise decoding.too_long(next_row)
        batch_rows = _rows_per_batch(table, group, paths)
        for batch in _batches(table, group, paths, batch_rows=batch_rows):
            batch.validate(full=True)  # Reading does not check that the strings are UTF-8.
            _check_lengths(batch, first_row=next_row)
            next_row += len(batch)
            yield batch


def _text_fields_in(table: pq.ParquetFile, column_names: list[str]) -> list[str]:
    """The paths of the fields that can hold text. Others, such as times in nanoseconds, may have no Python value."""
    paths = []
    for number in range(len(table.schema)):
        field = table.schema.column(number)
        can_hold_text = field.physical_type == "BYTE_ARRAY"
        if can_hold_text and any(_is_within(field.path, name) for name in column_names):
            paths.append(field.path)
    return paths


def _is_within(path: str, column_name: str) -> bool:
    return path == column_name or path.startswith(f"{column_name}.")


def _stored_bytes_per_row(table: pq.ParquetFile, group: int) -> int:
    """The mean size of a row in the row group. It is rounded up, so that it is safe to divide by."""
    metadata = table.metadata.row_group(group)
    return metadata.total_byte_size // max(metadata.num_rows, 1) + 1


def _rows_per_batch(table: pq.ParquetFile, group: int, paths: list[str]) -> int:
    rows_per_block = decoding.BLOCK_BYTES // _stored_bytes_per_row(table, group)
    rows = min(max(rows_per_block, 1), _MAX_BATCH_ROWS)
    # Parquet stores a repeated document once, so rows can be far larger in memory. A few are read to measure them.
    trial_batches = _batches(table, group, paths, batch_rows=min(rows, _TRIAL_ROWS))
    trial = next(trial_batches, None)
    if trial is None:
        return rows
    trial_bytes = trial.nbytes + 1  # Never 0, even with no columns.
    rows_that_fit = _MAX_BATCH_BYTES * len(trial) // trial_bytes + 1  # At least one.
    return min(rows, rows_that_fit)


def _batches(table: pq.ParquetFile, group: int, paths: list[str], *, batch_rows: int) -> Batches:
    return table.iter_batches(batch_size=batch_rows, row_groups=[group], columns=paths, use_threads=False)


def _check_lengths(batch: pa.RecordBatch, *, first_row: int) -> None:
    if batch.nbytes <= decoding.MAX_RECORD_CHARACTERS:
        return  # No text in it can be too long.
    string_columns = pl.DataFrame(batch).select(pl.col(pl.String))
    for column in string_columns:
        is_too_long = column.str.len_chars() > decoding.MAX_RECORD_CHARACTERS
        long_rows = is_too_long.arg_true()
        if len(long_rows) > 0:
            raise decoding.too_long(first_row + long_rows[0])
