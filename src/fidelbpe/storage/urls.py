"""Taking locations apart and putting them together. A location is a path or an fsspec URL.

A *chain* is a URL of several *parts* with "::" between them, such as `zip://a.txt::s3://bucket/b.zip`.
"""

import os
import re

# Any "::" but one in an IPv6 address, as in http://[::1]/a.txt.
_BETWEEN_PARTS = re.compile(r"::(?![^\[]*\])")
_TRAILING_NUMBER = re.compile(r"#\d+$")


def is_url(location: str) -> bool:
    return "://" in location


def is_web(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def chain_parts(location: str) -> list[str]:
    """The parts of a chain. Any other location has one part, which is itself."""
    if not is_url(location):
        return [location]
    return _BETWEEN_PARTS.split(location)


def join(base: str, *names: str) -> str:
    """The location of `names` below `base`."""
    first_part, *later_parts = chain_parts(base)
    if not is_url(first_part):
        # A plain path, or a chain such as `simplecache::s3://bucket`, whose path comes last.
        return _join_path(base, names)
    # In `zip://folder::s3://bucket/b.zip`, the names go after `folder`.
    joined_part = _join_path(first_part, names)
    return "::".join([joined_part, *later_parts])


def _join_path(folder: str, names: tuple[str, ...]) -> str:
    return "/".join([folder.removesuffix("/"), *names])


def basename(location: str) -> str:
    """The name of the file or folder. In a chain, the first part that is a URL names it."""
    urls = [part for part in chain_parts(location) if is_url(part)]
    if urls:
        location = unnumbered(urls[0])
    _, _, name = location.rstrip("/").rpartition("/")
    return name


def unnumbered(url: str) -> str:
    """The URL without the "#2" by which `credentials.stripped` tells apart URLs that differ only in their queries."""
    return _TRAILING_NUMBER.sub("", url)


def without_folders(location: str) -> str:
    """A location that is fit to publish. A full path would give away its owner's name and the layout of their disk."""
    is_full_path = location.startswith(("/", "~", "file://")) or os.path.isabs(location)
    return basename(location) if is_full_path else location
