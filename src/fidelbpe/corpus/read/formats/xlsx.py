"""Excel workbooks. Each text cell of a row, in every sheet, is a document."""

import io
import warnings
from collections.abc import Iterator
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from fidelbpe.corpus.read import containers, fields, tables
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog, Records
from fidelbpe.corpus.read.tables import Row


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    return fields.batches(records(file, layout), layout, reading_log, keep=file.settings.keep)


def records(file: LocalFile, layout: FileLayout) -> Records:
    return tables.records(rows(file, layout), layout)


def sheet_names(file: LocalFile) -> list[str]:
    return [sheet.title for sheet in _workbook(file).worksheets]


def rows(file: LocalFile, layout: FileLayout) -> Iterator[Row]:
    sheet = _workbook(file)[layout.sheet]
    sheet.reset_dimensions()  # Some writers state the size wrongly, and rows past it would be lost.
    with containers.explaining_damage("workbook"):
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            row = Row(number, [_as_text(value) for value in values])
            if row.filled_cells():
                yield row


def _workbook(file: LocalFile) -> Any:
    """Opening one reads all its strings, so that is done once for a file."""
    if "workbook" not in file.opened:
        with containers.opened_zip(file, described_as="workbook") as stream, warnings.catch_warnings(action="ignore"):
            content = io.BytesIO(stream.read())
            file.opened["workbook"] = openpyxl.load_workbook(content, read_only=True, data_only=True)
    return file.opened["workbook"]


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    text = unescape(str(value))  # Excel writes a carriage return as _x000D_.
    return text.replace("\r\n", "\n")
