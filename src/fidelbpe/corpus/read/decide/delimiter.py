"""The delimiter of a table. Its first rows are read with each one, and each reading gets a score."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from fidelbpe.config.input import AUTO, NO_DELIMITER
from fidelbpe.corpus.read import fields, tables
from fidelbpe.corpus.read.decide import header
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.formats import delimited
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import LocalFile
from fidelbpe.corpus.read.tables import Row

_DELIMITERS = (",", ";", "\t", "|")

# A score starts as the share of rows that have the usual number of cells, and gains these.
_FOR_A_HEADER = 0.3
_FOR_A_KNOWN_NAME = 0.4
_FOR_A_WANTED_NAME = 0.8
_FOR_TABS = 0.15  # Prose has none.
# The score of one column, which a delimiter must beat. With a wanted name it gains for a known and a wanted one.
_ONE_COLUMN = 0.5
_LEAST_LEAD = 0.05

# A row that differs by an optional last cell counts for a little less than one of the usual width.
_OPTIONAL_CELL_WEIGHT = 0.9
_NEARLY_ALL = 0.9
# Cells of several lines are usual in a file if one row in this many has one.
_ROWS_PER_MULTILINE_CELL = 5
_LINES_FOR_QUOTING = 100
_SINGLE_QUOTED_CELL = re.compile(r"(?:^|[,;|])'[^\"]*'(?:$|[,;|])")
_JOINED_NAMES = re.compile(r"\w+(?:[~:^#$@]+\w+)+|(?:id|label)(?: +\w+)+", re.IGNORECASE)
_THOUSANDS = re.compile(r"\d{3}\b")


def added_to(layout: FileLayout, file: LocalFile) -> FileLayout:
    layout = _with_quoting(layout, file.head)
    delimiter = file.settings.delimiter
    if delimiter == AUTO:
        delimiter = _declared(file) or _likeliest(layout, file)
        if delimiter == NO_DELIMITER:
            _refuse_joined_names(file.head)
    elif delimiter != NO_DELIMITER and delimiter not in file.head and _likeliest(layout, file) != NO_DELIMITER:
        raise Unreadable(f"input.delimiter is {delimiter!r}, but another character parts its cells.")
    layout, sample = _tried(replace(layout, delimiter=delimiter), file)
    if delimiter == NO_DELIMITER and layout.format == "tsv":
        # A TSV of one column is often plain lines, where two stray quotes would join all the rows between them.
        return replace(layout, may_span_lines=_are_multiline_cells_usual(sample))
    return layout


def _with_quoting(layout: FileLayout, head: str) -> FileLayout:
    """Spark writes a quote inside a cell as \\", and some databases put their cells in single quotes."""
    if layout.format == "tsv":
        return layout
    lines = [line for line in head.split("\n", _LINES_FOR_QUOTING)[1:-1] if line.strip()]
    if lines and _share([_SINGLE_QUOTED_CELL.search(line) for line in lines]) >= _NEARLY_ALL:
        layout = replace(layout, quote="'")
    # In a file that doubles its quotes, a backslash before one is a part of the text.
    escaped_quotes = len(re.findall(rf"\\{layout.quote}(?![,;|\n])", head))
    doubled_quotes = len(re.findall(rf"[^\\,;|\n]{layout.quote * 2}", head))
    is_doubled_after_backslash = re.search(rf"\\{layout.quote * 2}[^,;|\n]", head)
    if escaped_quotes > doubled_quotes and not is_doubled_after_backslash:
        return replace(layout, escape="\\")
    return layout


def _refuse_joined_names(head: str) -> None:
    first_line, _, _ = head.strip().partition("\n")
    if _JOINED_NAMES.fullmatch(first_line) and "text" in re.split(r"\W+", first_line.lower()):
        raise Unreadable(f"its header {first_line!r} seems to have several names. Name their input.delimiter.")


def _declared(file: LocalFile) -> str | None:
    """A file may state its delimiter for Excel, in a first line such as "sep=;"."""
    filled_lines = (line for line in file.head.split("\n") if tables.is_filled(line))
    declaration = delimited.DECLARATION.fullmatch(next(filled_lines, ""))
    return declaration["delimiter"] if declaration else None


def _tried(layout: FileLayout, file: LocalFile) -> tuple[FileLayout, list[Row]]:
    """The layout with its padding, and the first rows as it reads them."""
    sample = header.sample_of(delimited.rows(file, layout))
    later_cells = [cell for row in sample for cell in row.cells[1:] if cell]
    if later_cells and _share([cell.startswith(" ") for cell in later_cells]) >= _NEARLY_ALL:
        layout = replace(layout, is_padded=True)
        sample = header.sample_of(delimited.rows(file, layout))
    return layout, sample


def _likeliest(layout: FileLayout, file: LocalFile) -> str:
    columns = file.settings.columns
    scores = {NO_DELIMITER: _score_of_one_column(layout, file)}
    for delimiter in _DELIMITERS:
        if delimiter in file.head:
            candidate, sample = _tried(replace(layout, delimiter=delimiter), file)
            scores[delimiter] = _score(candidate, sample, columns)

    best, *others = sorted(scores, key=lambda delimiter: scores[delimiter], reverse=True)
    # One column is no rival, since it loses nothing, and the check of the result sees any ids that it leaves in.
    rivals = [other for other in others if other != NO_DELIMITER and scores[best] - scores[other] < _LEAST_LEAD]
    if rivals and best != NO_DELIMITER:
        raise Unreadable(f"its cells may be parted by {best!r} or by {rivals[0]!r}. Name one in input.delimiter.")
    return best


def _score_of_one_column(layout: FileLayout, file: LocalFile) -> float:
    _, sample = _tried(replace(layout, delimiter=NO_DELIMITER), file)
    headers = header.likeliest(sample, file.settings.columns)
    if headers and header.has_wanted_name(headers[0], file.settings.columns):
        return _ONE_COLUMN + _FOR_A_KNOWN_NAME + _FOR_A_WANTED_NAME
    return _ONE_COLUMN


def _score(layout: FileLayout, sample: list[Row], columns: Sequence[str]) -> float:
    headers = header.likeliest(sample, columns)
    header_row = headers[0] if headers and len(headers[0].cells) > 1 else None
    if header_row is None:
        score = 0 if _is_punctuation(layout, sample) else _regularity(sample)
    else:
        score = _regularity([row for row in sample if row.line >= header_row.line]) + _FOR_A_HEADER
        if header.has_wanted_name(header_row, columns):
            score += _FOR_A_KNOWN_NAME + _FOR_A_WANTED_NAME
        elif header.has_known_name(header_row):
            score += _FOR_A_KNOWN_NAME
    if layout.delimiter == "\t" and score > 0:
        score += _FOR_TABS
    return score


def _regularity(sample: list[Row]) -> float:
    """About the share of rows that have the usual number of cells, or 0 if that is one."""
    rows = list(itertools.dropwhile(lambda row: len(row.cells) == 1, sample))  # Those are titles.
    if len(rows) < len(sample) / 2 or not rows:
        return 0
    rows_by_width = Counter(len(row.cells) for row in rows)
    [(width, regular_rows)] = rows_by_width.most_common(1)
    if width == 1:
        return 0
    longer_rows = rows_by_width[width + 1]
    shorter_rows = rows_by_width[width - 1] if width > 2 else 0  # A single cell says nothing for the delimiter.
    return (regular_rows + _OPTIONAL_CELL_WEIGHT * max(longer_rows, shorter_rows)) / len(rows)


def _is_punctuation(layout: FileLayout, sample: list[Row]) -> bool:
    """Whether the delimiter is only a part of prose: of a number, or between two phrases with a space after it."""
    parted_rows = [row.cells for row in sample if len(row.cells) > 1]
    if layout.delimiter == "\t" or not parted_rows:
        return False
    is_in_number = [_cuts_a_number(before=cells[0], after=cells[1]) for cells in parted_rows]
    if _share(is_in_number) > 0.5:
        return True
    if not layout.is_padded:
        return False
    is_in_every_row = len(parted_rows) >= _NEARLY_ALL * len(sample)
    parts_phrases = [" " in cells[1].strip() and fields.has_letter(cells[0]) for cells in parted_rows]
    return not is_in_every_row or _share(parts_phrases) > 0.5


def _cuts_a_number(*, before: str, after: str) -> bool:
    """Whether two cells are the halves of a sentence such as "It costs 1,500 birr"."""
    is_phrase_ending_in_digit = " " in before and before[-1].isdigit()
    return is_phrase_ending_in_digit and _THOUSANDS.match(after) is not None


def _are_multiline_cells_usual(sample: list[Row]) -> bool:
    """Two stray quotes make one such cell among many rows. A file that really quotes its cells has more."""
    multiline_rows = [row for row in sample if "\n" in row.cells[0]]
    return len(multiline_rows) > 1 and len(multiline_rows) >= len(sample) / _ROWS_PER_MULTILINE_CELL


def _share(answers: Sequence[object]) -> float:
    return sum(map(bool, answers)) / len(answers)
