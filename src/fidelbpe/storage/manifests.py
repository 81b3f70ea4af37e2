"""How a release is recognised and checked: its manifest, and the pointer to the latest one under a name."""

import re

from fidelbpe import storage
from fidelbpe.errors import InputError
from fidelbpe.storage import versioned
from fidelbpe.storage.urls import join
from fidelbpe.storage.versioned import Json

MANIFEST, POINTER = "manifest.json", "latest.json"
VERSION = re.compile(r"v(\d+)-[0-9a-f]{8}")


def pointer(home: str) -> Json:
    found = versioned.read(join(home, POINTER)) or {"version": None, "withdrawn": []}
    if "withdrawn" not in found or not VERSION.fullmatch(found.get("version") or "v0-00000000"):
        raise InputError(f"{join(home, POINTER)} is damaged. Remove it, then use `fidelbpe rollback`.")
    return found


def latest(home: str) -> str | None:
    return pointer(home)["version"]


def manifest(folder: str) -> Json | None:
    """None if the folder is not a finished release of ours."""
    data = storage.read_if_there(join(folder, MANIFEST))
    return versioned.parse(data, join(folder, MANIFEST)) if data and b'"fidelbpe"' in data else None


def is_whole(folder: str) -> bool:
    listed = manifest(folder)
    return listed is not None and storage.match_digests(folder, listed["files"])
