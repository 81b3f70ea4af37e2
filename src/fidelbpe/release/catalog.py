"""The releases under one name: version folders that never change, and a pointer to the latest."""

import logging
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager

from fidelbpe import storage
from fidelbpe.errors import InputError
from fidelbpe.storage import locks, manifests, versioned
from fidelbpe.storage.faults import explained
from fidelbpe.storage.manifests import MANIFEST, POINTER
from fidelbpe.storage.urls import basename, join
from fidelbpe.storage.versioned import Json

log = logging.getLogger(__name__)


def home(out: str, name: str) -> str:
    return join(out, "releases", name)


def records(out: str, name: str, *inside: str) -> str:
    """What stays beside a name's releases and is never published."""
    return join(out, "records", name, *inside)


def names(out: str) -> list[str]:
    releases = join(out, "releases")
    return [name for name in storage.names(releases) if storage.kind(join(releases, name)) == "directory"]


def versions(home: str) -> dict[str, Json]:
    """The manifest of each finished release, oldest first. A damaged one is left out."""
    return {version: found for version, found in _manifests(home).items() if isinstance(found, dict)}


def warn_of_damage(home: str) -> None:
    """Say how to mend what is broken."""
    manifests.warn_if_lost(home, manifests.pointer(home))
    damaged = {version: found for version, found in _manifests(home).items() if isinstance(found, InputError)}
    for version, error in damaged.items():
        log.warning("%s %s is passed over. Restore it from a copy, or remove its folder.", error, version)


def next_version(taken: Iterable[str], identity: str) -> str:
    """The digest in the name keeps two runs apart on stores that have no locks."""
    return f"v{max(map(manifests.number, taken), default=0) + 1}-{identity[:8]}"


def taken_versions(home: str) -> list[str]:
    """A folder with no manifest is a write that was cut short, which the same release may finish."""
    return [version for version, found in _manifests(home).items() if found]


def check_whole(folder: str) -> None:
    if not manifests.is_whole(folder):
        raise InputError(f"{folder} is damaged: its files don't match its manifest.")


def read(folder: str) -> dict[str, bytes]:
    check_whole(folder)
    names = [*(manifests.manifest(folder) or {})["files"], MANIFEST]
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


def point(home: str, version: str, withdrawn: Iterable[str], with_copy: bool = True) -> None:
    """Make a version the latest. A destination gets no copy of the pointer, unless it has one as a store."""
    content, copy = {"version": version, "withdrawn": list(withdrawn)}, manifests.pointer_copy(home)
    if copy and (with_copy or storage.kind(copy)):
        versioned.write(copy, content)
    versioned.write(join(home, POINTER), content)


def locked(out: str, name: str) -> AbstractContextManager[None]:
    """The lock of a store is among its records, so that a rejected candidate leaves nothing in `releases`."""
    return locks.holding(f"{records(out, name)}.lock")


def mirror(folder: str, target_home: str, withdrawn: Iterable[str] = ()) -> None:
    """Make a release the latest at another destination. Doing it again changes nothing."""
    version = basename(folder)
    with locks.holding(join(target_home, ".lock")):
        if not manifests.is_whole(join(target_home, version)):
            write(join(target_home, version), read(folder))
        all_withdrawn = {*withdrawn, *manifests.pointer(target_home).withdrawn} - {version}
        point(target_home, version, sorted(all_withdrawn, key=manifests.number), with_copy=False)


def _manifests(home: str) -> dict[str, Json | InputError | None]:
    found: dict[str, Json | InputError | None] = {}
    for version in manifests.version_names(home):
        try:
            found[version] = manifests.manifest(join(home, version))
        except InputError as error:
            found[version] = error
    return found
