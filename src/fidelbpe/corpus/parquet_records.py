"""Batches and records from Parquet, a few megabytes at a time."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fidelbpe.corpus import decoding, fields
from fidelbpe.corpus.records import Record

_PARQUET_BATCH_ROWS = 8192


@contextmanager
def opened(path: Path, method: str | None) -> Iterator[pq.ParquetFile]:
    try:
        with (
            _uncompressed(path, method) as plain,
            pq.ParquetFile(plain, buffer_size=1 << 20, pre_buffer=False) as file,
        ):
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise decoding.Unreadable(f"it is not a whole Parquet file ({reason}). Get the file again.") from None


def is_string(schema: pa.Schema, name: str) -> bool:
    return name in schema.names and schema.field(name).type in (
        pa.string(),
        pa.large_string(),
        pa.string_view(),
    )


@contextmanager
def _uncompressed(path: Path, method: str | None) -> Iterator[Path]:
    """Parquet is read from its end, so a compressed one has to be unpacked first."""
    if method is None:
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as folder:
        with Path(folder, "plain").open("wb") as plain:
            for block in decoding.byte_blocks(path, method):
                if not plain.tell() and not block.startswith(b"PAR1"):
                    raise pa.ArrowInvalid("it doesn't start with the Parquet mark")
                plain.write(block)
        yield Path(folder, "plain")


def batches(file: pq.ParquetFile, columns: list[str] | None) -> Iterator[pa.RecordBatch]:
    first = 1
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        row_bytes = group.total_byte_size // max(group.num_rows, 1) + 1
        if row_bytes > 4 * decoding.MAX_RECORD_CHARACTERS:
            raise decoding.too_long(first)
        rows = min(max(decoding.BLOCK_BYTES // row_bytes, 1), _PARQUET_BATCH_ROWS)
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


def records(file: pq.ParquetFile, columns: list[str] | None) -> Iterator[Record]:
    # Slices keep a survey that ends at the first row from converting a whole batch.
    slices = (batch.slice(at, 256) for batch in batches(file, columns) for at in range(0, len(batch), 256))
    rows = (row for batch in slices for row in _bytes_as_text(batch).to_pylist())
    return (Record(line, row) for line, row in enumerate(rows, 1))


def _bytes_as_text(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Some writers store text as bytes. Other bytes, such as images, are not text and stay out."""
    for number, column in enumerate(batch.schema):
        if column.type in (pa.binary(), pa.large_binary()) and fields.plain(column.name) == "text":
            batch = batch.set_column(number, column.name, batch[number].cast(pa.large_string()))
    return batch
