"""vocab.txt, as BERT was released."""

from fidelbpe.tokenizer.backends import JsonBackend
from fidelbpe.tokenizer.forms.form import Export, Files, Form

FILE = "vocab.txt"


def _write(export: Export) -> Files:
    backend = export.backend
    if not isinstance(backend, JsonBackend) or backend.document["model"]["type"] != "WordPiece":
        return {}
    return {FILE: "".join(f"{backend.spelling(number)}\n" for number in range(backend.size)).encode()}


FORM = Form((FILE,), _write)
