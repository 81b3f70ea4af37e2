"""One writer at a time, where the storage can promise that."""

from collections.abc import Iterator
from contextlib import contextmanager

from fidelbpe import storage
from fidelbpe.storage.faults import explained


@contextmanager
def holding(location: str) -> Iterator[None]:
    """Hold the lock file at this location. The system frees it if the process is killed."""
    path = storage.local_path(location)
    if path is None:
        yield  # Object stores have no locks.
        return
    import filelock

    lock = filelock.FileLock(path)
    with explained(location):
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
