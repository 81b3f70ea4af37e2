"""The tokenizer's own file: tokenizer.json, or SentencePiece's tokenizer.model."""

import json
from collections.abc import Sequence

import tokenizers

from fidelbpe.tokenizer.backends import JSON_FILE, SENTENCEPIECE_FILE, Backend, JsonBackend, SentencePieceBackend
from fidelbpe.tokenizer.forms.form import Export, Files, Form, Ids


def ids_without_dropout(backend: Backend, texts: Sequence[str]) -> Ids:
    """BPE dropout skips merges at random, so forms are compared with it off."""
    # Only a BPE model has the attribute `dropout`.
    if isinstance(backend, JsonBackend) and getattr(backend.stock.model, "dropout", None):
        model = backend.document["model"] | {"dropout": None}
        document = backend.document | {"model": model}
        stock = tokenizers.Tokenizer.from_str(json.dumps(document))
        backend = JsonBackend(stock)
    return backend.encode(texts, allow_special=False)


def _write(export: Export) -> Files:
    return {export.backend.filename: export.backend.data}


def _read(files: Files) -> Backend:
    if JSON_FILE in files:
        return JsonBackend(tokenizers.Tokenizer.from_buffer(files[JSON_FILE]))
    return SentencePieceBackend(files[SENTENCEPIECE_FILE])


def _encode(files: Files, texts: Sequence[str]) -> Ids:
    return ids_without_dropout(_read(files), texts)


FORM = Form(names=(JSON_FILE, SENTENCEPIECE_FILE), write=_write, encode=_encode, must_hold_others=True)
