"""Records from CSV and TSV, as spreadsheets and scripts save them."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence

from fidelbpe.corpus import decoding, fields, structured
from fidelbpe.corpus.records import Account, Bad, Batches, LocalFile, Record

_SAMPLE_LINES = 200
_HEADER_ROWS = 30
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?')
Lines = Iterable[tuple[int, str]]

csv.field_size_limit(max(csv.field_size_limit(), decoding.MAX_RECORD_CHARACTERS))


def read(file: LocalFile, account: Account) -> Batches:
    usual, columns = "\t" if file.format == "tsv" else ",", file.settings.columns
    return structured.read(
        lambda notes: records(file.text_blocks(), usual, columns or ["text"], notes), columns, account
    )


def records(blocks: Iterator[str], usual: str, wanted: Sequence[str], notes: list[str]) -> Iterator[Record | Bad]:
    """`usual` is the separator that the extension suggests, and `wanted` the column names to look for."""
    lines = itertools.dropwhile(lambda line: not _filled([line[1]]), decoding.numbered_lines(blocks))
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    separators = list(dict.fromkeys(usual + ",;\t|"))
    if sample and (hint := _SEPARATOR_HINT.fullmatch(sample[0][1])):
        separators, sample = [hint[1]], sample[1:]
    tables = {separator: _filled_rows(sample, separator) for separator in separators}
    if not all(tables.values()):
        return
    separator, first_line, header = _named_header(tables, wanted) or _likely_header(tables)
    if titles := sum(line < first_line for line, _ in tables[separator]):
        notes.append(f"skipped {titles} title row(s) above line {first_line}")
    is_padded = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    rows = _rows(itertools.chain(sample[first_line - sample[0][0] :], lines), separator, is_padded)
    if _is_data(header, wanted):
        notes.append("found no header, so columns are named column1, column2, ...")
        header = [""] * len(header)
    else:
        next(rows)
    names = [name.strip() or f"column{number}" for number, name in enumerate(header, 1)]
    names = [name if name not in names[:at] else f"{name}_{at + 1}" for at, name in enumerate(names)]
    for line, cells in rows:
        if cells and [cells[0].removeprefix("\ufeff"), *cells[1:]] == header:
            continue  # Files joined with `cat` repeat it.
        if len(names) == 1 and any(cells[1:]):
            cells = [separator.join(cells)]
        if any(cell.strip() for cell in cells[len(names) :]):
            yield Bad(line, "more cells than the header has")
        elif cells:
            yield Record(line, dict(zip(names, cells, strict=False)))


def _rows(lines: Lines, separator: str, is_padded: bool = False) -> Iterator[tuple[int, list[str]]]:
    """A quote that is never closed properly is plain text, and doesn't swallow the rows below it."""
    source = iter(lines)
    again: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        size = 0
        while line := again.popleft() if again else next(source, None):
            size = size + len(line[1]) if taken else len(line[1])
            taken.append(line)
            if size > decoding.MAX_RECORD_CHARACTERS:
                raise decoding.too_long(taken[0][0])
            yield line[1] + "\n"

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=is_padded, strict=True):
                if separator == "\t" and _are_rows(taken, len(cells)):
                    raise csv.Error
                yield taken[0][0], cells
                taken.clear()
            return
        except csv.Error:
            yield taken[0][0], taken[0][1].split(separator)
            again.extendleft(reversed(taken[1:]))
            taken.clear()


def _are_rows(lines: Sequence[tuple[int, str]], width: int) -> bool:
    """Plain TSV has no quoting, so a speech over several rows can pass for one cell. Each row has all its tabs."""
    return len(lines) > 1 and width > 1 and all(line.count("\t") == width - 1 and line[0] != "\t" for _, line in lines)


Table = list[tuple[int, list[str]]]


def _filled_rows(sample: Lines, separator: str) -> Table:
    return [(line, cells) for line, cells in _rows(sample, separator) if _filled(cells)]


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip(" \t,;|")) for cell in cells)


def _named_header(tables: dict[str, Table], wanted: Sequence[str]) -> tuple[str, int, list[str]] | None:
    """The widest row that has a wanted name and is wider than any title above it, or as wide and plainly no data."""
    found = []
    for separator, rows in tables.items():
        widest, is_only = 0, sum(_has_name(cells, wanted) for _, cells in rows) == 1
        for line, cells in rows[:_HEADER_ROWS]:
            is_plain = (
                is_only
                and _filled(cells) == widest
                and all(cell.strip().isidentifier() and cell.isascii() for cell in cells)
            )
            if _has_name(cells, wanted) and (_filled(cells) > widest or widest == 1 or is_plain):
                found.append((separator, line, cells))
            widest = max(widest, _filled(cells))
    return max(found, key=lambda header: _filled(header[2]), default=None)


def _likely_header(tables: dict[str, Table]) -> tuple[str, int, list[str]]:
    """Take the separator that gives most rows the same width, and the first row that fills that width."""

    def agreement(separator: str) -> tuple[int, float]:
        width, rows = Counter(len(cells) for _, cells in tables[separator]).most_common(1)[0]
        # Prose has commas and semicolons too, but with a space after them.
        seconds = [cells[1] for _, cells in tables[separator] if len(cells) > 1]
        is_prose = (
            separator != "\t" and all(cell.startswith(" ") for cell in seconds) and starts_with_one_cell(separator)
        )
        return (1, 0) if width == 1 or is_prose else (width, rows / len(tables[separator]))

    def starts_with_one_cell(separator: str) -> bool:
        return len(tables[separator][0][1]) == 1

    separator = max(tables, key=lambda separator: agreement(separator)[1])
    rows, width = tables[separator], agreement(separator)[0]
    if width == 1:
        return separator, rows[0][0], [separator.join(rows[0][1])]
    enough = min(max(2, width - 1), max(_filled(cells) for _, cells in rows))
    first = next(row for row in rows if _filled(row[1]) >= enough)
    # A spreadsheet pads a title on the right, whereas a header lacks a name on the left, above an index.
    full = next((row for row in rows[:_HEADER_ROWS] if _filled(row[1]) == width), first)
    is_title = _filled(first[1]) < width and _filled(first[1][:1]) and not _is_data(full[1], ())
    return separator, *(full if is_title else first)


def _has_name(cells: Sequence[str], wanted: Sequence[str]) -> bool:
    return not set(map(fields.plain, cells)).isdisjoint(map(fields.plain, wanted))


def _is_data(cells: Sequence[str], wanted: Sequence[str]) -> bool:
    """Headers are neither numbers nor sentences."""
    if _has_name(cells, wanted):
        return False
    return any(cell.strip().isdigit() or fields.is_sentence(cell) for cell in cells)
