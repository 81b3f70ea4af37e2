"""One writer at a time, where the storage can promise that."""

from collections.abc import Iterator
from contextlib import contextmanager

from fidelbpe import storage
from fidelbpe.storage.faults import explained


@contextmanager
def holding(location: str) -> Iterator[None]:
    """On a disk, the system frees the lock of a killed process. Object stores have no locks."""
    path = storage.local_path(location)
    if path is None:
        yield
        return
    import filelock

    lock = filelock.FileLock(path)
    with explained(location):
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
