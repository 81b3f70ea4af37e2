"""The header of a table. Each of its first rows gets a score, for how far its cells look like names."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from fidelbpe.config.input import AUTO, NO_HEADER, Input
from fidelbpe.corpus.read import fields, tables
from fidelbpe.corpus.read.decide import text_fields
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.tables import Row

_SAMPLE_ROWS = 200
_SEARCHED_ROWS = 30
_COMPARED_ROWS = 50

# A row with a lower score is data. In doubt that is the safe answer, since a header that is read as data loses no text.
_LEAST_SCORE = 1
_LEAST_LEAD = 1
_FOR_A_KNOWN_NAME = 2
_FOR_TEXT = 2  # On top of that, if it stands where a name would.
_FOR_A_NAMED_COLUMN = 10
_FOR_A_MISSING_NAME = -2
_FOR_DATA_ABOVE = -1.5  # For each row that would be lost as a title.

_NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*")
_URL_START = re.compile(r"\w+://")
_USUAL_COLUMN_NAME = re.compile(
    r"text|sentences?|content|body|title|name|word|message|source|target|translation|sentiment|amharic|tigrinya|english|"
    r"ጽ[ሑሁ]ፍ|ፅ[ሑሁ]ፍ|ር[ዕእ]ስ|ይዘት|ምድብ|[ዓአ]ረፍተ ነገር|ተ\.ቁ\.?|ትርጉም|አማርኛ|ትግርኛ|እንግሊዝኛ"
)


def sample_of(rows: Iterable[Row]) -> list[Row]:
    """The first rows that are not empty."""
    filled_rows = (row for row in rows if row.filled_cells())
    return list(itertools.islice(filled_rows, _SAMPLE_ROWS))


def added_to(layout: FileLayout, sample: Sequence[Row], settings: Input) -> FileLayout:
    if settings.header == NO_HEADER:
        headers = []
    elif settings.header != AUTO:
        headers = _stated(sample, line=int(settings.header))
    else:
        headers = likeliest(sample, settings.columns)

    if not headers:
        return replace(layout, header=NO_HEADER, column_names=())
    if len(headers) > 1:
        lines = " or ".join(str(row.line) for row in headers)
        raise Unreadable(
            f"its header may be in line {lines}. Name the line in input.header, or a column of the text with --column."
        )
    [header] = headers
    return replace(layout, header=header.line, column_names=tables.column_names(header.cells))


def _stated(sample: Sequence[Row], *, line: int) -> list[Row]:
    rows_from_there = [row for row in sample if row.line >= line]
    if sample and not rows_from_there:
        raise Unreadable(f"input.header is {line}, which is not among its first {_SAMPLE_ROWS} rows.")
    return rows_from_there[:1]


def likeliest(sample: Sequence[Row], columns: Sequence[str]) -> list[Row]:
    """The row with the best score, and after it any that is about as likely. With no header, the list is empty."""
    scored_rows = _scored_candidates(sample, columns)
    best_score = max((score for score, _ in scored_rows), default=0)
    if best_score < _LEAST_SCORE:
        return []
    scored_rows.sort(key=lambda scored: scored[0], reverse=True)
    return [row for score, row in scored_rows if best_score - score < _LEAST_LEAD]


def _scored_candidates(sample: Sequence[Row], columns: Sequence[str]) -> list[tuple[float, Row]]:
    """The rows that may be the header. One that has rows of data above it must have a name that is known."""
    if not sample:
        return []
    [(usual_filled, _)] = Counter(row.filled_cells() for row in sample).most_common(1)
    scored_rows: list[tuple[float, Row]] = []
    data_rows_above = 0
    for position, row in enumerate(sample[:_SEARCHED_ROWS]):
        missing_names = _missing_names(row, usual_filled)
        is_title = missing_names > 0 and row.filled_cells() == 1
        is_repeat = any(row.cells == earlier.cells for _, earlier in scored_rows)
        if is_repeat or (is_title and not has_wanted_name(row, columns)):
            continue
        if data_rows_above > 0 and not has_known_name(row) and not has_wanted_name(row, columns):
            data_rows_above += 1
            continue

        contrasts = _contrasts(sample, position)
        score = sum(contrasts.values())
        score += _name_score(contrasts, columns, is_first=not scored_rows)
        score += _FOR_A_MISSING_NAME * missing_names
        score += _FOR_DATA_ABOVE * data_rows_above
        # Below a header comes data. If the next row stands out too, this one may be a title.
        next_contrast = sum(_contrasts(sample, position + 1).values())
        score -= max(next_contrast, 0)
        scored_rows.append((score, row))

        is_like_data = missing_names == 0 and sum(contrasts.values()) <= 0
        if is_like_data:
            data_rows_above += 1
    return scored_rows


def _contrasts(sample: Sequence[Row], position: int) -> dict[str, float]:
    """For each cell of the row at this position, how unlike the values below it is."""
    if position >= len(sample):
        return {}
    row = sample[position]
    later_rows = sample[position + 1 : position + 1 + _COMPARED_ROWS]
    rows_below = [below for below in later_rows if not _is_copy(below, row)]
    return {cell: _contrast(cell, _column(rows_below, number)) for number, cell in _filled_cells(row)}


def _missing_names(row: Row, usual_filled: int) -> int:
    """A gap on the left is above an index, as in ",text,label", and is not counted."""
    has_gap_on_left = not tables.is_filled(row.cells[0])
    return max(usual_filled - row.filled_cells() - has_gap_on_left, 0)


def _is_copy(row: Row, of: Row) -> bool:
    return row.cells[0].removeprefix("\ufeff") == of.cells[0] and row.cells[1:] == of.cells[1:]


def _filled_cells(row: Row) -> list[tuple[int, str]]:
    return [(number, cell.strip()) for number, cell in enumerate(row.cells) if cell.strip()]


def _column(rows: Sequence[Row], number: int) -> list[str]:
    """The values in this column that are not blank."""
    cells = [row.cells[number].strip() for row in rows if number < len(row.cells)]
    return [cell for cell in cells if cell]


# What the cells say.


def has_wanted_name(row: Row, columns: Sequence[str]) -> bool:
    """Whether the row has one of the named columns or, if none is named, `text`."""
    wanted = {fields.folded(column) for column in columns or ["text"]}
    return any(fields.folded(cell) in wanted for cell in row.cells)


def has_known_name(row: Row) -> bool:
    return any(map(_is_known_name, row.cells))


def _is_known_name(cell: str) -> bool:
    if fields.is_sentence(cell):
        return False
    return bool(_USUAL_COLUMN_NAME.fullmatch(fields.folded(cell))) or text_fields.is_metadata(cell)


def _name_score(contrasts: dict[str, float], columns: Sequence[str], *, is_first: bool) -> float:
    named_columns = {fields.folded(column) for column in columns}
    score = 0
    for cell, contrast in contrasts.items():
        if fields.folded(cell) in named_columns:
            score += _FOR_A_NAMED_COLUMN
        elif _is_known_name(cell):
            score += _FOR_A_KNOWN_NAME
        if fields.folded(cell) == "text" and (is_first or contrast > 0):
            score += _FOR_TEXT
    return score


def _contrast(cell: str, values_below: list[str]) -> float:
    """Positive if the cell is unlike the values below it, and so may be their name. Negative if it is like a value."""
    if fields.is_sentence(cell) or _URL_START.match(cell):
        return -5
    if cell in values_below:
        return -2
    if _holds_for_most(_is_number, values_below):
        return -1 if _is_number(cell) else 2
    if cell.isascii() and _holds_for_most(_is_beyond_ascii, values_below):
        return 2 if fields.has_letter(cell) else 1
    is_word_above_phrases = not _has_space(cell) and _holds_for_most(_has_space, values_below)
    if is_word_above_phrases:
        return 1 if cell.isascii() else 0.5  # Many an Amharic sentence is one word.
    return 0


def _holds_for_most(test: Callable[[str], bool], values: list[str]) -> bool:
    passing = [value for value in values if test(value)]
    return len(passing) > len(values) / 2


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _is_beyond_ascii(cell: str) -> bool:
    return not cell.isascii()


def _has_space(cell: str) -> bool:
    return " " in cell or "፡" in cell
