"""The one step that looks at a file and decides how to read it. A setting replaces any part of that.

| Part | Decided in | Setting |
|---|---|---|
| The format | `file_format` | `input.format` |
| The delimiter | `delimiter` | `input.delimiter` |
| The header | `header` | `input.header` |
| The fields with the text | `nesting` and `text_fields` | `input.columns` |
"""

from dataclasses import replace

from fidelbpe.corpus.read import formats
from fidelbpe.corpus.read.decide import delimiter, file_format, header, nesting, text_fields
from fidelbpe.corpus.read.decide.text_fields import NoSuchColumn
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import LocalFile, ReadingLog


def layouts_of(file: LocalFile, reading_log: ReadingLog) -> list[FileLayout]:
    """One layout, or one for each sheet of a workbook."""
    layout = FileLayout(file_format.of(file))
    if layout.format == "xlsx":
        return _layouts_of_sheets(file, reading_log)
    if layout.format == "conll":
        return [file_format.with_word_column(file, layout)]
    if layout.format in ("csv", "tsv"):
        layout = delimiter.added_to(layout, file)
        layout = _with_header(file, layout, reading_log)
    if formats.FORMATS[layout.format].has_fields:
        layout = _with_fields(file, layout)
    return [layout]


def _layouts_of_sheets(file: LocalFile, reading_log: ReadingLog) -> list[FileLayout]:
    """A named column need not be in every sheet, but it must be in one."""
    layouts = []
    errors = []
    for sheet in formats.module_of("xlsx").sheet_names(file):
        layout = _with_header(file, FileLayout("xlsx", sheet=sheet), reading_log)
        try:
            layouts.append(_with_fields(file, layout))
        except NoSuchColumn as error:
            errors.append(error)
            reading_log.notes.append(f"passed over the sheet {sheet!r}, which lacks that column")
    if errors and not any(layout.fields for layout in layouts):
        raise errors[0]
    return layouts


def _with_header(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> FileLayout:
    rows = formats.module_of(layout.format).rows(file, layout)
    sample = header.sample_of(rows)
    layout = header.added_to(layout, sample, file.settings)
    titles = [row for row in sample if row.line < (layout.header or 0)]
    if titles:
        reading_log.notes.append(f"skipped {len(titles)} title row(s) above the header")
    return layout


def _with_fields(file: LocalFile, layout: FileLayout) -> FileLayout:
    reader = formats.module_of(layout.format)
    if layout.format in ("json", "jsonl"):
        layout = nesting.with_column_names(layout, reader.records(file, layout), file.settings)
    is_nested_parquet = layout.format == "parquet" and reader.has_nested_columns(file)
    if layout.format in ("json", "jsonl", "arrow") or is_nested_parquet:
        keyed_objects = nesting.keyed_objects(reader.records(file, layout), file.settings.columns)
        layout = replace(layout, keyed_objects=keyed_objects)
    return text_fields.added_to(layout, reader.records(file, layout), file.settings.columns)
