"""The model's file under gzip, bz2, xz or zstd."""

import io

from fidelbpe.storage import compression
from fidelbpe.tokenizer.backends import JSON_FILE, SENTENCEPIECE_FILE
from fidelbpe.tokenizer.forms.form import Export, Files, Form


def _write(export: Export) -> Files:
    method, backend = export.compress.format, export.backend
    if method == "none":
        return {}
    name = backend.filename + compression.SUFFIXES[method]
    return {name: compression.compress(backend.data, method, export.compress.level)}


def _is_a_copy(files: Files, export: Export) -> bool:
    [(name, data)] = files.items()
    return compression.opened(io.BytesIO(data), compression.split_suffix(name)[1]).read() == export.backend.data


_NAMES = tuple(name + suffix for name in (JSON_FILE, SENTENCEPIECE_FILE) for suffix in compression.SUFFIXES.values())
FORM = Form(_NAMES, _write, is_a_copy=_is_a_copy, holds_any=True)
