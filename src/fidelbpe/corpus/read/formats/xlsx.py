"""Excel workbooks. Each text cell of a row, in every sheet, is a document."""

from collections.abc import Iterator, Sequence
from typing import Any

import openpyxl

from fidelbpe.corpus.read import containers, structured, tables
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog, Records
from fidelbpe.corpus.read.tables import Row


def read(file: LocalFile, reading_log: ReadingLog) -> Batches:
    with containers.opened_zip(file, described_as="workbook") as stream:
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        missing_column_errors = []
        for sheet in workbook.worksheets:
            try:
                yield from _read_sheet(sheet, file.settings.columns, reading_log)
            except structured.NoSuchColumn as error:
                missing_column_errors.append(error)
                reading_log.notes.append(f"passed over the sheet {sheet.title!r}, which lacks that column")
        # A named column need not be in every sheet, but it must be in one.
        if missing_column_errors and reading_log.records == 0:
            raise Unreadable(str(missing_column_errors[0]))


def _read_sheet(sheet: Any, columns: Sequence[str], reading_log: ReadingLog) -> Batches:
    sheet.reset_dimensions()  # Some writers state the size wrongly, and rows past it would be lost.
    sample = tables.sample_of(_filled_rows(sheet))
    if not sample:
        return iter(())
    header = tables.named_header(sample, columns)
    if header is None:
        header = tables.likely_header(sample)

    def open_records(notes: list[str]) -> Records:
        return tables.records(_filled_rows(sheet), header, notes)

    return structured.read(open_records, columns, reading_log)


def _filled_rows(sheet: Any) -> Iterator[Row]:
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = ["" if value is None else str(value) for value in values]
        row = Row(number, cells)
        if row.filled_cells():
            yield row
