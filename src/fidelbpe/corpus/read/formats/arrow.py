"""Arrow's stream and file formats, in which `datasets` saves its folders."""

import re

import pyarrow as pa

from fidelbpe.corpus.read import columnar, decoding
from fidelbpe.corpus.read.records import Account, Batches, LocalFile

_BATCH_ROWS = 8192


def read(file: LocalFile, account: Account) -> Batches:
    with columnar.explained("Arrow"), decoding.unpacked(file.path, file.compression, b"") as path:

        def opened() -> tuple[pa.Schema, Batches]:
            source = pa.OSFile(str(path))
            is_file = source.read(6) == b"ARROW1"
            source.seek(0)
            if is_file:
                indexed = pa.ipc.open_file(source)
                return indexed.schema, map(indexed.get_batch, range(indexed.num_record_batches))
            stream = pa.ipc.open_stream(source)
            return stream.schema, iter(stream)

        def batches(columns: list[str]) -> Batches:
            schema, stored = opened()
            with_text = [name for name in columns if re.search("string|binary", str(schema.field(name).type))]
            for batch in stored:
                batch.validate(full=True)
                yield from (batch.select(with_text).slice(at, _BATCH_ROWS) for at in range(0, len(batch), _BATCH_ROWS))

        yield from columnar.read(opened()[0], batches, file.settings.columns, account)
