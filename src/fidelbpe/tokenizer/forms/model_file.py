"""The tokenizer's own file: tokenizer.json, or SentencePiece's tokenizer.model."""

import json
from collections.abc import Sequence

import tokenizers

from fidelbpe.tokenizer import backends
from fidelbpe.tokenizer.backends import JSON_FILE, SENTENCEPIECE_FILE, Backend, JsonBackend
from fidelbpe.tokenizer.forms.form import Export, Files, Form, Ids


def ids_without_dropout(backend: Backend, texts: Sequence[str]) -> Ids:
    """BPE dropout skips merges at random, so forms are compared with it off."""
    if isinstance(backend, JsonBackend) and getattr(backend.stock.model, "dropout", None):
        steady = backend.document | {"model": backend.document["model"] | {"dropout": None}}
        backend = JsonBackend(tokenizers.Tokenizer.from_str(json.dumps(steady)))
    return backend.encode(texts, allow_special=False)


def _write(export: Export) -> Files:
    return {export.backend.filename: export.backend.data}


def _encode(files: Files, export: Export, texts: Sequence[str]) -> Ids:
    model = tokenizers.Tokenizer.from_buffer(files[JSON_FILE]) if JSON_FILE in files else files[SENTENCEPIECE_FILE]
    return ids_without_dropout(backends.of(model), texts)


FORM = Form((JSON_FILE, SENTENCEPIECE_FILE), _write, encode=_encode, holds_any=True)
