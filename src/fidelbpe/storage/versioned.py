"""Versioned JSON files: manifests, pointers and records."""

import json
from typing import Any

from fidelbpe import storage
from fidelbpe.errors import InputError

FORMAT = 1
Json = dict[str, Any]


class Damaged(InputError):
    """Unlike a file in a newer format, this one may be replaced."""


def dumps(value: Any, indent: int | None = 1) -> bytes:
    return (json.dumps(value, indent=indent, ensure_ascii=False) + "\n").encode("utf-8", "backslashreplace")


def dumps_versioned(document: Json, indent: int | None = 1) -> bytes:
    return dumps({"format": FORMAT, **document}, indent)


def write(location: str, document: Json, durable: bool = True, indent: int | None = 1) -> None:
    storage.write(location, dumps_versioned(document, indent), durable)


def read(location: str) -> Json | None:
    """The document, or None if there is no such file."""
    data = storage.read_if_there(location)
    return None if data is None else parse(data, location)


def parse(data: bytes, location: str) -> Json:
    try:
        document = json.loads(data)
        is_newer = document["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise Damaged(f"{location} is damaged.") from None
    if is_newer:
        raise InputError(f"{location} was written by a newer fidelbpe. Upgrade to read it.")
    return document


def read_if_sound(location: str) -> Json | None:
    """For files that can be made again: a damaged one counts as missing."""
    try:
        return read(location)
    except InputError:
        return None
