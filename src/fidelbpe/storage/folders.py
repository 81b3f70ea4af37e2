"""Folders on disk: whether one can be written, and writing one so that it appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fidelbpe import storage
from fidelbpe.errors import InputError
from fidelbpe.storage.faults import explained


def check_free(location: str) -> Path:
    """The path of the location, if a folder can be made there and nothing would be lost."""
    path = storage.local_path(location)
    if path is None:
        raise InputError(f"{location} is not on this machine's disk. Write to a folder here, and upload that.")
    if path.exists() and not _is_empty_folder(path):
        raise InputError(f"{location} is not empty. Name a new folder with --output.")
    _check_writable(path, flag="--output")
    return path


def check_store(out: str) -> None:
    """Refuse a store on disk that can't be written to. A remote store is not checked."""
    path = storage.local_path(out)
    if path:
        _check_writable(path, flag="--out")


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())


def _check_writable(path: Path, *, flag: str) -> None:
    """A folder that doesn't exist yet can be made if the nearest one above it is writable."""
    nearest = path
    while not os.path.exists(nearest) and nearest != nearest.parent:
        nearest = nearest.parent
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that can be written to. Name another with {flag}.")


@contextmanager
def appearing(location: str) -> Iterator[Path]:
    """A draft folder to fill, which moves to the location only if all goes well."""
    path = check_free(location)
    draft = path.with_name(f".{path.name}{storage.UNFINISHED}")
    with explained(location):
        shutil.rmtree(draft, ignore_errors=True)  # A run that was killed may have left its draft.
        draft.mkdir(parents=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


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
