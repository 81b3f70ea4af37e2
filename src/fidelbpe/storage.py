"""Files on any fsspec location, with atomic writes and errors that say whether to try again."""

import errno
import hashlib
import logging
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import fsspec
import tenacity

from fidelbpe.errors import FidelError, InputError, StorageError, TransientError, missing_extra
from fidelbpe.urls import is_url, redact

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")

UNFINISHED = ".unfinished"
# s3fs reports a server's error as EREMOTEIO where the system has it.
_REMOTE_IO = getattr(errno, "EREMOTEIO", errno.EIO)
_PASSING_ERRNOS = {errno.EIO, _REMOTE_IO, errno.ESTALE, errno.ETIMEDOUT, errno.EBUSY, errno.EAGAIN}
_RETRY_STATUSES = {408, 429, 500, 502, 503, 504}

retrying = tenacity.retry(
    retry=tenacity.retry_if_exception_type(TransientError),
    wait=tenacity.wait_exponential(multiplier=0.5),
    stop=tenacity.stop_after_attempt(5) | (tenacity.stop_after_attempt(2) & tenacity.stop_after_delay(20)),
    before_sleep=lambda state: log.warning("%s Trying again.", state.outcome and state.outcome.exception()),
    reraise=True,
)


def resolve(location: str) -> tuple[Any, str]:
    """The filesystem of a location, and its path there."""
    if not is_url(location):
        return fsspec.filesystem("file"), absolute(location)
    options: dict[str, Any] = {"use_listings_cache": False}
    if location.startswith(("http://", "https://")):
        from aiohttp import ClientTimeout

        # The default gives a whole download five minutes. This limits only silence.
        options["client_kwargs"] = {"timeout": ClientTimeout(sock_connect=30, sock_read=60)}
    try:
        return fsspec.url_to_fs(location, **options)
    except (ImportError, ValueError) as error:
        if location.startswith("s3://") and isinstance(error, ImportError):
            raise missing_extra("s3", "An s3:// location") from None
        raise InputError(redact(f"Can't open {location}: {error}")) from None


def absolute(location: str) -> str:
    return location if is_url(location) else Path(location).expanduser().absolute().as_posix()


def local_path(location: str) -> Path | None:
    filesystem, path = resolve(location)
    return Path(path) if "file" in filesystem.protocol else None


@contextmanager
def explained(location: str) -> Iterator[None]:
    """Turn what a filesystem raises into our errors. FileNotFoundError passes, as callers expect it."""
    try:
        yield
    except FidelError:
        raise
    except FileNotFoundError as error:
        if fault := _hidden_fault(error):
            raise _error_for(location, fault) from None
        raise
    except Exception as error:
        if not isinstance(error, OSError) and not is_url(location):
            raise
        raise _error_for(location, error) from None


def _hidden_fault(error: OSError) -> BaseException | None:
    """fsspec's HTTP filesystem reports every failure as a missing file, even one that will pass."""
    return error.__cause__ if error.__cause__ and is_passing(error.__cause__) else None


def _error_for(location: str, error: BaseException) -> StorageError:
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return StorageError(f"The disk that holds {redact(location)} is full. Free some space and run again.")
    reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
    if is_passing(error):
        return TransientError(redact(f"Can't reach {location}: {reason.rstrip('.')}."))
    return StorageError(redact(f"Can't use {location}: {reason.rstrip('.')}."))


def is_passing(error: BaseException) -> bool:
    status = getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", None)
    # botocore, aiohttp and httpx share no base class for network faults, only these words in their names.
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    return (
        getattr(error, "errno", None) in _PASSING_ERRNOS
        or status in _RETRY_STATUSES
        or any(word in names for word in ("Connection", "Timeout", "Transport", "Payload"))
    )


def operation(function: Callable[Concatenate[str, P], T]) -> Callable[Concatenate[str, P], T]:
    """Explain the errors of a function on a location, and retry the passing ones."""

    @retrying
    @wraps(function)
    def wrapper(location: str, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with explained(location):
            return function(location, *args, **kwargs)

    return wrapper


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
    if "file" not in filesystem.protocol:
        _put(filesystem, path, lambda: filesystem.pipe_file(path, data))
        return
    with replacing(Path(path), durable) as draft:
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
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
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
    """Either "file" or "directory", or None if nothing is there."""
    filesystem, path = resolve(location)
    try:
        details = filesystem.info(path)
    except (FileNotFoundError, NotADirectoryError) as error:
        if _hidden_fault(error):
            raise
        return None
    if details.get("islink"):
        return "directory" if filesystem.isdir(path) else "file"
    return details["type"]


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
    return {name.removeprefix(path.rstrip("/") + "/"): details["size"] for name, details in found.items()}


@operation
def remove(location: str) -> None:
    """Remove a file or an empty folder, if it is there."""
    filesystem, path = resolve(location)
    with suppress(FileNotFoundError):
        if "file" in filesystem.protocol and filesystem.isdir(path):
            with suppress(OSError):
                filesystem.rmdir(path)
        else:
            filesystem.rm_file(path)


@operation
def digest(location: str) -> str:
    filesystem, path = resolve(location)
    state = hashlib.sha256()
    # Block size 0 streams, which also works on servers that take no range requests.
    options = {"block_size": 0} if "http" in filesystem.protocol else {}
    with filesystem.open(path, "rb", **options) as file:
        while block := file.read(1 << 22):
            state.update(block)
    return state.hexdigest()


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
        raise InputError(f"{redact(location)} is gone, or is out of a worker's reach.") from None


@contextmanager
def creating(location: str) -> Iterator[Path]:
    """A local file to write, which appears at the location only if all goes well."""
    path = local_path(location)
    with (
        explained(location),
        replacing(path) if path else tempfile.TemporaryDirectory(prefix="fidelbpe-") as draft,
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
