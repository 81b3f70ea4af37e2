"""From Arrow's batches to documents, for the formats that are stored by column."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from fidelbpe.corpus.read import fields, structured
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.records import Batches, ReadingLog, Record, Records, batch_of_column, batches_of

_STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view())
# The survey of fields often ends at the first row, so rows become Python values only a few at a time.
_ROWS_CONVERTED_AT_ONCE = 256


def read(
    schema: pa.Schema, read_columns: Callable[[list[str]], Batches], wanted: Sequence[str], reading_log: ReadingLog
) -> Batches:
    """The documents of a table. Each call of `read_columns` reads the named columns, starting at the first row."""
    _check_names_differ(schema)

    # Some writers store text as bytes, so the bytes in `text` and in the wanted columns are decoded.
    byte_columns = [column.name for column in schema if "binary" in str(column.type)]
    decoded_columns = _columns_expected_to_be_text(byte_columns, wanted)
    records = _records(read_columns(schema.names), decoded_columns)
    choice = structured.choose_fields(records, wanted, reading_log)
    if byte_columns and not choice.taken:
        # Other bytes are most often images or sound, so they are tried only when nothing else is text.
        decoded_columns = byte_columns
        records = _records(read_columns(schema.names), decoded_columns)
        choice = structured.choose_fields(records, wanted, reading_log)

    paths = list(choice.taken)
    if len(paths) == 1 and _is_string_column(schema, paths[0]):
        # The usual case, and a fast one: the column is the documents as it stands.
        return (batch_of_column(batch.column(0), reading_log) for batch in read_columns(paths))
    needed_columns = _columns_holding(paths, schema)
    records = _records(read_columns(needed_columns), decoded_columns)
    documents = structured.documents(records, choice, reading_log)
    return batches_of(documents)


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


def _columns_expected_to_be_text(columns: list[str], wanted_paths: Sequence[str]) -> list[str]:
    """Those of the columns that are called `text`, or that hold a field that the user named."""
    expected = {"text"}
    for path in wanted_paths:
        expected.add(fields.folded(fields.top_key(path)))
    return [name for name in columns if fields.folded(name) in expected]


def _is_string_column(schema: pa.Schema, path: str) -> bool:
    return path in schema.names and schema.field(path).type in _STRING_TYPES


def _columns_holding(paths: list[str], schema: pa.Schema) -> list[str]:
    """The columns to read for these fields: `messages` for `messages.content`."""
    columns = []
    for name in schema.names:
        if any(path.startswith(name) for path in paths):
            columns.append(name)
    return columns


def _records(batches: Batches, decoded_columns: Sequence[str]) -> Records:
    for number, row in enumerate(_rows(batches), 1):
        for name in decoded_columns:
            if name in row:
                row[name] = _with_bytes_decoded(row[name])
        yield Record(number, row)


def _rows(batches: Batches) -> Iterator[dict[str, Any]]:
    for batch in batches:
        for start in range(0, len(batch), _ROWS_CONVERTED_AT_ONCE):
            rows = batch.slice(start, _ROWS_CONVERTED_AT_ONCE)
            yield from rows.to_pylist(maps_as_pydicts="lossy")


def _with_bytes_decoded(value: Any) -> Any:
    """Bytes that are not UTF-8 stay bytes, and so are never taken for text."""
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return value
    if isinstance(value, dict):
        return {key: _with_bytes_decoded(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_with_bytes_decoded(item) for item in value]
    return value
