"""From Arrow's batches to documents, for the formats that are stored by column."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from fidelbpe.corpus.read import fields
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, ReadingLog, Record, Records, batch_of_column

_STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view())
# The survey of fields often ends early, so rows become Python values only a few at a time.
_ROWS_CONVERTED_AT_ONCE = 64

# Given the columns whose strings are wanted, and those that are wanted whole, it reads them from the first row.
ReadColumns = Callable[[list[str], list[str]], Batches]


def records(schema: pa.Schema, read_columns: ReadColumns) -> Records:
    """Every row, with all the strings in it."""
    _check_names_differ(schema)
    return _as_records(read_columns(schema.names, []))


def read(
    schema: pa.Schema, read_columns: ReadColumns, layout: FileLayout, reading_log: ReadingLog, *, keep: Sequence[str]
) -> Batches:
    paths = list(layout.fields)
    if len(paths) == 1 and _is_string_column(schema, paths[0]) and not keep:
        # The usual case, and a fast one: the column is the documents as it stands.
        return (batch_of_column(batch.column(0), reading_log) for batch in read_columns(paths, []))
    text_columns = _columns_holding(paths, schema)
    kept_columns = _columns_holding(keep, schema)
    rows = _as_records(read_columns(text_columns, kept_columns))
    return fields.batches(rows, layout, reading_log, keep=keep)


@contextmanager
def explaining_damage(format_name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        first_line, _, _ = str(error).partition("\n")
        reason = first_line.rstrip(".")
        raise Unreadable(f"it is not a whole {format_name} file ({reason}). Get the file again.") from None


def _check_names_differ(schema: pa.Schema) -> None:
    for name, count in Counter(schema.names).items():
        if name and count > 1:
            raise Unreadable(f"it has two columns named {name!r}. Rename one.")


def _is_string_column(schema: pa.Schema, path: str) -> bool:
    return path in schema.names and schema.field(path).type in _STRING_TYPES


def _columns_holding(paths: Sequence[str], schema: pa.Schema) -> list[str]:
    """The columns to read for these fields: `messages` for `messages.content`."""
    columns = []
    for name in schema.names:
        start = f"{fields.folded(name)}."
        if any(f"{fields.folded(path)}.".startswith(start) for path in paths):
            columns.append(name)
    return columns


def _as_records(batches: Batches) -> Records:
    for number, row in enumerate(_rows(batches), 1):
        yield Record(number, row)


def _rows(batches: Batches) -> Iterator[dict[str, Any]]:
    for batch in batches:
        batch = _with_times_as_text(batch)
        for start in range(0, len(batch), _ROWS_CONVERTED_AT_ONCE):
            rows = batch.slice(start, _ROWS_CONVERTED_AT_ONCE)
            yield from rows.to_pylist(maps_as_pydicts="lossy")


def _with_times_as_text(batch: pa.RecordBatch) -> pa.RecordBatch:
    """A time in nanoseconds has no Python value."""
    for position, column in enumerate(batch.schema):
        if pa.types.is_temporal(column.type):
            batch = batch.set_column(position, column.name, batch.column(position).cast(pa.string()))
    return batch
