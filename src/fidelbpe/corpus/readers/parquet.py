"""Batches and records from Parquet, a few megabytes at a time."""

import itertools
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fidelbpe.corpus import decoding, fields, structured
from fidelbpe.corpus.records import Account, Batches, LocalFile, Record, batched, numbered

_PARQUET_BATCH_ROWS = 8192
_MAX_BATCH_BYTES = 32 << 20


def read(file: LocalFile, account: Account) -> Batches:
    columns = file.settings.columns
    with opened(file.path, file.compression) as table:
        choice = structured.choose(records(table, columns), columns, account)
        taken, schema = list(choice.taken), table.schema_arrow
        if len(taken) == 1 and is_string(schema, taken[0]):
            for batch in batches(table, taken):
                yield numbered(batch[0], account)
        else:
            tops = [name for name in schema.names if any(path.startswith(name) for path in taken)]
            yield from batched(structured.chosen_texts(records(table, columns, tops), choice, account))


@contextmanager
def opened(path: Path, method: str | None) -> Iterator[pq.ParquetFile]:
    try:
        with (
            _uncompressed(path, method) as plain,
            pq.ParquetFile(plain, buffer_size=1 << 20, pre_buffer=False) as file,
        ):
            names = file.schema_arrow.names
            if twice := next((name for name in names if names.count(name) > 1), None):
                raise decoding.Unreadable(f"it has two columns named {twice!r}. Rename one.")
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


def batches(file: pq.ParquetFile, columns: list[str]) -> Iterator[pa.RecordBatch]:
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


def records(file: pq.ParquetFile, wanted: Sequence[str], tops: Sequence[str] = ("",)) -> Iterator[Record]:
    """The fields under `tops` that can hold text. Others, such as times in nanoseconds, may have no Python value."""
    leaves = map(file.schema.column, range(len(file.schema)))
    columns = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY" and leaf.path.startswith(tuple(tops))]
    # Slices keep a survey that ends at the first row from converting a whole batch.
    slices = (batch.slice(at, 256) for batch in batches(file, columns) for at in range(0, len(batch), 256))
    rows = (row for batch in slices for row in _bytes_as_text(batch, wanted).to_pylist(maps_as_pydicts="lossy"))
    return (Record(line, row) for line, row in enumerate(rows, 1))


def _bytes_as_text(batch: pa.RecordBatch, wanted: Sequence[str]) -> pa.RecordBatch:
    """Some writers store text as bytes. Other bytes, such as images, are not text and stay out."""
    names = {"text", *map(fields.plain, wanted)}
    for number, column in enumerate(batch.schema):
        if column.type in (pa.binary(), pa.large_binary()) and fields.plain(column.name) in names:
            batch = batch.set_column(number, column.name, batch[number].cast(pa.large_string()))
    return batch
