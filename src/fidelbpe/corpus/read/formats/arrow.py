"""Arrow's stream and file formats, in which `datasets` saves its folders."""

from functools import partial
from pathlib import Path

import pyarrow as pa

from fidelbpe.corpus.read import columnar, decoding
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog, Records

_FILE_FORMAT_MAGIC = b"ARROW1"
_BATCH_ROWS = 8192


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    with columnar.explaining_damage("Arrow"), decoding.decompressed(file.path, file.compression) as path:
        schema, _ = _opened(path)
        read_columns = partial(_read_columns, path)
        yield from columnar.read(schema, read_columns, layout, reading_log, keep=file.settings.keep)


def records(file: LocalFile, layout: FileLayout) -> Records:
    with columnar.explaining_damage("Arrow"), decoding.decompressed(file.path, file.compression) as path:
        schema, _ = _opened(path)
        yield from columnar.records(schema, partial(_read_columns, path))


def _opened(path: Path) -> tuple[pa.Schema, Batches]:
    """Either format may have either extension, so the first bytes say which this is."""
    source = pa.OSFile(str(path))
    magic = source.read(len(_FILE_FORMAT_MAGIC))
    source.seek(0)
    if magic == _FILE_FORMAT_MAGIC:
        file = pa.ipc.open_file(source)
        batches = (file.get_batch(number) for number in range(file.num_record_batches))
        return file.schema, batches
    stream = pa.ipc.open_stream(source)
    return stream.schema, iter(stream)


def _read_columns(path: Path, names: list[str], whole_names: list[str]) -> Batches:
    """Batches of the columns in `whole_names`, and of those in `names` that can hold text."""
    schema, stored_batches = _opened(path)
    text_columns = [name for name in names if _can_hold_text(schema.field(name))]
    for stored_batch in stored_batches:
        stored_batch.validate(full=True)  # Opening a file checks neither its offsets nor its UTF-8.
        batch = stored_batch.select(list(dict.fromkeys(text_columns + whole_names)))
        for start in range(0, len(stored_batch), _BATCH_ROWS):
            yield batch.slice(start, _BATCH_ROWS)


def _can_hold_text(column: pa.Field) -> bool:
    """A type's name includes those of the types inside it, as in "list<item: string>"."""
    type_name = str(column.type)
    return "string" in type_name or "binary" in type_name
