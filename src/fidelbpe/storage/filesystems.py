"""From a location to the fsspec filesystem that holds it."""

import base64
import string
from pathlib import Path
from typing import Any
from urllib.parse import quote

import fsspec
from fsspec.implementations.local import LocalFileSystem

from fidelbpe.errors import InputError, missing_extra
from fidelbpe.storage import credentials
from fidelbpe.storage.compression import split_suffix
from fidelbpe.storage.credentials import Credentials
from fidelbpe.storage.urls import basename, is_url, is_web, links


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
    return Path(path) if is_disk(filesystem) else None


def is_disk(filesystem: Any) -> bool:
    return type(filesystem) is LocalFileSystem


def _opening(location: str) -> tuple[str, dict[str, Any]]:
    """The URL to give fsspec, and its options. In a chain, only the last link is remote."""
    *inner, last = links(location)
    url, options = _opening_link(last) if is_url(last) else (last, {})
    return "::".join([*inner, url]), {url.partition(":")[0]: options} if inner and options else options


def _opening_link(location: str) -> tuple[str, dict[str, Any]]:
    """Where a filesystem allows it, the login stays out of the URL."""
    url, found = credentials.restored(location)
    if found.query:
        url += f"?{found.query}"
    options: dict[str, Any] = {"use_listings_cache": False}
    if is_web(url):
        # A signature covers the URL as it was typed, so only what can't be sent is quoted.
        return quote(url, safe=string.punctuation), options | _web_options(location, found)
    if url.startswith("s3://"):
        options["config_kwargs"] = {"retries": {"total_max_attempts": 1}}
        return url, options | (
            dict(zip(("key", "secret"), found.user_and_password, strict=True)) if found.login else {}
        )
    return url.replace("://", f"://{found.login}@", 1) if found.login else url, options


def _web_options(location: str, found: Credentials) -> dict[str, Any]:
    from aiohttp import ClientTimeout

    basic = base64.b64encode(":".join(found.user_and_password).encode()).decode()
    client = {
        # The default gives a whole download five minutes. This limits only silence.
        "timeout": ClientTimeout(sock_connect=30, sock_read=60),
        "headers": {"Accept-Encoding": "identity"} | ({"Authorization": f"Basic {basic}"} if found.login else {}),
        "trust_env": True,
        # Servers label a stored .gz with Content-Encoding too, and our reader unpacks that.
        "auto_decompress": split_suffix(basename(location))[1] is None,
    }
    return {"client_kwargs": client, "encoded": True}
