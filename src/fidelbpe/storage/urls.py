"""Taking locations apart and putting them together. A location is a path or an fsspec URL."""

import os
import re


def is_url(location: str) -> bool:
    return "://" in location


def is_web(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def join(base: str, *names: str) -> str:
    return "/".join([base.removesuffix("/"), *names])


def basename(location: str) -> str:
    """The name of the file or folder. In a chain such as `zip://a.txt::b.zip`, that is the first link's."""
    if is_url(location):
        location = re.sub(r"#\d+$", "", location.partition("::")[0] if "::" in location.split("/[")[0] else location)
    return location.rstrip("/").rpartition("/")[2]


def without_folders(location: str) -> str:
    """For what is published: a full path says who and where its owner is."""
    return basename(location) if location.startswith(("/", "~", "file://")) or os.path.isabs(location) else location
