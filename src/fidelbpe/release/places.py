"""The places that serve a name's releases to users: the store, each entry of `publish.to`, and the Hub."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from fidelbpe import storage
from fidelbpe.config.releasing import Publishing
from fidelbpe.errors import InputError
from fidelbpe.release import catalog, redacting
from fidelbpe.storage import folders, manifests
from fidelbpe.storage.manifests import Pointer
from fidelbpe.storage.urls import basename, join


class Place(Protocol):
    @property
    def label(self) -> str:
        """Where it is: the path or URL of a folder, or the id of a Hub repository."""

    def check(self) -> None:
        """Raise now what `serve` would raise after the training."""

    def pointer(self) -> Pointer:
        """Which version is the latest here, and which were rolled back."""

    def versions(self) -> list[str]: ...

    def address(self, version: str) -> str:
        """What `fidelbpe.load` takes."""

    def read(self, version: str, file: str) -> bytes | None: ...

    def serves(self, folder: str) -> bool:
        """Whether the release in that folder of the store is the latest here, and whole."""

    def serve(self, folder: str, withdrawn: Sequence[str], *, replacing: str | None) -> None:
        """Make the release in that folder of the store the latest here. `withdrawn` are the versions rolled back.

        `replacing` is the version that was the latest here when the gates ran. If that has changed, this fails.
        """

    def point_at(self, version: str, withdrawn: Sequence[str]) -> None:
        """Make a release that is here already the latest."""

    def has_whole(self, version: str) -> bool: ...


@dataclass(frozen=True)
class Folder:
    """A folder of version folders, on a disk or at a URL."""

    label: str  # The folder's path or URL.

    def check(self) -> None:
        has_foreign_pointer = storage.kind(join(self.label, manifests.POINTER)) and self.pointer().version is None
        if has_foreign_pointer and not self.versions():
            raise InputError(
                f"{self.label} has a {manifests.POINTER} that fidelbpe did not write and would replace. "
                "Move it away, or name another place in publish.to."
            )
        # Write and remove an empty file. It goes beside the folder, which a refused candidate must not leave behind.
        parent, _, name = self.label.rpartition("/")
        probe = join(parent, f".{name}{storage.UNFINISHED}")
        storage.write(probe, b"", durable=False)
        storage.remove(probe)

    def pointer(self) -> Pointer:
        return manifests.pointer(self.label)

    def versions(self) -> list[str]:
        return catalog.taken_versions(self.label)

    def address(self, version: str) -> str:
        return join(self.label, version)

    def read(self, version: str, file: str) -> bytes | None:
        return storage.read_if_there(join(self.label, version, file))

    def serves(self, folder: str) -> bool:
        version = basename(folder)
        pointer = self.pointer()
        is_latest = pointer.version == version and not pointer.is_lost
        return is_latest and self.has_whole(version)

    def serve(self, folder: str, withdrawn: Sequence[str], *, replacing: str | None) -> None:
        version = basename(folder)
        with self._locked():
            catalog.check_unchanged(self.label, self.pointer(), expected=(replacing, version))
            if not self.has_whole(version):
                catalog.write(self.address(version), redacting.fit_to_send(catalog.read(folder)))
            self._point(version, withdrawn)

    def point_at(self, version: str, withdrawn: Sequence[str]) -> None:
        with self._locked():
            self._point(version, withdrawn)

    def has_whole(self, version: str) -> bool:
        return manifests.is_whole(self.address(version))

    def _point(self, version: str, withdrawn: Sequence[str]) -> None:
        all_withdrawn = [*withdrawn, *self.pointer().withdrawn]
        catalog.point(self.label, version, all_withdrawn, is_destination=True)

    def _locked(self) -> AbstractContextManager[None]:
        return folders.locked(join(self.label, ".lock"))


def store(out: str, name: str) -> Folder:
    """OUT/releases/NAME, where a release is written before it goes to any destination."""
    return Folder(catalog.home(storage.absolute(out), name))


def destinations(settings: Publishing, name: str) -> list[Place]:
    places: list[Place] = []
    for target in settings.to:
        places.append(Folder(join(storage.absolute(target), name)))
    if settings.hub:
        # It needs the extra `hub`.
        from fidelbpe.release.hub import Repository

        places.append(Repository(settings.hub, private=settings.private))
    return places
