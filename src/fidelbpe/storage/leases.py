"""A lease tells `gc` which checkpoints a running flow needs. A killed run's lease lapses by itself.

Sparing the checkpoints that were used lately would not do: a long run still needs those that it made first.
"""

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
    """One run's claim on its checkpoints.

    The file FOLDER.json says when the lease lapses. FOLDER has an empty file for each key, which any worker can add.
    """

    folder: str

    def claim(self, key: str) -> None:
        storage.write(join(self.folder, key), b"", durable=False)

    def claimed(self) -> list[str]:
        return storage.names(self.folder)

    def renew(self) -> None:
        until = time.time() + _LEASE_SECONDS
        versioned.write(f"{self.folder}.json", {"until": until}, durable=False)

    def end(self) -> None:
        storage.remove_folder(self.folder)
        storage.remove(f"{self.folder}.json")


@contextmanager
def held(store: str) -> Iterator[Lease]:
    """A new lease, which a thread keeps alive."""
    lease = Lease(join(_home(store), uuid.uuid4().hex))
    run_ended = threading.Event()

    def keep_alive() -> None:
        while not run_ended.wait(_HEARTBEAT_SECONDS):
            with suppress(StorageError):
                lease.renew()

    lease.renew()
    threading.Thread(target=keep_alive, daemon=True).start()
    is_left_to_lapse = False
    try:
        yield lease
    except (TransientError, KeyboardInterrupt):
        # The store may be down, and the run is likely to be started again.
        is_left_to_lapse = True
        raise
    finally:
        run_ended.set()
        if not is_left_to_lapse:
            with suppress(StorageError):
                lease.end()


def leased_keys(store: str) -> set[str]:
    keys: set[str] = set()
    for lease, until in _expiry_times(store).items():
        if until >= time.time():
            keys.update(lease.claimed())
    return keys


def end_lapsed(store: str) -> None:
    for lease, until in _expiry_times(store).items():
        if until < time.time():
            lease.end()


def _home(store: str) -> str:
    return join(store, "records", ".running")


def _expiry_times(store: str) -> dict[Lease, float]:
    times = {}
    for name in storage.names(_home(store)):
        if not name.endswith(".json"):
            continue
        location = join(_home(store), name)
        record = versioned.read_if_sound(location)
        if record:
            lease = Lease(location.removesuffix(".json"))
            times[lease] = record["until"]
    return times
