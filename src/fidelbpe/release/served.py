"""A release as users are being served it, wherever that is. Any of its files may be lost."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from fidelbpe.errors import InputError
from fidelbpe.release.places import Place
from fidelbpe.storage import digests, manifests
from fidelbpe.storage.versioned import Json
from fidelbpe.tokenizer import Tokenizer, loading

log = logging.getLogger(__name__)
METRICS_FILE, CONFIG_FILE, REPORT_FILE = "training_metrics.json", "training_config.yaml", "report.html"


@dataclass(frozen=True)
class Release:
    place: Place
    version: str

    @property
    def address(self) -> str:
        return self.place.address(self.version)

    @cached_property
    def manifest(self) -> Json:
        """Empty if it is lost or damaged."""
        with suppress(InputError):
            found = manifests.parse(self.place.read(self.version, manifests.MANIFEST) or b"", self.address)
            if found["version"] == self.version:
                return found
        return {}

    @cached_property
    def metrics(self) -> Json:
        with suppress(ValueError):
            return json.loads(self.file(METRICS_FILE) or b"")
        return {}

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        """From the first form that is still sound."""
        for name in loading.MODEL_FILES:
            with suppress(InputError):
                if data := self.file(name):
                    return loading.from_files({name: data}, self.address)
        return None

    def file(self, name: str) -> bytes | None:
        """None if it is missing, or doesn't match a manifest that is there."""
        listed = self.manifest.get("files")
        data = self.place.read(self.version, name) if listed is None or name in listed else None
        return data if data is not None and (listed is None or listed[name] == digests.sha256(data)) else None


def latest_at(place: Place) -> Release | None:
    version = place.pointer().version
    return Release(place, version) if version else None


def being_served(store: Place, destinations: list[Place]) -> list[Release]:
    """The store's latest, then each release at a destination that did not come from this store."""
    known, found = set(store.versions()), dict[str, Release]()
    for place in (store, *destinations):
        release = latest_at(place)
        if release and (place is store or release.version not in known):
            found.setdefault(release.version, release)
    return list(found.values())


def may_replace(place: Place, store: Place, has_passed_the_gates: bool) -> bool:
    """Whether the store's latest may go to a destination, which others may publish to or roll back as well."""
    there, ours = place.pointer(), store.pointer()
    if ours.version in there.withdrawn:
        log.warning("%s was rolled back at %s, which still serves %s.", ours.version, place.label, there.version)
        return False
    return has_passed_the_gates or there.version is None or there.version in store.versions()
