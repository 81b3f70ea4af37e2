"""Pointing `latest` back, in the store and wherever the withdrawn releases were sent."""

import logging
from collections.abc import Iterator

from fidelbpe import storage
from fidelbpe.config.releasing import Publish
from fidelbpe.errors import FidelError, InputError, StorageError
from fidelbpe.release import catalog, places
from fidelbpe.release.places import Place
from fidelbpe.storage import manifests, versioned

log = logging.getLogger(__name__)
_FILE = "destinations.json"


def remember_destinations(out: str, name: str, settings: Publish) -> None:
    """`fidelbpe rollback` is given no config, so each run leaves word of where it publishes."""
    known = _remembered(out, name)
    now = {"to": list(map(storage.absolute, settings.to)), "hub": settings.hub, "private": settings.private}
    if (settings.to or settings.hub) and now not in known:
        versioned.write(catalog.records(out, name, _FILE), {"publish": [*known, now]})


def roll_back(out: str, name: str, wanted: str | None) -> str:
    """Point the store at a version, or at the one before. Newer ones are withdrawn, so no rerun restores them."""
    home = catalog.home(out, name)
    with catalog.locked(out, name):
        known, pointer = catalog.taken_versions(home), manifests.pointer(home)
        if wanted is None:
            before = [one for one in known if manifests.number(one) < manifests.number(pointer.version or "v0")]
            usable = (one for one in reversed(before) if one not in pointer.withdrawn)
            wanted = next((one for one in usable if manifests.is_whole(f"{home}/{one}")), None)
            if not wanted:
                raise InputError(f"{home} has no whole release before the latest one.")
        matches = [one for one in known if wanted in (one, one.partition("-")[0])]
        if len(matches) != 1:
            raise InputError(f"'{wanted}' doesn't name one release. {home} has: {', '.join(known) or 'none'}.")
        catalog.check_whole(f"{home}/{matches[0]}")
        at = known.index(matches[0])
        catalog.point(home, matches[0], [*(one for one in known[:at] if one in pointer.withdrawn), *known[at + 1 :]])
        return matches[0]


def bring_destinations_into_line(out: str, name: str) -> Iterator[str]:
    """Yields each destination as it comes to serve the store's latest. One that fails doesn't stop the others."""
    store, failures = places.store(out, name), []
    pointer = store.pointer()
    for place in _destinations(out, name):
        try:
            there = place.pointer().version
            if there and there not in store.versions():
                log.warning("%s serves %s, which is not from this store, so it is left alone.", place.label, there)
            elif there and pointer.version:
                if not place.serves(store.address(pointer.version)):
                    place.serve(store.address(pointer.version), pointer.withdrawn)
                yield place.label
        except FidelError as error:
            failures.append(str(error))
    if failures:
        again = f"fidelbpe rollback {name} {pointer.version}"
        raise StorageError("\n".join([*failures, f"The store is rolled back. To finish, run `{again}` again."]))


def _destinations(out: str, name: str) -> list[Place]:
    found = (place for one in _remembered(out, name) for place in places.destinations(Publish(**one), name))
    return list({place.label: place for place in found}.values())


def _remembered(out: str, name: str) -> list[versioned.Json]:
    return (versioned.read_if_sound(catalog.records(out, name, _FILE)) or {}).get("publish", [])
