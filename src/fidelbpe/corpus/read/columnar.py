"""From Arrow's batches to documents, for the formats that are stored by column."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from fidelbpe.corpus.read import fields, structured
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.records import Account, Batches, Record, batched, numbered

_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
# Small slices keep a survey that ends at the first row from converting a whole batch.
_SLICE_ROWS = 256


def read(
    schema: pa.Schema, batches: Callable[[list[str]], Batches], wanted: Sequence[str], account: Account
) -> Batches:
    """`batches` reads the named columns, from the first row each time."""
    if twice := next((name for name in schema.names if schema.names.count(name) > 1), None):
        raise Unreadable(f"it has two columns named {twice!r}. Rename one.")
    with_bytes = [column.name for column in schema if "binary" in str(column.type)]
    # Some writers store text as bytes. Other bytes, such as images, count only if nothing else is text.
    named = {fields.plain(name.partition(".")[0]) for name in ("text", *wanted)}
    for decoded in ([name for name in with_bytes if fields.plain(name) in named], with_bytes):
        choice = structured.choose(_records(batches(schema.names), decoded), wanted, account)
        if choice.taken or not with_bytes:
            break
    taken = list(choice.taken)
    if len(taken) == 1 and taken[0] in schema.names and schema.field(taken[0]).type in _STRINGS:
        return (numbered(batch[0], account) for batch in batches(taken))
    columns = [name for name in schema.names if any(path.startswith(name) for path in taken)]
    return batched(structured.chosen_texts(_records(batches(columns), decoded), choice, account))


@contextmanager
def explained(kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise Unreadable(f"it is not a whole {kind} file ({reason}). Get the file again.") from None


def _records(batches: Batches, decoded: Sequence[str]) -> Iterator[Record]:
    slices = (batch.slice(at, _SLICE_ROWS) for batch in batches for at in range(0, len(batch), _SLICE_ROWS))
    for line, row in enumerate((row for part in slices for row in part.to_pylist(maps_as_pydicts="lossy")), 1):
        yield Record(line, row | {name: _as_text(row[name]) for name in decoded if name in row})


def _as_text(value: Any) -> Any:
    if isinstance(value, bytes):
        with suppress(UnicodeError):
            return value.decode()
    if isinstance(value, dict):
        return {key: _as_text(inner) for key, inner in value.items()}
    return list(map(_as_text, value)) if isinstance(value, list) else value
