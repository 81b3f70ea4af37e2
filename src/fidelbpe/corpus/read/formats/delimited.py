"""CSV and TSV, as spreadsheets and scripts save them."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from fidelbpe.corpus.read import decoding, structured, tables
from fidelbpe.corpus.read.records import Account, Batches, LocalFile
from fidelbpe.corpus.read.tables import Row

_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?')
Lines = Iterable[tuple[int, str]]

csv.field_size_limit(max(csv.field_size_limit(), decoding.MAX_RECORD_CHARACTERS))


def read(file: LocalFile, account: Account) -> Batches:
    def lines() -> Iterator[tuple[int, str]]:
        return itertools.dropwhile(
            lambda line: not tables.filled([line[1]]), decoding.numbered_lines(file.text_blocks())
        )

    hint = _SEPARATOR_HINT.fullmatch(next(lines(), (0, ""))[1])
    separators = hint[1] if hint else ("\t" if file.format == "tsv" else ",") + ",;\t|"

    def rows(separator: str, is_padded: bool = False, may_span: bool = True) -> Iterator[Row]:
        return _rows(itertools.islice(lines(), bool(hint), None), separator, is_padded, may_span)

    samples = {separator: _sample(rows(separator)) for separator in dict.fromkeys(separators)}
    if not all(samples.values()):
        return iter(())
    separator, header, is_one_column = _layout(samples, file.settings.columns or ["text"])
    names = header[1][1:] if header else []
    is_padded = bool(names) and all(name.startswith(" ") for name in names)
    may_span = not (is_one_column and separator == "\t") or _are_long_cells_usual(samples[separator])

    def records(notes: list[str]) -> structured.Records:
        found = rows(separator, is_padded, may_span)
        return tables.records(
            map(_joining(separator), found) if is_one_column else found, _unpadded(header, is_padded), notes
        )

    return structured.read(records, file.settings.columns, account)


def _sample(rows: Iterable[Row]) -> list[Row]:
    return list(itertools.islice((row for row in rows if tables.filled(row[1])), tables.SAMPLE_ROWS))


def _layout(samples: dict[str, list[Row]], wanted: Sequence[str]) -> tuple[str, Row | None, bool]:
    """The separator, the header, and whether each row is a single cell, whatever marks it has."""
    named = [
        (separator, header) for separator, rows in samples.items() if (header := tables.named_header(rows, wanted))
    ]
    if named:
        separator, header = max(named, key=lambda found: tables.filled(found[1][1]))
        return separator, header, len(header[1]) == 1
    separator = max(samples, key=lambda separator: _agreement(samples[separator], separator))
    is_one_column = not _agreement(samples[separator], separator)
    sample = list(map(_joining(separator), samples[separator])) if is_one_column else samples[separator]
    return separator, tables.likely_header(sample), is_one_column


def _agreement(sample: list[Row], separator: str) -> float:
    """The share of rows that have the usual number of cells or one fewer, or 0 if this separator parts nothing."""
    widths = Counter(len(cells) for _, cells in sample)
    [(width, rows)] = widths.most_common(1)
    # Prose has commas and semicolons too, but with a space after them.
    is_spaced = all(cells[1].startswith(" ") for _, cells in sample if len(cells) > 1)
    is_prose = separator != "\t" and is_spaced and len(sample[0][1]) == 1
    optional = max(widths[width + 1], widths[width - 1] if width > 2 else 0)
    return 0 if width == 1 or is_prose else (rows + 0.9 * optional) / len(sample)


def _joining(separator: str) -> Callable[[Row], Row]:
    return lambda row: (row[0], [separator.join(row[1])] if any(row[1][1:]) else row[1][:1])


def _unpadded(header: Row | None, is_padded: bool) -> Row | None:
    return (header[0], [name.lstrip() for name in header[1]]) if header and is_padded else header


def _are_long_cells_usual(sample: list[Row]) -> bool:
    """Two stray quotes make one cell of many lines among many of one. A file that quotes its cells has more."""
    long_cells = sum("\n" in cells[0] for _, cells in sample)
    return long_cells > 1 and long_cells >= len(sample) / 5


def _rows(lines: Lines, separator: str, is_padded: bool, may_span: bool) -> Iterator[Row]:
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
                if len(taken) > 1 and (not may_span or (separator == "\t" and _are_rows(taken, len(cells)))):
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
    return width > 1 and all(line.count("\t") == width - 1 and line[0] != "\t" for _, line in lines)
