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
    filesystem, path = resolve(location)
    return Path(path) if is_disk(filesystem) else None


def is_disk(filesystem: AbstractFileSystem) -> bool:
    return type(filesystem) is LocalFileSystem


def is_http(filesystem: AbstractFileSystem) -> bool:
    return "http" in filesystem.protocol


def _url_and_options(location: str) -> tuple[str, _Options]:
    """What to give fsspec. In a chain, only the last link is remote, so only it has credentials and options."""
    *earlier_links, last_link = chain_parts(location)
    if not is_url(last_link):
        return location, {}
    url, options = _link_and_options(last_link)
    if not earlier_links:
        return url, options
    # fsspec takes the options of a link in a chain under the name of its protocol.
    protocol, _, _ = url.partition(":")
    return "::".join([*earlier_links, url]), {protocol: options}


def _link_and_options(link: str) -> tuple[str, _Options]:
    """Put the credentials back. Where a filesystem allows it, the login goes in the options and not in the URL."""
    url, secrets = credentials.restored(link)
    if secrets.query:
        url += f"?{secrets.query}"
    options: _Options = {"use_listings_cache": False}
    if is_web(url):
        # A signature covers the URL as it was typed, so we quote only what can't be sent, and fsspec nothing more.
        url = quote(url, safe=string.punctuation)
        options["encoded"] = True
        options["client_kwargs"] = _web_client_options(link, secrets)
    elif url.startswith("s3://"):
        options["config_kwargs"] = {"retries": {"total_max_attempts": 1}}  # `faults.operation` does the retrying.
        if secrets.login:
            options["key"], options["secret"] = secrets.user_and_password
    elif secrets.login:
        url = url.replace("://", f"://{secrets.login}@", 1)
    return url, options


def _web_client_options(link: str, secrets: Credentials) -> _Options:
    from aiohttp import ClientTimeout

    headers = {"Accept-Encoding": "identity"}
    if secrets.login:
        user, password = secrets.user_and_password
        encoded_login = base64.b64encode(f"{user}:{password}".encode()).decode()
        headers["Authorization"] = f"Basic {encoded_login}"
    is_compressed_file = split_suffix(basename(link)).method is not None
    return {
        # By default a whole download must end within five minutes. These limit only how long a server is silent.
        "timeout": ClientTimeout(sock_connect=_CONNECT_TIMEOUT_SECONDS, sock_read=_SILENCE_TIMEOUT_SECONDS),
        "headers": headers,
        "trust_env": True,  # Without it, aiohttp ignores HTTP_PROXY.
        # Some servers label a stored .gz with Content-Encoding. aiohttp must leave it packed for our reader to unpack.
        "auto_decompress": not is_compressed_file,
    }
