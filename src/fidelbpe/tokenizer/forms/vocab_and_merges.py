"""vocab.json and merges.txt, as GPT-2 was released."""

import json

from fidelbpe.tokenizer.forms.form import Export, Files, Form

VOCAB_FILE, MERGES_FILE = "vocab.json", "merges.txt"


def _write(export: Export) -> Files:
    model = export.bpe().document["model"]
    return {
        MERGES_FILE: "".join(["#version: 0.2\n", *(f"{left} {right}\n" for left, right in model["merges"])]).encode(),
        VOCAB_FILE: json.dumps(model["vocab"], ensure_ascii=False).encode(),
    }


def _is_a_copy(files: Files, export: Export) -> bool:
    model = export.bpe().document["model"]
    merges = [line.split(" ") for line in files[MERGES_FILE].decode().split("\n")[1:-1]]
    return merges == model["merges"] and json.loads(files[VOCAB_FILE]) == model["vocab"]


FORM = Form((MERGES_FILE, VOCAB_FILE), _write, is_a_copy=_is_a_copy)
