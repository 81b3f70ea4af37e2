"""vocab.json and merges.txt, as GPT-2 was released."""

import json

from fidelbpe.tokenizer.forms.form import Export, Files, Form

VOCAB_FILE = "vocab.json"
MERGES_FILE = "merges.txt"
_MERGES_HEADER = "#version: 0.2\n"


def _write(export: Export) -> Files:
    model = export.bpe().document["model"]
    merge_lines = [f"{left} {right}\n" for left, right in model["merges"]]
    merges_text = _MERGES_HEADER + "".join(merge_lines)
    vocab_text = json.dumps(model["vocab"], ensure_ascii=False)
    return {MERGES_FILE: merges_text.encode(), VOCAB_FILE: vocab_text.encode()}


def _is_a_copy(files: Files, export: Export) -> bool:
    """Read the files back. They differ from the model if a token holds a space or a newline, which part the merges."""
    model = export.bpe().document["model"]
    merges_text = files[MERGES_FILE].decode().removesuffix("\n")
    _header, *merge_lines = merges_text.split("\n")
    merges = [line.split(" ") for line in merge_lines]
    vocab = json.loads(files[VOCAB_FILE])
    return merges == model["merges"] and vocab == model["vocab"]


FORM = Form(names=(MERGES_FILE, VOCAB_FILE), write=_write, is_a_copy=_is_a_copy)
