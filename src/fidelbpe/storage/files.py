"""Reading, listing and atomically writing files at any location."""

import hashlib
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fidelbpe.errors import InputError
from fidelbpe.storage.faults import explained, is_passing, operation
from fidelbpe.storage.filesystems import is_disk, local_path, resolve
from fidelbpe.storage.urls import join

UNFINISHED = ".unfinished"


@operation
def read(location: str) -> bytes:
    filesystem, path = resolve(location)
    return filesystem.cat_file(path)


def read_if_there(location: str) -> bytes | None:
    try:
        return read(location)
    except FileNotFoundError:
        return None


@operation
def write(location: str, data: bytes, durable: bool = True) -> None:
    """Readers see the old content or all of the new. What is verified before use need not be `durable`."""
    filesystem, path = resolve(location)
    if not is_disk(filesystem):
        _put(filesystem, path, lambda: filesystem.pipe_file(path, data))
        return
    with _replacing(Path(path), durable) as draft:
        draft.write_bytes(data)


def _put(filesystem: Any, path: str, send: Callable[[], object]) -> None:
    """Make the folder where the filesystem needs one, but never a bucket, whose name may be a typo."""
    try:
        send()
    except FileNotFoundError:
        if (bucket := path.partition("/")[0]) and not filesystem.exists(bucket):
            raise InputError(f"There is no bucket named '{bucket}'. Check the name, or create it first.") from None
        filesystem.makedirs(path.rpartition("/")[0], exist_ok=True)
        send()


@contextmanager
def _replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """A local file to write, which takes the place of `path` only if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{UNFINISHED}")
    try:
        yield draft
        if durable:
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@operation
def kind(location: str) -> str | None:
    """Either "file", "directory" or, for a pipe or a device, "other"; or None if nothing is there."""
    filesystem, path = resolve(location)
    if "http" in filesystem.protocol:
        return _kind_on_web(filesystem, path)
    try:
        details = filesystem.info(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if details.get("islink") and details["type"] != "other":
        return "directory" if filesystem.isdir(path) else "file"
    return details["type"]


def _kind_on_web(filesystem: Any, url: str) -> str | None:
    """One request, where `info` makes two and takes any failure for a missing file."""
    try:
        return "file" if filesystem.exists(url, strict=True) else None
    except Exception as error:
        if is_passing(error):
            raise
        return None


@operation
def names(folder: str) -> list[str]:
    filesystem, path = resolve(folder)
    try:
        return sorted(entry.rstrip("/").rpartition("/")[2] for entry in filesystem.ls(path, detail=False))
    except (FileNotFoundError, NotADirectoryError):
        return []


@operation
def sizes(folder: str) -> dict[str, int]:
    """The size of every file below the folder, by its path from there."""
    filesystem, path = resolve(folder)
    found = filesystem.find(path, detail=True)
    return {name.removeprefix(path.rstrip("/")).lstrip("/"): details["size"] for name, details in found.items()}


@operation
def remove(location: str) -> None:
    """Remove a file or an empty folder, if it is there."""
    filesystem, path = resolve(location)
    with suppress(FileNotFoundError):
        if is_disk(filesystem) and filesystem.isdir(path):
            with suppress(OSError):
                filesystem.rmdir(path)
        else:
            filesystem.rm_file(path)


@operation
def remove_folder(folder: str) -> None:
    """Remove a folder with all that is in it, if it is there."""
    filesystem, path = resolve(folder)
    with suppress(FileNotFoundError):
        filesystem.rm(path, recursive=True)


def digest(location: str) -> str:
    """The SHA-256 of a file of any size."""
    return digest_and_size(location)[0]


@operation
def digest_and_size(location: str) -> tuple[str, int]:
    filesystem, path = resolve(location)
    state, size = hashlib.sha256(), 0
    # Block size 0 streams, which also works on servers that take no range requests. Any size saves asking for it.
    options = {"block_size": 0, "size": 1} if "http" in filesystem.protocol else {}
    with filesystem.open(path, "rb", **options) as file:
        while block := file.read(1 << 22):
            state.update(block)
            size += len(block)
    return state.hexdigest(), size


def match_digests(folder: str, expected: Mapping[str, str]) -> bool:
    """Whether each named file is in the folder, with that SHA-256."""
    try:
        return all(digest(join(folder, name)) == sha256 for name, sha256 in expected.items())
    except FileNotFoundError:
        return False


@contextmanager
def on_disk(location: str) -> Iterator[Path]:
    """The file itself if it is local, else a temporary copy."""
    try:
        if path := local_path(location):
            yield path
            return
        with tempfile.TemporaryDirectory(prefix="fidelbpe-") as folder:
            _download(location, Path(folder, "copy"))
            yield Path(folder, "copy")
    except FileNotFoundError:
        raise InputError(f"{location} is gone, or is out of a worker's reach.") from None


@contextmanager
def creating(location: str) -> Iterator[Path]:
    """A local file to write, which appears at the location only if all goes well."""
    path = local_path(location)
    with (
        explained(location),
        _replacing(path) if path else tempfile.TemporaryDirectory(prefix="fidelbpe-") as draft,
    ):
        yield Path(draft) if path else Path(draft, "draft")
        if not path:
            _upload(location, Path(draft, "draft"))


@operation
def _upload(location: str, source: Path) -> None:
    filesystem, path = resolve(location)
    _put(filesystem, path, lambda: filesystem.put_file(str(source), path))


@operation
def _download(location: str, target: Path) -> None:
    filesystem, path = resolve(location)
    filesystem.get_file(path, str(target))
