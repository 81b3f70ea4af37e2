"""A release as users are being served it, wherever that is. Any of its files may be lost."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import yaml
from pydantic import BaseModel, ValidationError

from fidelbpe import storage
from fidelbpe.config import merging
from fidelbpe.config.settings import Config
from fidelbpe.errors import InputError
from fidelbpe.evaluation.metrics import Previous
from fidelbpe.release import catalog
from fidelbpe.release.places import Folder, Place
from fidelbpe.storage import digests, manifests
from fidelbpe.storage.manifests import CONFIG_FILE, METRICS_FILE, InputRecord, Manifest
from fidelbpe.tokenizer import Tokenizer, loading


class RecordedGates(BaseModel):
    """What a release's metrics say of the gates that it passed."""

    previous: Previous | None = None
    gates_passed: list[str] = []


@dataclass(frozen=True)
class Release:
    place: Place
    version: str

    @property
    def address(self) -> str:
        return self.place.address(self.version)

    @cached_property
    def manifest(self) -> Manifest | None:
        """None if it is lost or damaged."""
        try:
            data = self.place.read(self.version, manifests.MANIFEST) or b""
            manifest = manifests.parse(data, self.address)
        except InputError:
            return None
        return manifest if manifest.version == self.version else None

    @property
    def inputs(self) -> list[InputRecord]:
        return self.manifest.inputs if self.manifest else []

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        """A release has its tokenizer in several files. This is from the first sound one, or None if all are lost."""
        for name in loading.MODEL_FILES:
            with suppress(InputError):
                data = self.file(name)
                if data:
                    return loading.from_files({name: data}, self.address)
        return None

    @cached_property
    def config(self) -> Config | None:
        """Its settings. None if they are lost, or if a later fidelbpe wrote them."""
        data = self.file(CONFIG_FILE)
        try:
            return merging.validated(yaml.safe_load(data)) if data else None
        except InputError:
            return None

    @property
    def recipe(self) -> str | None:
        """None if both its manifest and its settings are lost."""
        if self.manifest:
            return self.manifest.recipe
        if self.config is None:
            return None
        return "extend" if self.config.extend else self.config.recipe

    @property
    def model_digest(self) -> str | None:
        """Releases with the same one have the same tokenizer."""
        files = self.manifest.files if self.manifest else {}
        for name in loading.MODEL_FILES:
            if name in files:
                return files[name]
        return digests.sha256(self.tokenizer.backend.data) if self.tokenizer else None

    def recorded_gates(self) -> RecordedGates:
        try:
            return RecordedGates.model_validate_json(self.file(METRICS_FILE) or b"")
        except ValidationError:
            return RecordedGates()

    def file(self, name: str) -> bytes | None:
        """None if it is missing, or doesn't match a manifest that is there."""
        if not self.manifest:
            return self.place.read(self.version, name)
        expected_digest = self.manifest.files.get(name)
        if expected_digest is None:
            return None
        data = self.place.read(self.version, name)
        if data is None or digests.sha256(data) != expected_digest:
            return None
        return data


def in_full(store: str, name: str, version: str) -> Release | None:
    """A release's report, metrics, settings and inputs with nothing left out, if the store's records have them.

    They lie there as they do in a release, under a manifest of their own.
    """
    records = Release(Folder(catalog.records(store, name)), version)
    return records if records.manifest else None


def in_full_beside(location: str, name: str, version: str) -> Release | None:
    """The same, from the store that the location lies in, if it is among that store's releases."""
    store, releases_folder, _ = storage.absolute(location).rpartition(f"/releases/{name}")
    return in_full(store, name, version) if releases_folder else None


def latest_at(place: Place) -> Release | None:
    version = place.pointer().version
    return Release(place, version) if version else None


def withdrawn_at(places: Iterable[Place]) -> list[str]:
    """The versions that were rolled back at any of the places, oldest first."""
    versions = {version for place in places for version in place.pointer().withdrawn}
    return sorted(versions, key=manifests.number)


def being_served(store: Place, destinations: list[Place]) -> list[Release]:
    """The store's latest, then each release at a destination that did not come from this store.

    If a destination has rolled back the store's latest, it knows better, and only the destinations' count.
    """
    releases = {}
    outdated = []  # A destination that serves one of these only lags behind the store.
    latest = latest_at(store)
    if latest and not _is_withdrawn_at(latest, destinations):
        releases[latest.version] = latest
        withdrawn = store.pointer().withdrawn
        for version in store.versions():
            if version in withdrawn or manifests.number(version) <= manifests.number(latest.version):
                outdated.append(version)
    for destination in destinations:
        release = latest_at(destination)
        if release and release.version not in outdated:
            releases.setdefault(release.version, release)
    return list(releases.values())


def _is_withdrawn_at(release: Release, destinations: list[Place]) -> bool:
    if release.version in withdrawn_at(destinations):
        return True
    return withdrawn_version(release.model_digest, destinations) is not None


def withdrawn_version(model_digest: str | None, places: Sequence[Place]) -> str | None:
    """A release with that tokenizer which was rolled back at one of the places, whatever else was in it."""
    for place in places:
        pointer = place.pointer()
        if not pointer.withdrawn or pointer.version is None or model_digest is None:
            continue
        if Release(place, pointer.version).model_digest == model_digest:
            continue  # The tokenizer itself was not rolled back there, whichever releases were.
        for version in reversed(place.versions()):
            if version in pointer.withdrawn and Release(place, version).model_digest == model_digest:
                return version
    return None
