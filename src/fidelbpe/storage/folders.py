"""Folders on disk: whether one can be written to, and locks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from fidelbpe import storage
from fidelbpe.errors import InputError
from fidelbpe.storage.faults import explained


def check_writable(location: str, *, flag: str) -> None:
    """Refuse a folder on disk that can't be written to. `flag` is what names it. A remote folder is not checked."""
    path = storage.local_path(location)
    if path is None:
        return
    # A folder that doesn't exist yet can be made if the nearest one above it is writable.
    nearest = path
    while not os.path.exists(nearest) and nearest != nearest.parent:
        nearest = nearest.parent
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that can be written to. Name another with {flag}.")


@contextmanager
def locked(location: str) -> Iterator[None]:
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
