"""CSV and TSV, as spreadsheets and scripts save them. Each text cell of a row is a document."""

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterator, Sequence

from fidelbpe.config.input import NO_DELIMITER
from fidelbpe.corpus.read import decoding, fields, tables
from fidelbpe.corpus.read.decoding import NumberedLine
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog, Records
from fidelbpe.corpus.read.tables import Row

DECLARATION = re.compile(r'"?sep=(?P<delimiter>.)"?')
_UNUSED_CHARACTER = "\uffff"  # `csv` needs a delimiter even for one column.

csv.field_size_limit(max(csv.field_size_limit(), decoding.MAX_RECORD_CHARACTERS))


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    return fields.batches(records(file, layout), layout, reading_log, keep=file.settings.keep)


def records(file: LocalFile, layout: FileLayout) -> Records:
    return tables.records(rows(file, layout), layout)


def rows(file: LocalFile, layout: FileLayout) -> Iterator[Row]:
    """A quote that is never closed properly is plain text, and doesn't swallow the rows below."""
    delimiter = _UNUSED_CHARACTER if layout.delimiter in (None, NO_DELIMITER) else str(layout.delimiter)
    lines = itertools.dropwhile(_is_before_the_table, file.numbered_lines())
    feeder = _LineFeeder(lines)
    # After each stray quote, a new reader starts at the next line.
    while True:
        reader = csv.reader(
            feeder.feed(),
            delimiter=delimiter,
            quotechar=layout.quote,
            escapechar=layout.escape,
            skipinitialspace=layout.is_padded,
            strict=True,
        )
        try:
            for cells in reader:
                spans_lines = len(feeder.row_lines) > 1
                if spans_lines and not _may_be_one_row(feeder.row_lines, len(cells), layout):
                    raise csv.Error("a stray quote has joined several rows")
                yield feeder.finish_row(cells)
            return
        except csv.Error:
            yield feeder.finish_row_at_first_line(delimiter)


def _is_before_the_table(numbered_line: NumberedLine) -> bool:
    _, line = numbered_line
    return not tables.is_filled(line) or bool(DECLARATION.fullmatch(line))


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

    def finish_row_at_first_line(self, delimiter: str) -> Row:
        """The row's first line alone, with its quotes as plain text. The lines after it will be fed again."""
        _, first_line = self.row_lines[0]
        later_lines = self.row_lines[1:]
        self._put_back.extendleft(reversed(later_lines))
        return self.finish_row(first_line.split(delimiter))


def _may_be_one_row(lines: Sequence[NumberedLine], width: int, layout: FileLayout) -> bool:
    """Whether lines that quotes have joined into a row of this width belong together."""
    if not layout.may_span_lines:
        return False
    if layout.delimiter != "\t" or width <= 1:
        return True
    # Plain TSV has no quoting, so a speech that runs over several rows can pass for one quoted cell.
    return not all(_is_whole_tsv_row(line, width) for _, line in lines)


def _is_whole_tsv_row(line: str, width: int) -> bool:
    return line.count("\t") == width - 1 and not line.startswith("\t")
