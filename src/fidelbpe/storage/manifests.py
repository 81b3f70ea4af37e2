"""How a release is recognised and checked: its manifest, and the pointer to the latest one under a name."""

import logging
import re
from typing import NamedTuple

from fidelbpe import storage
from fidelbpe.errors import InputError
from fidelbpe.storage import versioned
from fidelbpe.storage.urls import basename, is_web, join
from fidelbpe.storage.versioned import Json

log = logging.getLogger(__name__)
MANIFEST, POINTER = "manifest.json", "latest.json"
VERSION = re.compile(r"v(\d+)-[0-9a-f]{8}")
_REQUIRED = {
    "name": str,
    "version": str,
    "created": str,
    "identity": str,
    "recipe": str,
    "vocab_size": int,
    "files": dict,
}


class Pointer(NamedTuple):
    version: str | None
    withdrawn: list[str]
    is_lost: bool = False  # latest.json is missing or damaged, and this is what stands in for it.


def pointer(home: str) -> Pointer:
    """Without a sound latest.json, the store's copy of it counts, or else the newest whole release."""
    if found := _read_pointer(join(home, POINTER)):
        return found
    copy = pointer_copy(home)
    if found := _read_pointer(copy) if copy else None:
        return found._replace(is_lost=True)
    newest = next((version for version in reversed(version_names(home)) if is_whole(join(home, version))), None)
    return Pointer(newest, [], is_lost=newest is not None)


def pointer_copy(home: str) -> str | None:
    """Where a store keeps its second copy, so that a lost pointer doesn't undo a rollback."""
    store, _, name = home.rstrip("/").rpartition("releases/")
    return f"{store}records/{name}/{POINTER}" if name and "/" not in name and store[-1:] in ("", "/") and _ else None


def latest(home: str) -> str | None:
    return pointer(home).version


def warn_if_lost(home: str, found: Pointer) -> None:
    if found.is_lost:
        log.warning(
            "%s is missing or damaged, so %s is taken for the latest. `fidelbpe rollback %s %s` writes it again.",
            *(join(home, POINTER), found.version, basename(home), found.version),
        )


def number(version: str) -> int:
    return int(version[1:].partition("-")[0])


def version_names(home: str) -> list[str]:
    """Oldest first, finished or not. A web server can't be asked what it has."""
    return [] if is_web(home) else sorted(filter(VERSION.fullmatch, storage.names(home)), key=number)


def manifest(folder: str) -> Json | None:
    """None if the folder is not a finished release of ours."""
    data = storage.read_if_there(join(folder, MANIFEST))
    if data is None or not (b'"fidelbpe"' in data or VERSION.fullmatch(basename(folder))):
        return None
    return parse(data, join(folder, MANIFEST))


def parse(data: bytes, location: str) -> Json:
    found = versioned.parse(data, location)
    if not all(isinstance(found.get(key), kind) for key, kind in _REQUIRED.items()):
        raise InputError(f"{location} is damaged.")
    return found


def is_whole(folder: str) -> bool:
    try:
        listed = manifest(folder)
    except InputError:
        return False
    return listed is not None and storage.match_digests(folder, listed["files"])


def _read_pointer(location: str) -> Pointer | None:
    try:
        found = versioned.read(location) or {}
    except versioned.Damaged:
        return None
    version, withdrawn = found.get("version"), found.get("withdrawn")
    is_sound = isinstance(version, str) and VERSION.fullmatch(version) and isinstance(withdrawn, list)
    return Pointer(found["version"], found["withdrawn"]) if is_sound else None
