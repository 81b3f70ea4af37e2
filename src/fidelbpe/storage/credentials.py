"""Credentials are stripped from a location where it enters, so that no later code can show or store them.

`stripped` keeps them in this process's keyring, and only `filesystems.resolve` puts them back.
"""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

from fidelbpe.errors import InputError
from fidelbpe.storage.urls import is_web, unnumbered
from fidelbpe.text import prefixes


class Credentials(NamedTuple):
    login: str = ""  # USER or USER:PASSWORD, as it was typed.
    query: str = ""  # It may hold a signature.

    @property
    def user_and_password(self) -> tuple[str, str]:
        user, _, password = self.login.partition(":")
        return unquote(user), unquote(password)


Keyring = dict[str, Credentials]
keyring: Keyring = {}

# In a chain such as `zip://a.txt::https://host/b.zip`, only the last part is remote and can have credentials.
_URL = re.compile(
    r"(?P<earlier_parts>(?:[\w+]+(?:://[^:]*)?::)*)"
    r"(?P<scheme>[\w+.-]+://)"
    r"(?P<after_scheme>.*)",
    re.DOTALL,
)
_AT_SIGN_BEFORE_HOST = re.compile(r"@(?=[\w.:\[\]-]+(?:[/?#]|$))")
_AT_SIGN_BEFORE_HOST_AND_PATH = re.compile(r"@[^/?#]+/")
_HOST_AND_PORT = re.compile(r"(?:localhost|[\w-]+(?:\.[\w-]+)+):\d+(?:[/?#]|$)")
_NAME_AND_NUMBER = re.compile(r"[^:@]+:\d+")
_WEB_QUERY_START = re.compile(r"\?")
# Outside HTTP, a "?" with no "name=" after it is part of a glob.
_OTHER_QUERY_START = re.compile(r"\?(?=[\w.-]+=)")
_LOGIN_OR_QUERY = re.compile(r"(?<=://).*@|(?<=\S)\?\S*=.*")
# Masking anything shorter would also mask parts of ordinary words.
_MIN_SECRET_LENGTH = 4


def stripped(location: str) -> str:
    """The location without its user, password and query string, which go into the keyring."""
    url = _URL.fullmatch(location)
    if not url or location in keyring:
        return location
    scheme = url["scheme"]
    login, after_login = _split_login(scheme, url["after_scheme"])
    address, query = _split_query(scheme, after_login)
    if not login and not query:
        return location
    name = _name_in_keyring(scheme + address, query)
    keyring[name] = Credentials(login=login, query=query)
    return url["earlier_parts"] + name


def _split_login(scheme: str, after_scheme: str) -> tuple[str, str]:
    """The login, and what follows its "@".

    People paste passwords as they are, with spaces, slashes and marks that a URL parser would stop at.
    """
    authority = re.split(r"[/?#]", after_scheme)[0]  # The "user:secret@host" of "user:secret@host/a.txt".
    starts_with_ipv6_host = after_scheme.startswith("[")
    is_bare_host = ":" not in authority and "@" not in authority
    starts_with_host = is_bare_host or starts_with_ipv6_host or _HOST_AND_PORT.match(after_scheme)
    if starts_with_host:
        return "", after_scheme

    login_ends = _possible_login_ends(after_scheme)
    if not login_ends:
        return "", after_scheme
    # In http://server:8080/a@b, "server:8080" is either a host and its port or the start of a login.
    may_be_host_and_port = is_web(scheme) and _NAME_AND_NUMBER.fullmatch(authority)
    if len(login_ends) > 1 or may_be_host_and_port:
        raise InputError(
            f"It is not clear where the password ends in a {scheme} location. In a password or a path, write "
            "'@' as %40 and '/' as %2F."
        )
    [login_end] = login_ends
    return after_scheme[:login_end], after_scheme[login_end + 1 :]


def _possible_login_ends(after_scheme: str) -> list[int]:
    """The position of each "@" that may end the login."""
    positions = [match.start() for match in _AT_SIGN_BEFORE_HOST.finditer(after_scheme)]
    # The "@" that ends a login is followed by a host and a path. One in a file's name or in a query is not.
    likely_positions = []
    for position in positions:
        # A "?" before the first "@" may be in the password, so only a later one starts a query.
        since_first_at_sign = after_scheme[positions[0] : position]
        is_in_query = "?" in since_first_at_sign
        if not is_in_query and _AT_SIGN_BEFORE_HOST_AND_PATH.match(after_scheme, position):
            likely_positions.append(position)
    if likely_positions:
        return likely_positions
    return positions  # The URL may have no path at all, as in "user:secret@host".


def _split_query(scheme: str, after_login: str) -> tuple[str, str]:
    """The host with its path, and the query string."""
    query_start = _WEB_QUERY_START if is_web(scheme) else _OTHER_QUERY_START
    question_mark = query_start.search(after_login)
    if not question_mark:
        return after_login, ""
    return after_login[: question_mark.start()], after_login[question_mark.end() :]


def _name_in_keyring(url: str, query: str) -> str:
    """Two downloads may differ in nothing but their query strings, so the second is named URL#2, and so on."""
    name = url
    number = 1
    while name in keyring and keyring[name].query != query:
        number += 1
        name = f"{url}#{number}"
    return name


def restored(url: str) -> tuple[str, Credentials]:
    """The URL as its server knows it, and its credentials."""
    if url in keyring:
        # A name in the keyring may end in "#2", which is ours and no part of the URL.
        return unnumbered(url), keyring[url]
    return url, Credentials(login=_nearest_login(url))


def _nearest_login(url: str) -> str:
    """A file found in a folder or by a glob takes the login of the most similar URL on the same host."""
    # The loop is over a copy, since another thread may add to the keyring.
    on_same_host = [known_url for known_url in list(keyring) if _origin(known_url) == _origin(url)]
    if not on_same_host:
        return ""

    def shared_length(known_url: str) -> int:
        return len(prefixes.shared(known_url, url))

    nearest_url = max(on_same_host, key=shared_length)
    return keyring[nearest_url].login


def _origin(url: str) -> tuple[str, str]:
    scheme, _, address = url.partition("://")
    host, _, _ = address.partition("/")
    return scheme, host


def scrubbed(message: str) -> str:
    """Text from outside, such as a library's error, without the credentials that it may quote."""
    # The longest go first, since a login contains its password.
    for secret in sorted(_known_secrets(), key=len, reverse=True):
        message = message.replace(secret, "***")
    if "://" in message:
        # The message may also quote a URL that never went through `stripped`.
        message = _LOGIN_OR_QUERY.sub("", message)
    return message


def _known_secrets() -> set[str]:
    """Every login, password and query in the keyring, in each spelling that a library may give it."""
    spellings = set()
    for login, query in list(keyring.values()):
        _, _, password = login.partition(":")
        for secret in (login, password, query):
            spellings |= {secret, unquote(secret), quote(secret)}
    return {spelling for spelling in spellings if len(spelling) >= _MIN_SECRET_LENGTH}
