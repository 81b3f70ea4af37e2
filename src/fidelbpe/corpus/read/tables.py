"""From rows of cells to records: finding the header under any titles, or seeing that there is none."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from fidelbpe.corpus.read import fields
from fidelbpe.corpus.read.records import Bad, Record

SAMPLE_ROWS = 200
Row = tuple[int, list[str]]  # The line on which it starts, and its cells.
_HEADER_ROWS = 30
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*")
_USUAL_NAME = re.compile(
    r"text|sentences?|content|body|title|name|word|message|source|target|translation|sentiment|amharic|tigrinya|english|"
    r"ጽ[ሑሁ]ፍ|ፅ[ሑሁ]ፍ|ር[ዕእ]ስ|ይዘት|ምድብ|[ዓአ]ረፍተ ነገር|ተ\.ቁ\.?|ትርጉም|አማርኛ|ትግርኛ|እንግሊዝኛ"
)


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip(" \t,;|")) for cell in cells)


def named_header(sample: Sequence[Row], wanted: Sequence[str]) -> Row | None:
    """The widest row that has a wanted name and is wider than any title above it, or as wide and plainly no data."""
    found, widest, is_only = [], 0, sum(_has_name(cells, wanted) for _, cells in sample) == 1
    for line, cells in sample[:_HEADER_ROWS]:
        is_plain = all(cell.strip().isidentifier() and cell.isascii() for cell in cells)
        if _has_name(cells, wanted) and (
            filled(cells) > widest or widest == 1 or (is_only and is_plain and filled(cells) == widest)
        ):
            found.append((line, cells))
        widest = max(widest, filled(cells))
    return max(found, key=lambda header: filled(header[1]), default=None)


def likely_header(sample: Sequence[Row]) -> Row | None:
    """The first row that fills the table's width, if it differs from the rows below it as names do from values."""
    width = Counter(len(cells) for _, cells in sample).most_common(1)[0][0]
    enough = min(max(2, width - 1), width, max(filled(cells) for _, cells in sample))
    first = next(row for row in sample if filled(row[1]) >= enough)
    # A spreadsheet pads a title on the right, whereas a header lacks a name on the left, above an index.
    may_be_title = filled(first[1]) < width and filled(first[1][:1])
    full = next((row for row in sample[:_HEADER_ROWS] if filled(row[1]) == width), first)
    for line, cells in [full, first] if may_be_title else [first]:
        if _is_header(cells, [below for at, below in sample if at > line]):
            return line, cells
    return None


def records(rows: Iterable[Row], header: Row | None, notes: list[str]) -> Iterator[Record | Bad]:
    """Without a header no row is taken for a title, and any may have more cells than the others."""
    if header is None:
        notes.append("found no header, so columns are named column1, column2, ...")
        yield from (Record(line, fields.by_position(cells)) for line, cells in rows if cells)
        return
    names = [name.strip() or f"column{number}" for number, name in enumerate(header[1], 1)]
    names = [name if name not in names[:at] else f"{name}_{at + 1}" for at, name in enumerate(names)]
    titles = 0
    for line, cells in rows:
        if line < header[0]:
            titles += bool(filled(cells))
        elif line == header[0] and titles:
            notes.append(f"skipped {titles} title row(s) above line {line}")
        elif cells and [cells[0].removeprefix("\ufeff"), *cells[1:]] == header[1]:
            continue  # Files joined with `cat` repeat it.
        elif any(cell.strip() for cell in cells[len(names) :]):
            yield Bad(line, "more cells than the header has")
        elif cells:
            yield Record(line, dict(zip(names, cells, strict=False)))


def _has_name(cells: Sequence[str], wanted: Sequence[str]) -> bool:
    return not set(map(fields.plain, cells)).isdisjoint(map(fields.plain, wanted))


def _is_header(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Each column has a vote. In doubt it is data, since a header read as data loses nothing."""
    columns = ([row[at].strip() for row in below if at < len(row) and row[at].strip()] for at in range(len(cells)))
    return sum(_vote(cell.strip(), values) for cell, values in zip(cells, columns, strict=True) if cell.strip()) > 0


def _vote(cell: str, values: list[str]) -> float:
    """Above zero if the cell is unlike the values under it, and below if it is one of their kind."""

    def most(test: Iterable[object]) -> bool:
        return sum(map(bool, test)) > len(values) / 2

    if fields.is_sentence(cell) or re.match(r"\w+://", cell):
        return -3
    if _USUAL_NAME.fullmatch(fields.plain(cell)) or fields.is_metadata(cell):
        return 2
    if cell in values:
        return -2
    if most(map(_NUMBER.fullmatch, values)):
        return -1 if _NUMBER.fullmatch(cell) else 2
    if most(not value.isascii() for value in values):
        return 1 if cell.isascii() else -0.1
    return 0.5 if " " not in cell and (not values or most(" " in value for value in values)) else 0
