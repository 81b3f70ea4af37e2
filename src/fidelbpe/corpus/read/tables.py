"""From rows of cells to records, under the header that the layout names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fidelbpe.corpus.read import fields
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import BadRecord, Record, Records

_SPACES_AND_DELIMITERS = " \t,;|"


@dataclass(slots=True)
class Row:
    line: int  # The one on which it starts.
    cells: list[str]

    def filled_cells(self) -> int:
        return len([cell for cell in self.cells if is_filled(cell)])


def is_filled(text: str) -> bool:
    """Delimiters don't count: the empty row ";;" must still be empty when it is split at commas."""
    return bool(text.strip(_SPACES_AND_DELIMITERS))


def column_names(header_cells: Sequence[str]) -> tuple[str, ...]:
    """A name that is missing or repeated gets the column's number."""
    names = []
    seen = set()
    for number, cell in enumerate(header_cells, 1):
        # Files that were joined with `cat` repeat their header, perhaps after a byte order mark.
        name = cell.removeprefix("\ufeff").strip() or f"column{number}"
        names.append(f"{name}_{number}" if name in seen else name)
        seen.add(name)
    return tuple(names)


def records(rows: Iterable[Row], layout: FileLayout) -> Records:
    """The rows below the header, without any repeat of it."""
    names = layout.column_names or ()
    header_line = layout.header or 0
    # In a file of text, a cell too many means a delimiter in a cell without quotes, so no cell can be trusted.
    has_fixed_width = bool(names) and layout.delimiter is not None
    for row in rows:
        if row.line <= header_line or not row.cells or _is_header(row, names):
            continue
        extra_cells = row.cells[len(names) :]
        if has_fixed_width and any(cell.strip() for cell in extra_cells):
            yield BadRecord(row.line, "more cells than the header has")
        else:
            yield Record(row.line, fields.by_position(row.cells, names))


def _is_header(row: Row, names: tuple[str, ...]) -> bool:
    if len(row.cells) != len(names):
        return False
    may_be_header = any(cell.strip() in names for cell in row.cells[-2:])  # A quick test, which spares most rows.
    return may_be_header and column_names(row.cells) == names
