"""A lease tells `gc` which checkpoints a running flow needs. A killed run's lease lapses by itself."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from fidelbpe import storage
from fidelbpe.errors import StorageError, TransientError
from fidelbpe.storage import versioned
from fidelbpe.storage.urls import join

_HEARTBEAT_SECONDS = 30
_LEASE_SECONDS = 600


@dataclass(frozen=True)
class Lease:
    """FOLDER.json says until when it holds, and FOLDER has an empty file for each key, which any worker can add."""

    folder: str

    def claim(self, key: str) -> None:
        storage.write(join(self.folder, key), b"", durable=False)

    def claimed(self) -> list[str]:
        return storage.names(self.folder)

    def renew(self) -> None:
        versioned.write(f"{self.folder}.json", {"until": time.time() + _LEASE_SECONDS, "keys": []}, durable=False)

    def end(self) -> None:
        storage.remove_folder(self.folder)
        storage.remove(f"{self.folder}.json")


@contextmanager
def held(store: str) -> Iterator[Lease]:
    """A new lease, which a thread keeps alive."""
    lease, ended = Lease(join(_home(store), uuid.uuid4().hex)), threading.Event()

    def beat() -> None:
        while not ended.wait(_HEARTBEAT_SECONDS):
            with suppress(StorageError):
                lease.renew()

    lease.renew()
    threading.Thread(target=beat, daemon=True).start()
    is_left_to_lapse = False
    try:
        yield lease
    except (TransientError, KeyboardInterrupt):
        is_left_to_lapse = True  # The store may be down, and the run is likely to be started again.
        raise
    finally:
        ended.set()
        if not is_left_to_lapse:
            with suppress(StorageError):
                lease.end()


def leased_keys(store: str) -> set[str]:
    return {
        key
        for lease, record in _leases(store)
        if record["until"] >= time.time()
        for key in (*record["keys"], *lease.claimed())
    }


def end_lapsed(store: str) -> None:
    for lease, record in _leases(store):
        if record["until"] < time.time():
            lease.end()


def _home(store: str) -> str:
    return join(store, "records", ".running")


def _leases(store: str) -> Iterator[tuple[Lease, versioned.Json]]:
    for name in storage.names(_home(store)):
        if name.endswith(".json") and (record := versioned.read_if_sound(join(_home(store), name))):
            yield Lease(join(_home(store), name.removesuffix(".json"))), record
