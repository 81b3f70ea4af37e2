"""The releases under one name: version folders that never change, and a pointer to the latest.

A name's *home* is STORE/releases/NAME. It holds folders such as v2-816f2c64, and the *pointer*, latest.json.
"""

import logging
import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager, suppress

from fidelbpe import storage
from fidelbpe.errors import FidelError, InputError
from fidelbpe.storage import folders, manifests, versioned
from fidelbpe.storage.faults import explained
from fidelbpe.storage.manifests import MANIFEST, POINTER, Manifest, Pointer
from fidelbpe.storage.urls import join

log = logging.getLogger(__name__)


def home(store: str, name: str) -> str:
    """The folder of a name's releases."""
    return join(store, "releases", name)


def records(store: str, name: str, *inside: str) -> str:
    """A path under STORE/records/NAME, for what later runs need to know and is never published."""
    return join(store, "records", name, *inside)


def names(store: str) -> list[str]:
    entries = storage.names(join(store, "releases"))
    return [name for name in entries if storage.kind(home(store, name)) == "directory"]


def versions(home: str) -> dict[str, Manifest]:
    """The manifest of each finished release, oldest first. A damaged one is left out."""
    sound = {}
    for version in manifests.version_names(home):
        with suppress(InputError):
            manifest = manifests.manifest(join(home, version))
            if manifest:
                sound[version] = manifest
    return sound


def taken_versions(home: str) -> list[str]:
    """The versions whose folder has a manifest, even a damaged one.

    A folder with no manifest is a write that was cut short. Its version is free, so that a rerun can finish it.
    """
    return [version for version in manifests.version_names(home) if storage.kind(join(home, version, MANIFEST))]


def warn_of_damage(home: str) -> None:
    """Say how to mend what is broken."""
    manifests.warn_if_lost(home, manifests.pointer(home))
    for version in manifests.version_names(home):
        try:
            manifests.manifest(join(home, version))
        except InputError as error:
            log.warning("%s %s is passed over. Restore it from a copy, or remove its folder.", error, version)


def next_version(taken: Iterable[str], identity: str) -> str:
    """Such as "v3-816f2c64". On a store with no locks two runs may both take v3, and the digest keeps them apart."""
    numbers = [manifests.number(version) for version in taken]
    return f"v{max(numbers, default=0) + 1}-{short_identity(identity)}"


def short_identity(identity: str) -> str:
    """The part of a candidate's identity that ends its version."""
    return identity[:8]


def check_whole(folder: str) -> None:
    if not manifests.is_whole(folder):
        raise InputError(f"{folder} is damaged: its files don't match its manifest.")


def read(folder: str) -> dict[str, bytes]:
    check_whole(folder)
    manifest = manifests.manifest(folder)
    assert manifest, "a whole release has one"
    return {name: storage.read(join(folder, name)) for name in [*manifest.files, MANIFEST]}


def write(folder: str, files: Mapping[str, bytes]) -> None:
    """Write a release. A new folder on a disk appears in one rename. Any other counts once its manifest is there."""
    path = storage.local_path(folder)
    if path is None or path.exists():
        _write_in_order(folder, files)
        return
    draft = path.with_name(f".{path.name}{storage.UNFINISHED}")
    shutil.rmtree(draft, ignore_errors=True)
    _write_in_order(str(draft), files)
    with explained(folder):
        os.rename(draft, path)


def _write_in_order(folder: str, files: Mapping[str, bytes]) -> None:
    """The tokenizer's own files come late and the manifest last, so that a half-written folder can't be loaded."""
    # False sorts before True, and a sort keeps the order of equals.
    tokenizers_last = sorted(files, key=lambda name: name.startswith("tokenizer."))
    manifest_last = sorted(tokenizers_last, key=lambda name: name == MANIFEST)
    for name in manifest_last:
        storage.write(join(folder, name), files[name])


def point(home: str, version: str, withdrawn: Iterable[str], *, is_destination: bool = False) -> None:
    """Make a version the latest. `withdrawn` are the versions that were rolled back."""
    others = set(withdrawn) - {version}
    pointer = {"version": version, "withdrawn": sorted(others, key=manifests.number)}
    copy_locations = manifests.pointer_copies(home)
    own_copy = copy_locations[-1] if is_destination else copy_locations[0]
    for location in copy_locations:
        # A destination may be some other run's store too, and then has both copies.
        if location == own_copy or storage.kind(location):
            versioned.write(location, pointer)
    versioned.write(join(home, POINTER), pointer)


def locked(store: str, name: str) -> AbstractContextManager[None]:
    """The lock of a store is among its records, so that a refused candidate leaves nothing in `releases`."""
    return folders.locked(f"{records(store, name)}.lock")


def check_unchanged(place: str, pointer: Pointer, *, expected: Collection[str | None]) -> None:
    """Another run may have published at the place since the gates ran, and they have not seen its release."""
    if pointer.version not in expected:
        raise FidelError(
            f"{pointer.version} became the latest at {place} while this run was publishing, so it is left there. "
            "Run this again."
        )
