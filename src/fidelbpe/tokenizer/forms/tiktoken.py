"""The ranks and the pattern that tiktoken takes."""

import base64
import json
from collections.abc import Sequence

from fidelbpe.storage import versioned
from fidelbpe.storage.versioned import Json
from fidelbpe.text import bytelevel
from fidelbpe.tokenizer.forms.form import CannotHold, Export, Files, Form, Ids

RANKS_FILE, SETTINGS_FILE = "tokenizer.tiktoken", "tiktoken.json"


def _write(export: Export) -> Files:
    backend = export.bpe()
    pattern = _pattern(backend.document)
    if not pattern:
        raise CannotHold("tiktoken takes only byte-level BPE with one regex and no normalizer")
    special = set(backend.specials.values())
    ranks = b"".join(
        b"%s %d\n" % (base64.b64encode(token), number)
        for number, token in enumerate(backend.vocabulary)
        if number not in special
    )
    settings = {"pat_str": pattern, "special_tokens": backend.specials}
    return {RANKS_FILE: ranks, SETTINGS_FILE: versioned.dumps_versioned(settings)}


def _pattern(document: Json) -> str | None:
    rule = document["pre_tokenizer"] or {}
    *splits, last = rule.get("pretokenizers") or [rule]
    if document["normalizer"] or last.get("type") != "ByteLevel" or last["add_prefix_space"]:
        return None
    if last["use_regex"]:
        return None if splits else bytelevel.GPT2_PATTERN
    return splits[0].get("pattern", {}).get("Regex") if len(splits) == 1 else None


def _encode(files: Files, export: Export, texts: Sequence[str]) -> Ids:
    import tiktoken

    lines = (line.split(b" ") for line in files[RANKS_FILE].splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    if any(bytes([byte]) not in ranks for byte in range(256)):
        raise ValueError("tiktoken needs all 256 bytes")
    settings = json.loads(files[SETTINGS_FILE])
    encoding = tiktoken.Encoding(
        RANKS_FILE, pat_str=settings["pat_str"], mergeable_ranks=ranks, special_tokens=settings["special_tokens"]
    )
    return [encoding.encode_ordinary(text) for text in texts]


# tiktoken has another regex engine and another way to merge, so it may differ even on a tokenizer of ours.
FORM = Form((RANKS_FILE, SETTINGS_FILE), _write, encode=_encode, holds_ours=False)
