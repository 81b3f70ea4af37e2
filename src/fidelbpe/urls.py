"""Locations as they may be shown and stored."""

import re

_USER = re.compile(r"(?<=://)[^/\s]*@")
# Outside HTTP, a "?" with no "name=" after it is part of a glob.
_QUERY = re.compile(r"(\bhttps?://[^\s?]*|://[^\s?]*(?=\?[\w.-]+=))\?[^\s'\"]*")


def redact(text: str) -> str:
    """Take credentials and query strings, which may hold signatures, out of every URL in the text."""
    return _QUERY.sub(r"\1", _USER.sub("", text))


def is_url(location: str) -> bool:
    return "://" in location


def join(base: str, *names: str) -> str:
    return "/".join([base.removesuffix("/"), *names])


def basename(location: str) -> str:
    return redact(location).rstrip("/").rpartition("/")[2]
