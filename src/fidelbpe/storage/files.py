"""Reading, listing and atomically writing files at any location."""

import hashlib
import io
import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from fsspec import AbstractFileSystem

from fidelbpe.errors import InputError
from fidelbpe.storage.faults import explained, is_transient, operation
from fidelbpe.storage.filesystems import is_disk, is_http, local_path, resolve
from fidelbpe.storage.urls import join

UNFINISHED = ".unfinished"  # The suffix of a draft: a file or folder that is still being written.


# Reading


@operation
def read(location: str) -> bytes:
    filesystem, path = resolve(location)
    return filesystem.cat_file(path)


def read_if_there(location: str) -> bytes | None:
    try:
        return read(location)
    except FileNotFoundError:
        return None


@contextmanager
def on_disk(location: str) -> Iterator[Path]:
    """The file itself if it is local, else a temporary copy."""
    try:
        path = local_path(location)
        if path:
            yield path
        else:
            with _temporary_file("copy") as copy:
                _download(location, copy)
                yield copy
    except FileNotFoundError:
        raise InputError(f"{location} is gone, or is out of a worker's reach.") from None


@operation
def _download(location: str, target: Path) -> None:
    filesystem, path = resolve(location)
    filesystem.get_file(path, str(target))


@contextmanager
def _temporary_file(name: str) -> Iterator[Path]:
    """The path of a file to make, which is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as folder:
        yield Path(folder, name)


# Writing


@operation
def write(location: str, data: bytes, *, durable: bool = True) -> None:
    """Write so that a reader sees either the old content or all of the new.

    A `durable` file also survives a power cut. That is slow, and needless for a file that is verified before use.
    """
    filesystem, path = resolve(location)
    if is_disk(filesystem):
        with _replacing(Path(path), durable=durable) as draft:
            draft.write_bytes(data)
        return
    try:
        filesystem.pipe_file(path, data)
    except FileNotFoundError:
        _make_remote_folder_for(filesystem, path)
        filesystem.pipe_file(path, data)


@contextmanager
def creating(location: str) -> Iterator[Path]:
    """A local file to write, which appears at the location only if all goes well."""
    path = local_path(location)
    with explained(location):
        if path:
            with _replacing(path, durable=True) as draft:
                yield draft
        else:
            with _temporary_file("draft") as draft:
                yield draft
                _upload(location, draft)


@contextmanager
def _replacing(path: Path, *, durable: bool) -> Iterator[Path]:
    """A local file to write, which takes the place of `path` only if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{UNFINISHED}")
    try:
        yield draft
        if durable:
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@operation
def _upload(location: str, source: Path) -> None:
    filesystem, path = resolve(location)
    try:
        filesystem.put_file(str(source), path)
    except FileNotFoundError:
        _make_remote_folder_for(filesystem, path)
        filesystem.put_file(str(source), path)


def _make_remote_folder_for(filesystem: AbstractFileSystem, path: str) -> None:
    """Some filesystems need a file's folder to exist first. A bucket is never made, since its name may be a typo."""
    bucket, _, _ = path.partition("/")
    if bucket and not filesystem.exists(bucket):
        raise InputError(f"There is no bucket named '{bucket}'. Check the name, or create it first.") from None
    folder, _, _ = path.rpartition("/")
    filesystem.makedirs(folder, exist_ok=True)


# Listing


@operation
def kind(location: str) -> str | None:
    """Either "file", "directory" or, for a pipe or a device, "other"; or None if nothing is there."""
    filesystem, path = resolve(location)
    if is_http(filesystem):
        return "file" if _exists_on_web(filesystem, path) else None
    try:
        details = filesystem.info(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if details.get("islink") and details["type"] != "other":
        # A symbolic link counts as what it points to.
        return "directory" if filesystem.isdir(path) else "file"
    return details["type"]


def _exists_on_web(filesystem: AbstractFileSystem, url: str) -> bool:
    """This makes one request. fsspec's `info` makes two, and takes any failure for a missing file."""
    try:
        return filesystem.exists(url, strict=True)
    except Exception as error:
        if is_transient(error):
            raise
        return False


@operation
def names(folder: str) -> list[str]:
    """The sorted names of the files and folders in the folder. A missing folder has none."""
    filesystem, path = resolve(folder)
    try:
        full_paths = filesystem.ls(path, detail=False)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(posixpath.basename(full_path.rstrip("/")) for full_path in full_paths)


@operation
def modified(location: str) -> datetime:
    filesystem, path = resolve(location)
    return filesystem.modified(path)


@operation
def sizes(folder: str) -> dict[str, int]:
    """The size of every file below the folder, by its path from there."""
    filesystem, path = resolve(folder)
    prefix = path.rstrip("/")
    size_by_path = {}
    for full_path, details in filesystem.find(path, detail=True).items():
        relative_path = full_path.removeprefix(prefix).lstrip("/")
        size_by_path[relative_path] = details["size"]
    return size_by_path


# Moving and removing


@operation
def move(source: str, target: str) -> None:
    """Move a file within one filesystem."""
    filesystem, source_path = resolve(source)
    _, target_path = resolve(target)
    if is_disk(filesystem):
        Path(target_path).parent.mkdir(parents=True, exist_ok=True)
    filesystem.mv(source_path, target_path)


@operation
def remove(location: str) -> None:
    """Remove a file or an empty folder, if it is there."""
    filesystem, path = resolve(location)
    if is_disk(filesystem) and filesystem.isdir(path):
        with suppress(OSError):  # A folder that is not empty stays.
            filesystem.rmdir(path)
    else:
        with suppress(FileNotFoundError):
            filesystem.rm_file(path)


@operation
def remove_folder(folder: str) -> None:
    """Remove a folder with all that is in it, if it is there."""
    filesystem, path = resolve(folder)
    with suppress(FileNotFoundError):
        filesystem.rm(path, recursive=True)


# Digests


def digest(location: str) -> str:
    """The SHA-256 of a file of any size."""
    sha256, _ = digest_and_size(location)
    return sha256


@operation
def digest_and_size(location: str) -> tuple[str, int]:
    filesystem, path = resolve(location)
    options = {}
    if is_http(filesystem):
        options["block_size"] = 0  # This streams the file, which works even on a server that takes no range requests.
        options["size"] = 1  # A stream needs no size, and giving any saves the request that would ask for it.
    with filesystem.open(path, "rb", **options) as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        if isinstance(file, io.BytesIO):
            file.seek(0, io.SEEK_END)  # A file in memory is hashed in place, and not read to its end.
        size = file.tell()
        return sha256, size


def match_digests(folder: str, expected: Mapping[str, str]) -> bool:
    """Whether each named file is in the folder, with that SHA-256."""
    try:
        return all(digest(join(folder, name)) == sha256 for name, sha256 in expected.items())
    except FileNotFoundError:
        return False
