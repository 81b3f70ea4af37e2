"""The model's file under gzip, bz2, xz or zstd."""

import io

from fidelbpe.storage import compression
from fidelbpe.tokenizer.backends import JSON_FILE, SENTENCEPIECE_FILE
from fidelbpe.tokenizer.forms.form import Export, Files, Form


def _possible_names() -> tuple[str, ...]:
    names = []
    for model_file in (JSON_FILE, SENTENCEPIECE_FILE):
        for suffix in compression.SUFFIXES.values():
            names.append(model_file + suffix)
    return tuple(names)


def _write(export: Export) -> Files:
    method = export.compress.format
    if method == "none":
        return {}
    name = export.backend.filename + compression.SUFFIXES[method]
    data = compression.compress(export.backend.data, method, level=export.compress.level)
    return {name: data}


def _is_a_copy(files: Files, export: Export) -> bool:
    [data] = files.values()
    stream = compression.opened(io.BytesIO(data), export.compress.format)
    return stream.read() == export.backend.data


FORM = Form(names=_possible_names(), write=_write, is_a_copy=_is_a_copy, must_hold_others=True)
