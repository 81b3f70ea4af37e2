"""From a location to the fsspec filesystem that holds it."""

import base64
import string
from pathlib import Path
from typing import Any
from urllib.parse import quote

import fsspec
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from fidelbpe.errors import InputError, missing_extra
from fidelbpe.storage import credentials
from fidelbpe.storage.compression import split_suffix
from fidelbpe.storage.credentials import Credentials
from fidelbpe.storage.urls import basename, chain_parts, is_url, is_web

_Options = dict[str, Any]  # The keyword arguments of a filesystem.
_CONNECT_TIMEOUT_SECONDS = 30
_SILENCE_TIMEOUT_SECONDS = 60


def resolve(location: str) -> tuple[AbstractFileSystem, str]:
    """The filesystem of a location, and its path there."""
    if not is_url(location):
        return fsspec.filesystem("file"), absolute(location)
    url, options = _url_and_options(location)
    try:
        filesystem, path = fsspec.url_to_fs(url, **options)
    except (ImportError, ValueError) as error:
        if location.startswith("s3://") and isinstance(error, ImportError):
            raise missing_extra("s3", "An s3:// location") from None
        raise InputError(f"Can't open {location}: {credentials.scrubbed(str(error))}") from None
    if "s3" in filesystem.protocol:
        filesystem.retries = 1  # s3fs counts attempts, so this is no retry. `faults.operation` does the retrying.
    return filesystem, path


def absolute(location: str) -> str:
    if is_url(location):
        return location
    return Path(location).expanduser().absolute().as_posix()


def local_path(location: str) -> Path | None:
    """The path on this machine's disk, or None for a location elsewhere."""
    if not is_url(location):
        return Path(absolute(location))
    filesystem, path = resolve(location)
    return Path(path) if is_disk(filesystem) else None


def is_disk(filesystem: AbstractFileSystem) -> bool:
    return type(filesystem) is LocalFileSystem


def is_http(filesystem: AbstractFileSystem) -> bool:
    return "http" in filesystem.protocol


def _url_and_options(location: str) -> tuple[str, _Options]:
    """What to give fsspec. In a chain such as `zip://a.txt::s3://bucket/b.zip`, only the last part needs options."""
    *earlier_parts, last_part = chain_parts(location)
    if not is_url(last_part):
        return location, {}
    url, options = _with_credentials(last_part)
    if not earlier_parts:
        return url, options
    # For a chain, fsspec takes each part's options under the name of its protocol: {"s3": {...}}.
    protocol, _, _ = url.partition(":")
    chain = "::".join([*earlier_parts, url])
    return chain, {protocol: options}


def _with_credentials(stripped_url: str) -> tuple[str, _Options]:
    """The URL and its options, with its credentials put back. The login goes in the options where fsspec allows it."""
    url, secrets = credentials.restored(stripped_url)
    if secrets.query:
        url += f"?{secrets.query}"
    options: _Options = {"use_listings_cache": False}
    if is_web(url):
        # A signature covers the URL as it was typed, so we quote only what can't be sent, and fsspec nothing more.
        url = quote(url, safe=string.punctuation)
        options["encoded"] = True
        options["client_kwargs"] = _web_client_options(stripped_url, secrets)
    elif url.startswith("s3://"):
        options["config_kwargs"] = {"retries": {"total_max_attempts": 1}}  # `faults.operation` does the retrying.
        if secrets.login:
            options["key"], options["secret"] = secrets.user_and_password
    elif secrets.login:
        url = url.replace("://", f"://{secrets.login}@", 1)
    return url, options


def _web_client_options(stripped_url: str, secrets: Credentials) -> _Options:
    from aiohttp import ClientTimeout

    headers = {"Accept-Encoding": "identity"}
    if secrets.login:
        user, password = secrets.user_and_password
        encoded_login = base64.b64encode(f"{user}:{password}".encode()).decode()
        headers["Authorization"] = f"Basic {encoded_login}"
    _, compression_method = split_suffix(basename(stripped_url))
    is_compressed_file = compression_method is not None
    return {
        # By default a whole download must end within five minutes. These limit only how long a server is silent.
        "timeout": ClientTimeout(sock_connect=_CONNECT_TIMEOUT_SECONDS, sock_read=_SILENCE_TIMEOUT_SECONDS),
        "headers": headers,
        "trust_env": True,  # Without it, aiohttp ignores HTTP_PROXY.
        # Some servers label a stored .gz with Content-Encoding. aiohttp must leave it packed for our reader to unpack.
        "auto_decompress": not is_compressed_file,
    }
