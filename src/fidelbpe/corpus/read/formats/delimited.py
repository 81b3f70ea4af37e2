"""CSV and TSV, as spreadsheets and scripts save them. Each text cell of a row is a document."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from fidelbpe.corpus.read import decoding, structured, tables
from fidelbpe.corpus.read.decoding import NumberedLine
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog, Records
from fidelbpe.corpus.read.tables import Row

# A file may state its separator for Excel, in a first line such as "sep=;".
_SEPARATOR_LINE = re.compile(r'"?sep=(?P<separator>.)"?')
# Of two separators that fit equally well, the earlier is taken.
_CSV_SEPARATORS = (",", ";", "\t", "|")
_TSV_SEPARATORS = ("\t", ",", ";", "|")
# A row that differs by an optional last cell counts for a little less than one of the usual width.
_OPTIONAL_CELL_WEIGHT = 0.9
# Cells of several lines are usual in a file if one row in this many has one.
_ROWS_PER_MULTILINE_CELL = 5

csv.field_size_limit(max(csv.field_size_limit(), decoding.MAX_RECORD_CHARACTERS))


@dataclass(frozen=True)
class _Dialect:
    """How a file writes its rows."""

    separator: str
    has_separator_line: bool = False
    is_padded: bool = False  # A space follows each separator.
    is_one_column: bool = False  # Each row is one cell, and any separator in it is text.
    may_span_lines: bool = True  # A quoted cell may have several lines.


def read(file: LocalFile, reading_log: ReadingLog) -> Batches:
    columns = file.settings.columns
    samples = {}
    for dialect in _possible_dialects(file):
        samples[dialect] = tables.sample_of(_rows(file, dialect))
    has_no_rows = any(not sample for sample in samples.values())
    if has_no_rows:
        return iter(())

    dialect, header = _guess_dialect_and_header(samples, columns)
    if header and _is_padded(header):
        dialect = replace(dialect, is_padded=True)
        # From now on rows are read without their padding, and the header must still equal its own row.
        header = Row(header.line, [name.lstrip() for name in header.cells])

    open_records = partial(_records, file, dialect, header)
    return structured.read(open_records, columns, reading_log)


def _records(file: LocalFile, dialect: _Dialect, header: Row | None, notes: list[str]) -> Records:
    rows = _rows(file, dialect)
    if dialect.is_one_column:
        rows = (_as_one_cell(row, dialect.separator) for row in rows)
    return tables.records(rows, header, notes)


def _as_one_cell(row: Row, separator: str) -> Row:
    """In a table of one column, a separator is part of the text, so the cells are joined again."""
    if any(row.cells[1:]):
        return Row(row.line, [separator.join(row.cells)])
    return Row(row.line, row.cells[:1])  # Separators with nothing after them are a spreadsheet's padding.


# Guessing the dialect and the header, from a sample of rows that was read with each separator.


def _possible_dialects(file: LocalFile) -> list[_Dialect]:
    declaration = _SEPARATOR_LINE.fullmatch(_first_filled_line(file))
    if declaration:
        return [_Dialect(declaration["separator"], has_separator_line=True)]
    separators = _TSV_SEPARATORS if file.format == "tsv" else _CSV_SEPARATORS
    return [_Dialect(separator) for separator in separators]


def _first_filled_line(file: LocalFile) -> str:
    for _, line in file.numbered_lines():
        if tables.is_filled(line):
            return line
    return ""


def _guess_dialect_and_header(
    samples: dict[_Dialect, list[Row]], columns: Sequence[str]
) -> tuple[_Dialect, Row | None]:
    """A header that has a wanted name is the surest sign. Without one, the shape of the rows decides."""
    guess = _guess_by_named_header(samples, columns)
    if guess:
        return guess
    return _guess_by_shape(samples)


def _guess_by_named_header(samples: dict[_Dialect, list[Row]], columns: Sequence[str]) -> tuple[_Dialect, Row] | None:
    """The dialect that gives the widest header with a wanted name in it, if any gives one."""
    headers = {}
    for dialect, sample in samples.items():
        header = tables.named_header(sample, columns)
        if header:
            headers[dialect] = header
    if not headers:
        return None
    widths = {dialect: header.filled_cells() for dialect, header in headers.items()}
    best = _with_highest_score(widths)
    header = headers[best]
    if len(header.cells) == 1:
        return _for_one_column(best, samples[best]), header
    return best, header


def _guess_by_shape(samples: dict[_Dialect, list[Row]]) -> tuple[_Dialect, Row | None]:
    """The dialect that gives the most regular rows, and their header if they seem to have one."""
    scores = {dialect: _regularity(sample, dialect.separator) for dialect, sample in samples.items()}
    best = _with_highest_score(scores)
    sample = samples[best]
    if scores[best] > 0:
        return best, tables.likely_header(sample)
    # No separator makes columns, so the table has only one.
    single_cells = [_as_one_cell(row, best.separator) for row in sample]
    return _for_one_column(best, sample), tables.likely_header(single_cells)


def _with_highest_score(scores: Mapping[_Dialect, float]) -> _Dialect:
    """Of dialects that score the same, the earliest."""
    return max(scores, key=lambda dialect: scores[dialect])


def _regularity(sample: list[Row], separator: str) -> float:
    """About the share of rows that have the usual number of cells, or 0 if the separator makes no columns."""
    width = tables.usual_width(sample)
    if width == 1 or _is_punctuation(separator, sample):
        return 0
    rows_by_width = Counter(len(row.cells) for row in sample)
    longer_rows = rows_by_width[width + 1]
    shorter_rows = rows_by_width[width - 1] if width > 2 else 0  # A single cell says nothing for the separator.
    nearly_regular_rows = max(longer_rows, shorter_rows)
    return (rows_by_width[width] + _OPTIONAL_CELL_WEIGHT * nearly_regular_rows) / len(sample)


def _is_punctuation(separator: str, sample: list[Row]) -> bool:
    """Whether the separator is only punctuation in prose: the first row lacks it, and elsewhere a space follows it."""
    first_row = sample[0]
    if separator == "\t" or len(first_row.cells) > 1:
        return False
    second_cells = [row.cells[1] for row in sample if len(row.cells) > 1]
    return all(cell.startswith(" ") for cell in second_cells)


def _for_one_column(dialect: _Dialect, sample: list[Row]) -> _Dialect:
    """A TSV of one column is often plain lines, where two stray quotes would join all the rows between them."""
    may_span_lines = dialect.separator != "\t" or _are_multiline_cells_usual(sample)
    return replace(dialect, is_one_column=True, may_span_lines=may_span_lines)


def _are_multiline_cells_usual(sample: list[Row]) -> bool:
    """Two stray quotes make one such cell among many rows. A file that really quotes its cells has more."""
    multiline_rows = [row for row in sample if "\n" in row.cells[0]]
    return len(multiline_rows) > 1 and len(multiline_rows) >= len(sample) / _ROWS_PER_MULTILINE_CELL


def _is_padded(header: Row) -> bool:
    """Whether a space follows each separator, as in "id, text, label"."""
    later_names = header.cells[1:]
    return bool(later_names) and all(name.startswith(" ") for name in later_names)


# From lines to rows.


def _lines_from_first_filled(file: LocalFile) -> Iterator[NumberedLine]:
    lines = file.numbered_lines()
    for number, line in lines:
        if tables.is_filled(line):
            return itertools.chain([(number, line)], lines)
    return iter(())


class _LineFeeder:
    """Gives lines to `csv.reader`, and keeps those of the current row in case they must be read again."""

    def __init__(self, lines: Iterator[NumberedLine]) -> None:
        self._unread = lines
        self._put_back: deque[NumberedLine] = deque()
        self.row_lines: list[NumberedLine] = []

    def feed(self) -> Iterator[str]:
        row_length = 0
        while numbered_line := self._next_line():
            _, line = numbered_line
            starts_a_row = not self.row_lines  # `finish_row` empties the list between two rows.
            if starts_a_row:
                row_length = 0
            self.row_lines.append(numbered_line)
            row_length += len(line)
            if row_length > decoding.MAX_RECORD_CHARACTERS:
                first_number, _ = self.row_lines[0]
                raise decoding.too_long(first_number)
            yield line + "\n"

    def _next_line(self) -> NumberedLine | None:
        if self._put_back:
            return self._put_back.popleft()
        return next(self._unread, None)

    def finish_row(self, cells: list[str]) -> Row:
        first_number, _ = self.row_lines[0]
        self.row_lines.clear()
        return Row(first_number, cells)

    def finish_row_at_first_line(self, separator: str) -> Row:
        """The row's first line alone, with its quotes as plain text. The lines after it will be fed again."""
        _, first_line = self.row_lines[0]
        later_lines = self.row_lines[1:]
        self._put_back.extendleft(reversed(later_lines))
        return self.finish_row(first_line.split(separator))


def _rows(file: LocalFile, dialect: _Dialect) -> Iterator[Row]:
    """The rows of the file. A quote that is never closed properly is plain text, and doesn't swallow the rows below."""
    lines = _lines_from_first_filled(file)
    if dialect.has_separator_line:
        next(lines)
    feeder = _LineFeeder(lines)
    # After each stray quote, a new reader starts at the next line.
    while True:
        reader = csv.reader(feeder.feed(), delimiter=dialect.separator, skipinitialspace=dialect.is_padded, strict=True)
        try:
            for cells in reader:
                spans_lines = len(feeder.row_lines) > 1
                if spans_lines and not _may_be_one_row(feeder.row_lines, len(cells), dialect):
                    raise csv.Error("a stray quote has joined several rows")
                yield feeder.finish_row(cells)
            return
        except csv.Error:
            yield feeder.finish_row_at_first_line(dialect.separator)


def _may_be_one_row(lines: Sequence[NumberedLine], width: int, dialect: _Dialect) -> bool:
    """Whether lines that quotes have joined into a row of this width belong together."""
    if not dialect.may_span_lines:
        return False
    if dialect.separator != "\t" or width <= 1:
        return True
    # Plain TSV has no quoting, so a speech that runs over several rows can pass for one quoted cell.
    return not all(_is_whole_tsv_row(line, width) for _, line in lines)


def _is_whole_tsv_row(line: str, width: int) -> bool:
    return line.count("\t") == width - 1 and not line.startswith("\t")
