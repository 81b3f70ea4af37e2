"""Pointing `latest` back, in the store and wherever the withdrawn releases were sent."""

import logging
from collections.abc import Iterator

from fidelbpe import storage
from fidelbpe.config.releasing import Publishing
from fidelbpe.errors import FidelError, InputError, StorageError
from fidelbpe.release import catalog, places
from fidelbpe.release.places import Folder, Place
from fidelbpe.storage import manifests, versioned
from fidelbpe.storage.urls import join
from fidelbpe.storage.versioned import Json

log = logging.getLogger(__name__)

_DESTINATIONS_FILE = "destinations.json"


def remember_destinations(store: str, name: str, settings: Publishing) -> None:
    """`fidelbpe rollback` is given no config, so each run leaves word of where it publishes."""
    if not (settings.to or settings.hub):
        return
    targets = [storage.absolute(target) for target in settings.to]
    entry = {"to": targets, "hub": settings.hub, "private": settings.private}
    entries = _remembered(store, name)
    if entry not in entries:
        versioned.write(catalog.records(store, name, _DESTINATIONS_FILE), {"publish": [*entries, entry]})


def roll_back(store: str, name: str, *, wanted: str | None) -> str:
    """Point the store at a version, or at the one before. Newer ones are withdrawn, so no rerun restores them."""
    home = catalog.home(store, name)
    with catalog.locked(store, name):
        versions = catalog.taken_versions(home)
        pointer = manifests.pointer(home)
        if wanted is None:
            version = _before_the_latest(home, versions, pointer)
        else:
            version = _named(home, versions, wanted)
        catalog.check_whole(join(home, version))

        position = versions.index(version)
        still_withdrawn = [older for older in versions[:position] if older in pointer.withdrawn]
        newer = versions[position + 1 :]
        catalog.point(home, version, withdrawn=still_withdrawn + newer)
        return version


def _before_the_latest(home: str, versions: list[str], pointer: manifests.Pointer) -> str:
    """The newest release that is older than the latest, undamaged, and not rolled back itself."""
    # Versions are numbered from 1, so with no latest none is older.
    latest_number = manifests.number(pointer.version) if pointer.version else 0
    for version in reversed(versions):
        is_older = manifests.number(version) < latest_number
        if not is_older or version in pointer.withdrawn:
            continue
        if manifests.is_whole(join(home, version)):
            return version
    raise InputError(f"{home} has no whole release before the latest one.")


def _named(home: str, versions: list[str], wanted: str) -> str:
    """`wanted` is a whole version, or its number alone, such as v2."""
    matches = [version for version in versions if version == wanted or version.startswith(f"{wanted}-")]
    if len(matches) != 1:
        raise InputError(f"'{wanted}' doesn't name one release. {home} has: {', '.join(versions) or 'none'}.")
    return matches[0]


def bring_destinations_into_line(store: str, name: str) -> Iterator[str]:
    """Yields each destination as it comes to serve the store's latest. One that fails doesn't stop the others."""
    source = places.store(store, name)
    failures = []
    for destination in _destinations(store, name):
        try:
            if _follow(destination, source):
                yield destination.label
        except FidelError as error:
            failures.append(str(error))
    if failures:
        command = f"fidelbpe rollback {name} {source.pointer().version}"
        failures.append(f"The store is rolled back. To finish, run `{command}` again.")
        raise StorageError("\n".join(failures))


def _follow(destination: Place, source: Folder) -> bool:
    """Make the destination serve the store's latest, and return True.

    A destination that serves nothing, or a release from another store, is left alone, and this returns False.
    """
    pointer = source.pointer()
    served_there = destination.pointer().version
    if served_there is None or pointer.version is None:
        return False
    if served_there not in source.versions():
        log.warning("%s serves %s, which is not from this store, so it is left alone.", destination.label, served_there)
        return False
    latest = source.address(pointer.version)
    if not destination.serves(latest):
        destination.serve(latest, pointer.withdrawn)
    return True


def _destinations(store: str, name: str) -> list[Place]:
    """Every destination that a run of this name has published to, each once."""
    by_label = {}
    for entry in _remembered(store, name):
        for destination in places.destinations(Publishing(**entry), name):
            by_label[destination.label] = destination
    return list(by_label.values())


def _remembered(store: str, name: str) -> list[Json]:
    record = versioned.read_if_sound(catalog.records(store, name, _DESTINATIONS_FILE)) or {}
    return record.get("publish", [])
