"""From a location to the fsspec filesystem that holds it."""

import base64
from pathlib import Path
from typing import Any

import fsspec

from fidelbpe.errors import InputError, missing_extra
from fidelbpe.storage import credentials
from fidelbpe.storage.credentials import Credentials
from fidelbpe.storage.urls import is_url, is_web


def resolve(location: str) -> tuple[Any, str]:
    """The filesystem of a location, and its path there."""
    if not is_url(location):
        return fsspec.filesystem("file"), absolute(location)
    url, options = _opening(location)
    try:
        filesystem, path = fsspec.url_to_fs(url, **options)
    except (ImportError, ValueError) as error:
        if location.startswith("s3://") and isinstance(error, ImportError):
            raise missing_extra("s3", "An s3:// location") from None
        raise InputError(f"Can't open {location}: {credentials.scrubbed(str(error))}") from None
    if "s3" in filesystem.protocol:
        filesystem.retries = 1  # `faults.operation` does the retrying.
    return filesystem, path


def absolute(location: str) -> str:
    return location if is_url(location) else Path(location).expanduser().absolute().as_posix()


def local_path(location: str) -> Path | None:
    """The path on this machine's disk, or None for a location elsewhere."""
    filesystem, path = resolve(location)
    return Path(path) if "file" in filesystem.protocol else None


def _opening(location: str) -> tuple[str, dict[str, Any]]:
    """The URL to give fsspec, and its options. Where a filesystem allows it, the login stays out of the URL."""
    url, found = credentials.restored(location)
    if found.query:
        url += f"?{found.query}"
    options: dict[str, Any] = {"use_listings_cache": False}
    if is_web(url):
        return url, options | _web_options(found)
    if url.startswith("s3://"):
        options["config_kwargs"] = {"retries": {"total_max_attempts": 1}}
        return url, options | (
            dict(zip(("key", "secret"), found.user_and_password, strict=True)) if found.login else {}
        )
    return url.replace("://", f"://{found.login}@", 1) if found.login else url, options


def _web_options(found: Credentials) -> dict[str, Any]:
    from aiohttp import ClientTimeout

    basic = base64.b64encode(":".join(found.user_and_password).encode()).decode()
    client = {
        # The default gives a whole download five minutes. This limits only silence.
        "timeout": ClientTimeout(sock_connect=30, sock_read=60),
        "headers": {"Authorization": f"Basic {basic}"} if found.login else {},
    }
    return {"client_kwargs": client}
