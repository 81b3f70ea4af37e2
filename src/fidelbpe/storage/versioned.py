"""JSON files that state the version of their format: manifests, pointers and records."""

import json
from typing import Any

from fidelbpe import storage
from fidelbpe.errors import InputError

FORMAT = 1
Json = dict[str, Any]


class Damaged(InputError):
    """The file can't be parsed. Unlike a file in a newer format, it may be replaced."""


def dumps(value: Any, *, indent: int | None = 1) -> bytes:
    text = json.dumps(value, indent=indent, ensure_ascii=False) + "\n"
    # A lone surrogate, as in a file name that is not UTF-8, becomes an escape that JSON reads back.
    return text.encode("utf-8", errors="backslashreplace")


def dumps_versioned(document: Json, *, indent: int | None = 1) -> bytes:
    return dumps({"format": FORMAT, **document}, indent=indent)


def write(location: str, document: Json, *, durable: bool = True, indent: int | None = 1) -> None:
    data = dumps_versioned(document, indent=indent)
    storage.write(location, data, durable=durable)


def read(location: str) -> Json | None:
    """The document, or None if there is no such file."""
    data = storage.read_if_there(location)
    if data is None:
        return None
    return parse(data, location)


def read_if_sound(location: str) -> Json | None:
    """Like `read`, for a file that can be made again: one that is damaged or too new counts as missing."""
    try:
        return read(location)
    except InputError:
        return None


def parse(data: bytes, location: str) -> Json:
    try:
        document = json.loads(data)
        is_newer = document["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise Damaged(f"{location} is damaged.") from None
    if is_newer:
        raise InputError(f"{location} was written by a newer fidelbpe. Upgrade to read it.")
    return document
