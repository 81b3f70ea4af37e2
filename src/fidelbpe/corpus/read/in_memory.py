"""The documents in what a Python program holds: strings, a Series, a DataFrame, an Arrow table or a `datasets` set."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from fidelbpe.corpus.read import fields
from fidelbpe.corpus.read.decide import text_fields
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.layout import FileLayout, listed
from fidelbpe.corpus.read.records import ReadingLog, Record
from fidelbpe.errors import InputError

# An iterator can be read only once, so the fields are chosen from this many of its rows.
_SURVEYED_ROWS = 2000


def texts(items: Any, columns: Sequence[str], *, warn: Callable[[str], None]) -> Iterator[str]:
    """The strings themselves or, if the items are rows, their text. It is found as it is in a file."""
    iterator = iter(_strings_or_rows(items))
    first_items = list(itertools.islice(iterator, 1))
    all_items = itertools.chain(first_items, iterator)
    if first_items and isinstance(first_items[0], Mapping):
        return _texts_of_rows(all_items, columns, warn)
    return _checked_strings(all_items)


def _strings_or_rows(items: Any) -> Iterable[Any]:
    """Iterating over a table gives its columns or their names, so each kind of table is asked for its rows."""
    if isinstance(items, Mapping):
        keys = listed([str(name) for name in items])
        raise InputError(f"texts is a dictionary, or a data set with several splits. Give one of its values: {keys}.")
    if isinstance(items, pl.LazyFrame):
        items = items.collect()
    if isinstance(items, pl.DataFrame):
        return items.iter_rows(named=True)
    if isinstance(items, pa.Table | pa.RecordBatch):
        return pl.DataFrame(items).iter_rows(named=True)
    if isinstance(items, pl.Series | pa.Array | pa.ChunkedArray):
        return pl.Series(items).drop_nulls()
    # These two are pandas's, which need not be installed.
    if hasattr(items, "itertuples"):
        names = [str(name) for name in items.columns]
        if len(set(names)) < len(names):
            raise InputError("Two columns of texts have the same name. Rename one.")
        return (fields.by_position(_with_lists(row), names) for row in items.itertuples(index=False))
    if hasattr(items, "dropna"):
        return items.dropna()
    return items


def _with_lists(row: Sequence[Any]) -> list[Any]:
    """pandas holds the lists of a Parquet file as arrays."""
    return [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in row]


def _checked_strings(items: Iterable[Any]) -> Iterator[str]:
    for number, item in enumerate(items):
        if not isinstance(item, str):
            raise InputError(f"Item {number} of texts is {type(item).__name__}, not a string.")
        yield item


def _texts_of_rows(rows: Iterable[Any], columns: Sequence[str], warn: Callable[[str], None]) -> Iterator[str]:
    records = (Record(number, row) for number, row in enumerate(rows, 1))
    first_records = list(itertools.islice(records, _SURVEYED_ROWS))
    try:
        layout = text_fields.added_to(FileLayout("a table"), iter(first_records), columns)
    except Unreadable as error:
        raise InputError(f"texts: {error}") from None
    if not layout.fields:
        raise InputError(f"No column of texts looks like prose. Name one of {listed(layout.left_out)} in columns=.")
    if layout.left_out and not columns:
        warn(f"texts: {layout.in_words()}")

    reading_log = ReadingLog()
    for batch in fields.batches(itertools.chain(first_records, records), layout, reading_log, keep=()):
        yield from batch["text"].to_pylist()
    for note in reading_log.notes + [f"row {line}: skipped, {reason}" for line, reason in reading_log.bad]:
        warn(f"texts: {note}")
