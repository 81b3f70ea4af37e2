"""vocab.json and merges.txt, as GPT-2 was released."""

import json
from collections.abc import Sequence

from fidelbpe.tokenizer.forms import model_file
from fidelbpe.tokenizer.forms.form import Export, Files, Form, Ids

VOCAB_FILE, MERGES_FILE = "vocab.json", "merges.txt"


def _write(export: Export) -> Files:
    model = export.bpe().document["model"]
    return {
        MERGES_FILE: "".join(["#version: 0.2\n", *(f"{left} {right}\n" for left, right in model["merges"])]).encode(),
        VOCAB_FILE: json.dumps(model["vocab"], ensure_ascii=False).encode(),
    }


def _encode(files: Files, export: Export, texts: Sequence[str]) -> Ids:
    document = export.bpe().document
    merges = [line.split(" ") for line in files[MERGES_FILE].decode().split("\n")[1:-1]]
    model = document["model"] | {"vocab": json.loads(files[VOCAB_FILE]), "merges": merges}
    return model_file.ids_of_document(document | {"model": model}, texts)


FORM = Form((MERGES_FILE, VOCAB_FILE), _write, encode=_encode)
