"""Credentials are parted from a location where it enters, so that no later code can show or store them.

`parted` keeps them in this process's keyring, and only `filesystems.resolve` puts them back.
"""

import itertools
import os
import re
from typing import NamedTuple
from urllib.parse import quote, unquote

from fidelbpe.errors import InputError
from fidelbpe.storage.urls import is_web


class Credentials(NamedTuple):
    login: str = ""  # USER or USER:PASSWORD, as it was typed.
    query: str = ""  # It may hold a signature.

    @property
    def user_and_password(self) -> tuple[str, str]:
        user, _, password = self.login.partition(":")
        return unquote(user), unquote(password)


Keyring = dict[str, Credentials]
keyring: Keyring = {}

_LAST_URL = re.compile(r"(?s)((?:[\w+]+(?:://[^:]*)?::)*)([\w+.-]+://)(.*)")
_AT_HOST = re.compile(r"@(?=[\w.:\[\]-]+(?:[/?#]|$))")
_HOST_AND_PORT = re.compile(r"(?:localhost|[\w-]+(?:\.[\w-]+)+):\d+(?:[/?#]|$)|\[")
# Outside HTTP, a "?" with no "name=" after it is part of a glob.
_QUERY = re.compile(r"\?(?=[\w.-]+=)")


def parted(location: str) -> str:
    """The location without its user, password and query string."""
    url = _LAST_URL.fullmatch(location)
    if not url or location in keyring:
        return location
    chain, scheme, rest = url.groups()
    login, rest = _split_login(scheme, rest)
    address, *query = rest.split("?", 1) if is_web(scheme) else _QUERY.split(rest, 1)
    found, bare = Credentials(login, *query), scheme + address
    if found == Credentials():
        return location
    # Two downloads may differ in nothing but their query strings.
    names = (bare if number == 1 else f"{bare}#{number}" for number in itertools.count(1))
    name = next(name for name in names if keyring.get(name, found).query == found.query)
    keyring[name] = found
    return chain + name


def restored(url: str) -> tuple[str, Credentials]:
    """The URL as its server knows it, and its credentials. A file takes the login of its folder or glob."""
    if url in keyring:
        return re.sub(r"#\d+$", "", url), keyring[url]
    origin = url.split("/")[:3]
    same_host = [known for known in list(keyring) if known.split("/")[:3] == origin]
    nearest = max(same_host, key=lambda known: len(os.path.commonprefix([known, url])), default=None)
    return url, Credentials(keyring[nearest].login) if nearest else Credentials()


def scrubbed(message: str) -> str:
    """Text from outside, such as a library's error, without the credentials that it may quote."""
    secrets = {
        spelling
        for found in list(keyring.values())
        for secret in (found.login, found.login.partition(":")[2], found.query)
        for spelling in (secret, unquote(secret), quote(secret))
        if len(spelling) > 3
    }
    for secret in sorted(secrets, key=len, reverse=True):
        message = message.replace(secret, "***")
    return re.sub(r"(?<=://).*@|(?<=\S)\?\S*=.*", "", message) if "://" in message else message


def _split_login(scheme: str, rest: str) -> tuple[str, str]:
    """People paste passwords as they are, with spaces, slashes and marks that a URL parser would stop at."""
    authority = re.split(r"[/?#]", rest)[0]
    if _HOST_AND_PORT.match(rest) or (":" not in authority and "@" not in authority):
        return "", rest
    ends = [at.start() for at in _AT_HOST.finditer(rest)]
    if len(ends) > 1:
        # The last "@" of a password is followed by a host and a path; one in a file's name or a query is not.
        ends = [end for end in ends if re.match(r"@[^/?#]+/", rest[end:]) and "?" not in rest[ends[0] : end]] or ends
    looks_like_port = is_web(scheme) and re.fullmatch(r"[^:@]+:\d+", authority)
    if len(ends) > 1 or (ends and looks_like_port):
        raise InputError(
            f"It is not clear where the password ends in a {scheme} location. In a password or a path, write "
            "'@' as %40 and '/' as %2F."
        )
    return (rest[: ends[0]], rest[ends[0] + 1 :]) if ends else ("", rest)
