"""Pointing `latest` back, in the store and wherever the withdrawn releases were sent."""

from collections.abc import Collection, Iterator

from fidelbpe import storage
from fidelbpe.config.releasing import Publishing
from fidelbpe.errors import FidelError, InputError, StorageError
from fidelbpe.release import catalog, places
from fidelbpe.release.places import Folder, Place
from fidelbpe.storage import manifests, versioned
from fidelbpe.storage.versioned import Json

_DESTINATIONS_FILE = "destinations.json"
_UNFINISHED_FILE = "rollback.json"  # It is there from before a rollback's first change until after its last.


class _NothingToServe(FidelError):
    """A destination has no release to go back to."""


def remember_destinations(store: str, name: str, settings: Publishing) -> None:
    """`fidelbpe rollback` is given no config, so each run leaves word of where it publishes."""
    if not (settings.to or settings.hub):
        return
    targets = [storage.absolute(target) for target in settings.to]
    entry = {"to": targets, "hub": settings.hub, "private": settings.private}
    entries = _remembered(store, name)
    if entry not in entries:
        versioned.write(catalog.records(store, name, _DESTINATIONS_FILE), {"publish": [*entries, entry]})


def roll_back(store: str, name: str, *, wanted: str | None) -> Iterator[str]:
    """Point the store at a version, or at the one before, and then the destinations. Yields a sentence for each.

    Newer releases are withdrawn, so that no rerun restores them.
    """
    source = places.store(store, name)
    unfinished_file = catalog.records(store, name, _UNFINISHED_FILE)
    with catalog.locked(store, name):
        versions = source.versions()
        pointer = source.pointer()
        unfinished = versioned.read_if_sound(unfinished_file) or {}
        # A rollback that was cut short is forgotten once a release has been made after it.
        has_same_releases = unfinished.get("versions") == versions
        was_cut_short = has_same_releases and pointer.version in unfinished["between"]
        if wanted is None and was_cut_short:
            version = unfinished["between"][-1]
            is_named = unfinished["is_named"]
            yield "The last rollback was cut short, so this finishes it."
        else:
            version = _before_the_latest(source) if wanted is None else _named(source.label, versions, wanted)
            is_named = wanted is not None
        catalog.check_whole(source.address(version))

        intent = {"between": [pointer.version, version], "is_named": is_named, "versions": versions}
        versioned.write(unfinished_file, intent)
        newer = versions[versions.index(version) + 1 :]
        catalog.point(source.label, version, withdrawn=pointer.withdrawn + newer)
        yield f"The latest {name} is now {version}."

        yield from _roll_back_destinations(store, name, is_named=is_named)


def newest_before(place: Place, version: str, *, withdrawn: Collection[str]) -> str | None:
    """The newest release there that is older than `version`, undamaged, and not rolled back."""
    for older in sorted(place.versions(), key=manifests.number, reverse=True):
        is_older = manifests.number(older) < manifests.number(version)
        if is_older and older not in withdrawn and place.has_whole(older):
            return older
    return None


def _before_the_latest(store: Folder) -> str:
    pointer = store.pointer()
    version = newest_before(store, pointer.version, withdrawn=pointer.withdrawn) if pointer.version else None
    if version is None:
        raise InputError(f"{store.label} has no whole release before the latest one.")
    return version


def _named(home: str, versions: list[str], wanted: str) -> str:
    """`wanted` is a whole version, or its number alone, such as v2."""
    matches = [version for version in versions if version == wanted or version.startswith(f"{wanted}-")]
    if len(matches) != 1:
        raise InputError(f"'{wanted}' doesn't name one release. {home} has: {', '.join(versions) or 'none'}.")
    return matches[0]


def _roll_back_destinations(store: str, name: str, *, is_named: bool) -> Iterator[str]:
    """One that fails doesn't stop the others."""
    source = places.store(store, name)
    unreached = []
    stuck = []
    for destination in _destinations(store, name):
        try:
            yield _follow(destination, source, is_named=is_named)
        except _NothingToServe as error:
            stuck.append(str(error))
        except FidelError as error:
            unreached.append(str(error))

    if unreached:
        command = f"fidelbpe rollback {name} {source.pointer().version}"
        unreached.append(f"The store is rolled back. To finish, run `{command}` again.")
    else:
        storage.remove(catalog.records(store, name, _UNFINISHED_FILE))
    if stuck or unreached:
        raise StorageError("\n".join(stuck + unreached))


def _follow(destination: Place, store: Folder, *, is_named: bool) -> str:
    """Point the destination at the store's latest or, if it was never given that, at an older release that it has.

    Nothing is copied there, since a release that was kept from it may be private.
    """
    latest, withdrawn, _ = store.pointer()
    assert latest, "the store has just been pointed at it"
    there = destination.pointer()
    if there.version is None:
        return f"{destination.label} serves nothing."
    if there.version not in store.versions():
        destination.point_at(there.version, withdrawn)  # So that no other store's rollback returns to ours.
        return f"{destination.label} serves {there.version}, which is not from this store, so it is left alone."

    # Only a user who names a version can restore one that was rolled back there.
    may_be_served = is_named or latest not in there.withdrawn
    if may_be_served and latest in destination.versions() and destination.has_whole(latest):
        destination.point_at(latest, withdrawn)
        return f"So it is at {destination.label}."

    older = newest_before(destination, latest, withdrawn=[*withdrawn, *there.withdrawn])
    if older is None:
        raise _NothingToServe(
            f"{destination.label} still serves {there.version}. It was never given {latest} or an earlier release, or "
            "has lost it, and a rollback uploads nothing. To replace it, publish another release there."
        )
    destination.point_at(older, withdrawn)
    return f"{destination.label} has no {latest} to serve, so its latest is now {older}."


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
