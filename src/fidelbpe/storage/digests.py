"""The digests that name content."""

import hashlib
import json
from pathlib import Path
from typing import Any

# `hashlib.file_digest` clears a larger buffer for each file, which takes longer than a small file does.
_BLOCK_BYTES = 1 << 16


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint(value: Any) -> str:
    """The digest of anything that JSON can hold, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True)
    return sha256(text.encode())


def sha256_of_file(path: str | Path) -> str:
    state = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(_BLOCK_BYTES):
            state.update(block)
    return state.hexdigest()
