"""From rows of cells to records: finding the header under any titles, or seeing that there is none."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from fidelbpe.corpus.read import fields
from fidelbpe.corpus.read.records import BadRecord, Record, Records

_SAMPLE_ROWS = 200
_ROWS_SEARCHED_FOR_HEADER = 30
_SPACES_AND_SEPARATORS = " \t,;|"
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*")
_URL_START = re.compile(r"\w+://")
_USUAL_COLUMN_NAME = re.compile(
    r"text|sentences?|content|body|title|name|word|message|source|target|translation|sentiment|amharic|tigrinya|english|"
    r"ጽ[ሑሁ]ፍ|ፅ[ሑሁ]ፍ|ር[ዕእ]ስ|ይዘት|ምድብ|[ዓአ]ረፍተ ነገር|ተ\.ቁ\.?|ትርጉም|አማርኛ|ትግርኛ|እንግሊዝኛ"
)


@dataclass(slots=True)
class Row:
    line: int  # The one on which it starts.
    cells: list[str]

    def filled_cells(self) -> int:
        return len([cell for cell in self.cells if is_filled(cell)])


def is_filled(text: str) -> bool:
    """Separators don't count: the empty row ";;" must still be empty when it is split at commas."""
    return bool(text.strip(_SPACES_AND_SEPARATORS))


def sample_of(rows: Iterable[Row]) -> list[Row]:
    """The first rows that are not empty, from which the header is guessed."""
    filled_rows = (row for row in rows if row.filled_cells())
    return list(itertools.islice(filled_rows, _SAMPLE_ROWS))


def usual_width(sample: Sequence[Row]) -> int:
    widths = Counter(len(row.cells) for row in sample)
    [(width, _)] = widths.most_common(1)
    return width


# Finding the header.


def named_header(sample: Sequence[Row], columns: Sequence[str]) -> Row | None:
    """The header, found by a name in it: one of `columns`, or else `text`. Of several such rows, the widest."""
    wanted_columns = columns or ["text"]
    names = {fields.folded(column) for column in wanted_columns}
    rows_with_a_name = [row for row in sample if _has_any(row, names)]
    is_name_unique = len(rows_with_a_name) == 1
    headers = []
    widest_above = 0
    for row in sample[:_ROWS_SEARCHED_FOR_HEADER]:
        width = row.filled_cells()
        # The name can be a value in a row of data too. A header differs in that only narrower titles are above it.
        is_wider_than_all_above = width > widest_above
        # In a table of one column, a title is as wide as the header.
        has_only_single_cells_above = widest_above == 1
        is_below_titles = is_wider_than_all_above or has_only_single_cells_above
        # A title as wide as the header is allowed only if the row is plainly one of names.
        is_plainly_names = is_name_unique and _is_all_identifiers(row)
        is_below_wide_title = width == widest_above and is_plainly_names
        can_be_header = is_below_titles or is_below_wide_title
        if can_be_header and _has_any(row, names):
            headers.append(row)
        widest_above = max(widest_above, width)
    return max(headers, key=Row.filled_cells, default=None)


def _has_any(row: Row, folded_names: set[str]) -> bool:
    return any(fields.folded(cell) in folded_names for cell in row.cells)


def _is_all_identifiers(row: Row) -> bool:
    return all(cell.isascii() and cell.strip().isidentifier() for cell in row.cells)


def likely_header(sample: Sequence[Row]) -> Row | None:
    """The first row that fills the table's width, if it differs from the rows below it as names do from values."""
    for candidate in _header_candidates(sample):
        rows_below = [row for row in sample if row.line > candidate.line]
        if _looks_like_header(candidate, rows_below):
            return candidate
    return None


def _header_candidates(sample: Sequence[Row]) -> list[Row]:
    """The rows that may be the header, the likelier first."""
    width = usual_width(sample)
    # A header may lack one name, but a single cell in a wider table is a title.
    least_filled = width - 1 if width > 2 else width
    # If every row has more gaps than that, the fullest rows will do.
    most_filled = max(row.filled_cells() for row in sample)
    least_filled = min(least_filled, most_filled)
    wide_rows = [row for row in sample if row.filled_cells() >= least_filled]
    first_wide_row = wide_rows[0]

    # A header's gap is on the left, above an index: ",text,label". A row with a gap elsewhere may be a title, so the
    # first full row is tried before it.
    has_gap = first_wide_row.filled_cells() < width
    if has_gap and is_filled(first_wide_row.cells[0]):
        for row in sample[:_ROWS_SEARCHED_FOR_HEADER]:
            if row.filled_cells() == width:
                return [row, first_wide_row]
    return [first_wide_row]


def _looks_like_header(candidate: Row, rows_below: Sequence[Row]) -> bool:
    """Each column has a vote. In doubt the row is data, since a header that is read as data loses no text."""
    votes = []
    for position, cell in enumerate(candidate.cells):
        if cell.strip():
            values_below = _column(rows_below, position)
            votes.append(_vote(cell.strip(), values_below))
    return sum(votes) > 0


def _column(rows: Sequence[Row], position: int) -> list[str]:
    """The values at this position that are not blank."""
    cells = [row.cells[position] for row in rows if position < len(row.cells)]
    return [cell.strip() for cell in cells if cell.strip()]


def _vote(cell: str, values_below: list[str]) -> float:
    """Positive if the cell looks like a column's name, and negative if it looks like a value. Larger is surer."""
    if fields.is_sentence(cell) or _URL_START.match(cell):
        return -3
    if _USUAL_COLUMN_NAME.fullmatch(fields.folded(cell)) or fields.is_metadata(cell):
        return 2
    if cell in values_below:
        return -2
    # A cell that is like the values below it is one of them, and a cell that is unlike them is their name.
    if _holds_for_most(_is_number, values_below):
        return -1 if _is_number(cell) else 2
    if _holds_for_most(_is_beyond_ascii, values_below):
        return -0.1 if _is_beyond_ascii(cell) else 1  # An Amharic column may well have an Amharic name.
    if _has_space(cell):
        return 0
    if not values_below or _holds_for_most(_has_space, values_below):
        return 0.5  # A single word, above phrases or above nothing.
    return 0


def _holds_for_most(test: Callable[[str], bool], values: list[str]) -> bool:
    passing = [value for value in values if test(value)]
    return len(passing) > len(values) / 2


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _is_beyond_ascii(cell: str) -> bool:
    return not cell.isascii()


def _has_space(cell: str) -> bool:
    return " " in cell


# Reading the rows.


def records(rows: Iterable[Row], header: Row | None, notes: list[str]) -> Records:
    if header is None:
        return _records_by_position(rows, notes)
    return _records_under_header(rows, header, notes)


def _records_by_position(rows: Iterable[Row], notes: list[str]) -> Records:
    """Without a header no row is taken for a title, and any may have more cells than the others."""
    notes.append("found no header, so columns are named column1, column2, ...")
    for row in rows:
        if row.cells:
            yield Record(row.line, fields.by_position(row.cells))


def _records_under_header(rows: Iterable[Row], header: Row, notes: list[str]) -> Records:
    names = _column_names(header)
    title_count = 0
    for row in rows:
        if row.line < header.line:
            if row.filled_cells():
                title_count += 1
        elif row.line == header.line and title_count:
            notes.append(f"skipped {title_count} title row(s) above line {row.line}")
        elif not row.cells or _is_copy_of(header, row):
            continue  # A blank line, the header itself or a repeat of it.
        elif _has_text_beyond(row, width=len(names)):
            yield BadRecord(row.line, "more cells than the header has")
        else:
            yield Record(row.line, dict(zip(names, row.cells, strict=False)))


def _column_names(header: Row) -> list[str]:
    """A name that is missing or repeated gets the column's number."""
    names = []
    seen = set()
    for number, cell in enumerate(header.cells, 1):
        name = cell.strip() or f"column{number}"
        names.append(f"{name}_{number}" if name in seen else name)
        seen.add(name)
    return names


def _is_copy_of(header: Row, row: Row) -> bool:
    """Files that were joined with `cat` repeat their header, perhaps after a byte order mark."""
    first_cell = row.cells[0].removeprefix("\ufeff")
    return first_cell == header.cells[0] and row.cells[1:] == header.cells[1:]


def _has_text_beyond(row: Row, *, width: int) -> bool:
    extra_cells = row.cells[width:]
    return any(cell.strip() for cell in extra_cells)
