"""What stays beside the releases and is never published: the gate's text, and who needs which checkpoint."""

import threading
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from types import TracebackType

import polars as pl

from fidelbpe import jsonfile, storage
from fidelbpe.errors import InputError, StorageError, TransientError
from fidelbpe.jsonfile import Json
from fidelbpe.urls import join, redact

_HEARTBEAT_SECONDS = 30
LEASE_SECONDS = 600


def folder(out: str, name: str, *inside: str) -> str:
    return join(out, "records", name, *inside)


def write_evidence(out: str, name: str, version: str, sample: bytes, seen: bytes, groups: list[str]) -> None:
    """The text a release was measured on and the fingerprints of what it trained on, for the next gate."""
    files = {"sample.parquet": sample, "seen.parquet": seen}
    for file, data in files.items():
        storage.write(folder(out, name, version, file), data)
    digests = {file: jsonfile.sha256(data) for file, data in files.items()}
    jsonfile.write(folder(out, name, version, "evidence.json"), {"groups": groups, "files": digests})


def read_evidence(out: str, name: str, version: str) -> tuple[pl.DataFrame, pl.Series, list[str]] | None:
    listed = jsonfile.read(folder(out, name, version, "evidence.json"))
    if listed is None:
        return None
    files = {file: storage.read_if_there(folder(out, name, version, file)) or b"" for file in listed["files"]}
    if listed["files"] != {file: jsonfile.sha256(data) for file, data in files.items()}:
        place = redact(folder(out, name, version))
        raise InputError(f"{place} is damaged. Remove it, and the gate will use this run's held-out text alone.")
    return (
        pl.read_parquet(files["sample.parquet"]),
        pl.read_parquet(files["seen.parquet"])["fingerprint"],
        listed["groups"],
    )


def write_needs(out: str, name: str, version: str, keys: Iterable[str]) -> None:
    jsonfile.write(folder(out, name, version, "checkpoints.json"), {"keys": sorted(keys)})


def read_needs(out: str, name: str, version: str) -> list[str]:
    return (jsonfile.read(folder(out, name, version, "checkpoints.json")) or {"keys": []})["keys"]


class Lease:
    """Tells `gc` which checkpoints a running flow needs. A killed run's lease lapses by itself."""

    def __init__(self, out: str) -> None:
        self.keys: set[str] = set()
        self._location = folder(out, ".running", f"{uuid.uuid4().hex}.json")
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> "Lease":
        self.claim(())
        self._heart.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._ended.set()
        self._heart.join()
        if not isinstance(error, TransientError):
            with suppress(StorageError):
                storage.remove(self._location)

    def claim(self, keys: Iterable[str]) -> None:
        with self._lock:
            self.keys.update(keys)
            jsonfile.write(
                self._location, {"until": time.time() + LEASE_SECONDS, "keys": sorted(self.keys)}, durable=False
            )

    def _beat(self) -> None:
        while not self._ended.wait(_HEARTBEAT_SECONDS):
            with suppress(StorageError):
                self.claim(())


def leases(out: str) -> dict[str, Json]:
    """Every lease by its location, lapsed or not."""
    places = [
        folder(out, ".running", name) for name in storage.names(folder(out, ".running")) if name.endswith(".json")
    ]
    return {place: lease for place in places if (lease := jsonfile.read_if_sound(place))}
