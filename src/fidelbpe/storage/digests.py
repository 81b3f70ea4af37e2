"""The digests that name content."""

import hashlib
import json
from pathlib import Path
from typing import Any


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint(value: Any) -> str:
    """The digest of anything that JSON can hold, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True)
    return sha256(text.encode())


def sha256_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
