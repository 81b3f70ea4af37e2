"""The ranks and the pattern that tiktoken takes."""

import base64
import json
from collections.abc import Sequence

from fidelbpe.storage import versioned
from fidelbpe.storage.versioned import Json
from fidelbpe.text import bytelevel
from fidelbpe.tokenizer.forms.form import CannotHold, Export, Files, Form, Ids, pre_tokenizer_steps

RANKS_FILE = "tokenizer.tiktoken"
SETTINGS_FILE = "tiktoken.json"


def _write(export: Export) -> Files:
    backend = export.bpe()
    pattern = _splitting_pattern(backend.document)
    if not pattern:
        raise CannotHold("tiktoken takes only byte-level BPE with one regex and no normalizer")
    lines = []
    for token_id, token in enumerate(backend.vocabulary):
        if token_id not in backend.special_ids:
            token_in_base64 = base64.b64encode(token)
            lines.append(b"%s %d\n" % (token_in_base64, token_id))
    settings = {"pat_str": pattern, "special_tokens": backend.specials}
    return {RANKS_FILE: b"".join(lines), SETTINGS_FILE: versioned.dumps_versioned(settings)}


def _splitting_pattern(document: Json) -> str | None:
    """The one regex that splits the text, or None if the tokenizer does anything else to it before merging."""
    if document["normalizer"]:
        return None
    *splits, last_step = pre_tokenizer_steps(document)
    if last_step.get("type") != "ByteLevel" or last_step["add_prefix_space"]:
        return None
    if last_step["use_regex"]:  # Then the step itself splits by GPT-2's regex, which must be the only one.
        return None if splits else bytelevel.GPT2_PATTERN
    if len(splits) != 1:
        return None
    pattern = splits[0].get("pattern", {})
    return pattern.get("Regex")


def _encode(files: Files, texts: Sequence[str]) -> Ids:
    import tiktoken

    ranks = {}
    for line in files[RANKS_FILE].splitlines():
        token, rank = line.split(b" ")
        ranks[base64.b64decode(token)] = int(rank)
    for byte in range(256):
        if bytes([byte]) not in ranks:
            raise ValueError("tiktoken needs all 256 bytes")
    settings = json.loads(files[SETTINGS_FILE])
    encoding = tiktoken.Encoding(
        name=RANKS_FILE,
        pat_str=settings["pat_str"],
        mergeable_ranks=ranks,
        special_tokens=settings["special_tokens"],
    )
    return [encoding.encode_ordinary(text) for text in texts]


# tiktoken has another regex engine and another way to merge, so it may differ even on a tokenizer of ours.
FORM = Form(names=(RANKS_FILE, SETTINGS_FILE), write=_write, encode=_encode, must_hold_ours=False)
