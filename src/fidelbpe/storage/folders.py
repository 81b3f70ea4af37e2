"""A folder on disk that appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fidelbpe import storage
from fidelbpe.errors import InputError
from fidelbpe.storage.faults import explained


def check_free(location: str) -> Path:
    """The path, if a folder can be made there and nothing would be lost."""
    path = storage.local_path(location)
    if path is None:
        raise InputError(f"{location} is not on this machine's disk. Write to a folder here, and upload that.")
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{location} is not empty. Name a new folder with --output.")
    _check_writable(path, "--output")
    return path


def check_store(out: str) -> None:
    if path := storage.local_path(out):
        _check_writable(path, "--out")


def _check_writable(path: Path, flag: str) -> None:
    nearest = next(folder for folder in (path, *path.parents) if os.path.exists(folder))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{nearest} is not a folder that can be written to. Name another with {flag}.")


@contextmanager
def appearing(location: str) -> Iterator[Path]:
    """A draft to fill, which takes the folder's place if all goes well. A killed run's draft is cleared by the next."""
    path = check_free(location)
    draft = path.with_name(f".{path.name}{storage.UNFINISHED}")
    with explained(location):
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
