"""Taking locations apart and putting them together. A location is a path or an fsspec URL."""

import os
import re


def is_url(location: str) -> bool:
    return "://" in location


def is_web(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def links(location: str) -> list[str]:
    """The parts of a chain such as `zip://a.txt::s3://bucket/b.zip`. Any other location is its only link."""
    return re.split(r"::(?![^\[]*\])", location) if is_url(location) else [location]


def join(base: str, *names: str) -> str:
    first, *rest = links(base)
    return (
        "::".join(["/".join([first.removesuffix("/"), *names]), *rest])
        if is_url(first)
        else "/".join([base.removesuffix("/"), *names])
    )


def basename(location: str) -> str:
    """The name of the file or folder."""
    if is_url(location):
        location = re.sub(r"#\d+$", "", next(filter(is_url, links(location))))
    return location.rstrip("/").rpartition("/")[2]


def without_folders(location: str) -> str:
    """For what is published: a full path says who and where its owner is."""
    return basename(location) if location.startswith(("/", "~", "file://")) or os.path.isabs(location) else location
