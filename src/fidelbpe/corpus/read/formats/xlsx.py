"""Excel workbooks: each text cell of each sheet's rows."""

import itertools
from collections.abc import Iterator
from typing import Any

import openpyxl

from fidelbpe.corpus.read import containers, fields, structured, tables
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.records import Account, Batches, LocalFile
from fidelbpe.corpus.read.tables import Row


def read(file: LocalFile, account: Account) -> Batches:
    with containers.opened_zip(file, "workbook") as stream:
        sheets, lacking = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets, []
        for sheet in sheets:
            try:
                yield from _read_sheet(sheet, file.settings.columns, account)
            except fields.NoSuchColumn as error:
                lacking.append(error)
                account.notes.append(f"passed over the sheet {sheet.title!r}, which lacks that column")
        if lacking and not account.records:
            raise Unreadable(str(lacking[0]))


def _read_sheet(sheet: Any, columns: tuple[str, ...], account: Account) -> Batches:
    sheet.reset_dimensions()  # Some writers state the size wrongly, and rows past it would be lost.

    def rows() -> Iterator[Row]:
        for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
            if tables.filled(cells := ["" if value is None else str(value) for value in values]):
                yield line, cells

    sample = list(itertools.islice(rows(), tables.SAMPLE_ROWS))
    if not sample:
        return iter(())
    header = tables.named_header(sample, columns or ["text"]) or tables.likely_header(sample)
    return structured.read(lambda notes: tables.records(rows(), header, notes), columns, account)
