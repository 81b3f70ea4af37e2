"""The releases under one name: version folders that never change, and a pointer to the latest."""

import os
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager

from fidelbpe import storage
from fidelbpe.errors import InputError
from fidelbpe.storage import locks, versioned
from fidelbpe.storage.faults import explained
from fidelbpe.storage.manifests import MANIFEST, POINTER, VERSION, is_whole, latest, manifest, pointer
from fidelbpe.storage.urls import join
from fidelbpe.storage.versioned import Json


def home(out: str, name: str) -> str:
    return join(out, "releases", name)


def records(out: str, name: str, *inside: str) -> str:
    """What stays beside a name's releases and is never published."""
    return join(out, "records", name, *inside)


def names(out: str) -> list[str]:
    releases = join(out, "releases")
    return [name for name in storage.names(releases) if storage.kind(join(releases, name)) == "directory"]


def versions(home: str) -> dict[str, Json]:
    """The manifest of each finished release, oldest first."""
    numbered = sorted((int(match[1]), name) for name in storage.names(home) if (match := VERSION.fullmatch(name)))
    return {name: found for _, name in numbered if (found := manifest(join(home, name)))}


def next_version(home: str, identity: str) -> str:
    """The digest in the name keeps two runs apart on stores that have no locks."""
    numbers = [int(version[1:].partition("-")[0]) for version in versions(home)]
    return f"v{max(numbers, default=0) + 1}-{identity[:8]}"


def _check_whole(folder: str) -> None:
    if not is_whole(folder):
        raise InputError(f"{folder} is damaged: its files don't match its manifest.")


def read(folder: str) -> dict[str, bytes]:
    _check_whole(folder)
    names = [*(manifest(folder) or {})["files"], MANIFEST]
    return {name: storage.read(join(folder, name)) for name in names}


def write(folder: str, files: Mapping[str, bytes]) -> None:
    """On a disk the folder appears in one rename. Elsewhere it counts once its manifest, written last, is there."""
    path = storage.local_path(folder)
    draft = path.with_name(f".{path.name}{storage.UNFINISHED}") if path and not path.exists() else None
    if draft:
        shutil.rmtree(draft, ignore_errors=True)
    for name in sorted(files, key=lambda name: (name == MANIFEST, name.startswith("tokenizer."))):
        storage.write(join(str(draft or folder), name), files[name])
    if draft and path:
        with explained(folder):
            os.rename(draft, path)


def point(home: str, version: str, withdrawn: list[str]) -> None:
    versioned.write(join(home, POINTER), {"version": version, "withdrawn": withdrawn})


def roll_back(home: str, version: str | None) -> str:
    """Point `latest` at a version, or at the one before. Newer ones are withdrawn, so no rerun restores them."""
    with locked(home):
        known, current, withdrawn = list(versions(home)), latest(home), pointer(home)["withdrawn"]
        if version is None:
            before = known[: known.index(current)] if current in known else []
            older = [name for name in before if name not in withdrawn]
            if not older:
                raise InputError(f"{home} has no release before the latest one.")
            version = older[-1]
        matches = [name for name in known if version in (name, name.partition("-")[0])]
        if len(matches) != 1:
            raise InputError(f"'{version}' doesn't name one release. {home} has: {', '.join(known) or 'none'}.")
        _check_whole(join(home, matches[0]))
        at = known.index(matches[0])
        point(home, matches[0], [*(name for name in known[:at] if name in withdrawn), *known[at + 1 :]])
        return matches[0]


def locked(home: str) -> AbstractContextManager[None]:
    """The lock of a store is among its records, so that a rejected candidate leaves nothing in `releases`."""
    out, _, name = home.rpartition("/releases/")
    return locks.holding(join(out, "records", f"{name}.lock"))


def mirror(folder: str, target_home: str) -> None:
    """Make a release the latest at another destination. Doing it again changes nothing."""
    version = folder.rpartition("/")[2]
    with locks.holding(join(target_home, ".lock")):
        if not is_whole(join(target_home, version)):
            write(join(target_home, version), read(folder))
        if latest(target_home) != version:
            point(target_home, version, [])
