"""From paths, folders, globs and URLs to the files in them."""

import glob
import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from fidelbpe import storage
from fidelbpe.config.input import Input
from fidelbpe.corpus import readers
from fidelbpe.errors import InputError, StorageError, TransientError
from fidelbpe.storage import compression, faults
from fidelbpe.storage.urls import basename, is_url, join

log = logging.getLogger(__name__)
_IN_STORE = re.compile(
    r"(?:^|/)(?:checkpoints/[a-z]+-[0-9a-f]{32}/|records/[^/]+\.lock$|"
    r"candidates/[^/]+/[0-9a-f]{8}/|(?:releases|records)/[^/]+/(?:v\d+-[0-9a-f]{8}/|(?:latest|last-run)\.json$))"
)
_MODEL_FILES = ("tokenizer.json", "tokenizer.model")
_SAVED_FILES = re.compile(
    r"tokenizer\.|vocab\.(?:tsv|json)|merges\.txt|(?:tokenizer_config|tiktoken|training_metrics|manifest)\.json|"
    r"(?:new_tokens|added_tokens|special_tokens_map|chat_template)\.json"
)
_HIDDEN = (".", "__MACOSX")
_KNOWN = f"fidelbpe reads {', '.join(readers.BY_SUFFIX)}, plain or as {', '.join(compression.SUFFIXES.values())}"


@dataclass(frozen=True)
class InputFile:
    url: str = field(compare=False)
    name: str = field(compare=False)
    format: str
    compression: str | None
    sha256: str = ""  # Set by `with_digest`.


@dataclass(frozen=True)
class Listing:
    files: list[InputFile]
    passed_over: list[str]


def list_files(location: str, settings: Input) -> Listing:
    """The readable files at a location, in name order. What fidelbpe itself wrote there is passed over."""
    readers.check(settings.format)
    matched = matches(location)
    if not matched:
        problem = "No file matches" if glob.has_magic(location) else "There is no file or folder"
        advice = "Check the address, and that you may read it" if is_url(location) else "Check the path"
        raise InputError(f"{problem} {location}. {advice}.")
    files, passed_over = [], set()
    for url, inside in (entry for match in matched for entry in _walk(match)):
        hidden = next((part for part in inside.split("/") if part.startswith(_HIDDEN)), None)
        if hidden:
            passed_over.add(url.removesuffix(inside) + inside.partition(hidden)[0] + hidden)
        elif own := _own_folder(url):
            passed_over.add(own)
        elif file := _recognise(url, settings):
            files.append(file)
        else:
            passed_over.add(url)
    if not files and location.endswith((".yaml", ".yml")):
        raise InputError(f"{location} was taken for data. If it is a config, put it before --data.")
    if not files:
        raise InputError(f"{location} has nothing to read: {_KNOWN}. For another extension, set input.format.")
    return Listing(files, sorted(passed_over))


def with_digest(file: InputFile) -> InputFile:
    """Reads the whole file, since a size and a date don't show every change."""
    try:
        return replace(file, sha256=storage.digest(file.url))
    except FileNotFoundError:
        raise InputError(f"{file.name} is gone, or is a link to nothing.") from None
    except StorageError as error:
        raise error if isinstance(error, TransientError) else InputError(str(error)) from None


def _own_folder(url: str) -> str | None:
    """The folder of a store, or of a saved tokenizer, that this file is a part of."""
    if in_store := _IN_STORE.search(url):
        return url[: in_store.start()] or "."
    folder, name = os.path.split(url)
    if not _SAVED_FILES.match(name):
        return None
    has_vocabulary, *has_models = (storage.kind(join(folder or ".", file)) for file in ("vocab.tsv", *_MODEL_FILES))
    return f"the tokenizer in {folder or '.'}" if has_vocabulary and any(has_models) else None


def _recognise(url: str, settings: Input) -> InputFile | None:
    plain, method = compression.split_suffix(basename(url))
    kind = readers.BY_SUFFIX.get(os.path.splitext(plain)[1]) if settings.format == "auto" else settings.format
    name = url.encode("utf-8", "replace").decode()
    return InputFile(storage.absolute(url), name, kind, method) if kind else None


def matches(location: str) -> list[str]:
    """The location itself if it exists, or else what it matches as a glob."""
    if storage.kind(location):
        return [location]
    if not glob.has_magic(location):
        return []
    if not is_url(location):
        return sorted(glob.glob(os.path.expanduser(location), recursive=True))
    return _remote_matches(location)


@faults.operation
def _remote_matches(location: str) -> list[str]:
    filesystem, path = storage.resolve(location)
    fixed = path[: min(path.index(mark) for mark in "*?[" if mark in path)].rpartition("/")[0]
    base = location[: len(location) - len(path) + len(fixed)]
    return [base + found.removeprefix(fixed) for found in sorted(filesystem.glob(path))]


def _walk(location: str) -> list[tuple[str, str]]:
    """Each file's location and its path inside the folder."""
    if storage.kind(location) != "directory":
        return [(location, "")]
    if path := storage.local_path(location):
        names = list(_walk_disk(path, set()))
    else:
        # Consoles mark a folder on an object store with an empty key that ends in a slash.
        names = [name for name in storage.sizes(location) if name.rpartition("/")[2]]
    return [(join(location, inside), inside) for inside in sorted(names)]


def _walk_disk(folder: Path, seen: set[Path]) -> Iterator[str]:
    """Links to folders are followed once. A folder that can't be read is listed, where fsspec would hide it."""
    seen.add(folder.resolve())
    for name in storage.names(str(folder)):
        path = folder / name
        if name.startswith(_HIDDEN) or not (os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK)):
            yield name
        elif path.resolve() not in seen:
            yield from (join(name, inside) for inside in _walk_disk(path, seen))
