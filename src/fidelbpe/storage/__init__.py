"""Files by path or URL, and what fidelbpe keeps in them."""

from fidelbpe.storage.files import (
    UNFINISHED,
    creating,
    digest,
    digest_and_size,
    kind,
    match_digests,
    modified,
    move,
    names,
    on_disk,
    read,
    read_if_there,
    remove,
    remove_folder,
    sizes,
    write,
)
from fidelbpe.storage.filesystems import absolute, local_path, resolve

__all__ = [
    "UNFINISHED",
    "absolute",
    "creating",
    "digest",
    "digest_and_size",
    "kind",
    "local_path",
    "match_digests",
    "modified",
    "move",
    "names",
    "on_disk",
    "read",
    "read_if_there",
    "remove",
    "remove_folder",
    "resolve",
    "sizes",
    "write",
]
