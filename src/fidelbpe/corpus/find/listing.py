"""From paths, folders, globs and URLs to the files in them."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from fidelbpe import storage
from fidelbpe.config.input import Input
from fidelbpe.corpus.find import bookkeeping
from fidelbpe.corpus.read import formats
from fidelbpe.errors import InputError, StorageError, TransientError, missing_extra
from fidelbpe.storage import compression, faults
from fidelbpe.storage.urls import basename, is_url, is_web, join, links

# Up to this many, each file has a task and a checkpoint of its own.
_FEW_FILES = 16
_SMALL_FILE_BYTES = 1_000_000
_FILES_PER_BATCH = 128


@dataclass(frozen=True)
class InputFile:
    url: str = field(compare=False)
    name: str = field(compare=False)
    format: str
    compression: str | None
    sha256: str = ""  # These two are set by `with_digest`.
    size: int = 0


@dataclass(frozen=True)
class Listing:
    files: list[InputFile]
    passed_over: list[str]


def list_files(location: str, settings: Input) -> Listing:
    """The readable files at a location, in name order."""
    formats.check(settings.format)
    matched = matches(location)
    if not matched:
        problem = "No file matches" if glob.has_magic(location) else "There is no file or folder"
        advice = "Check the address, and that you may read it" if is_url(location) else "Check the path"
        raise InputError(f"{problem} {location}. {advice}.")
    files, passed_over, finder = [], set(), bookkeeping.Finder()
    for url, below in _walk_all(location, matched):
        file = _recognised(
            url, settings, is_named_directly=url == location or (url in matched and "." in basename(url))
        )
        if hidden := next(filter(bookkeeping.is_name, below.split("/")), None):
            passed_over.add(url.removesuffix(below) + below.partition(hidden)[0] + hidden)
        elif owner := None if is_web(url) else finder.owner_of(url):
            passed_over.add(owner)
        elif not file or _is_pipe(url):
            passed_over.add(url)
        elif formats.FORMATS[file.format].is_installed():
            files.append(file)
        else:
            passed_over.add(f"{url}, which needs the 'formats' extra")
    if not files:
        raise _nothing_to_read(location, passed_over)
    return Listing(files, sorted(passed_over))


def is_corpus_member(name: str) -> bool:
    """Whether a member of an archive is read. Parallel corpora are shipped so, under their languages' names."""
    plain = compression.split_suffix(basename(name))[0]
    is_bookkeeping = plain == "state.json" or any(map(bookkeeping.is_name, name.split("/")))
    return not is_bookkeeping and formats.format_of(plain, is_named_directly="." in plain) is not None


def with_digest(file: InputFile) -> InputFile:
    """Reads the whole file, since a size and a date don't show every change."""
    try:
        sha256, size = storage.digest_and_size(file.url)
    except FileNotFoundError:
        raise InputError(f"{file.name} is gone, or is a link to nothing.") from None
    except StorageError as error:
        raise error if isinstance(error, TransientError) else InputError(str(error)) from None
    return replace(file, sha256=sha256, size=size)


def batches(files: Iterable[InputFile], total: int, shard_mb: float) -> Iterator[list[InputFile]]:
    """The files of each ingest task. Their digests say where a batch ends, so a new file disturbs only its own."""
    batch: list[InputFile] = []
    for file in files:
        batch.append(file)
        is_full = file.size > _SMALL_FILE_BYTES or sum(one.size for one in batch) > shard_mb * 1e6
        is_an_end = int(file.sha256[:8], 16) % _FILES_PER_BATCH == 0 or len(batch) == 8 * _FILES_PER_BATCH
        if total <= _FEW_FILES or is_full or is_an_end:
            yield batch
            batch = []
    if batch:
        yield batch


def matches(location: str) -> dict[str, None]:
    """The location itself if it exists, or else what it matches as a glob."""
    if location.startswith("hf://"):
        storage.resolve(location)[0].invalidate_cache()  # It keeps its listings, whatever it is told.
    is_glob = glob.has_magic(links(location)[0])
    if (not is_glob or not is_url(location) or is_web(location)) and storage.kind(location):
        return {location: None}
    if not is_glob:
        return {}
    if not is_url(location):
        return dict.fromkeys(sorted(glob.glob(os.path.expanduser(location), recursive=True)))
    return dict.fromkeys(_remote_matches(location) or ([location] if storage.kind(location) else []))


@faults.operation
def _remote_matches(location: str) -> list[str]:
    (filesystem, path), (first, *rest) = storage.resolve(location), links(location)
    fixed_url, fixed_path = (re.split(r"[^/]*[*?\[]", pattern)[0] for pattern in (first, path))
    found = [one for one in sorted(filesystem.glob(path)) if not first.endswith("/") or filesystem.isdir(one)]
    return ["::".join([fixed_url + one.removeprefix(fixed_path), *rest]) for one in found]


def _recognised(url: str, settings: Input, is_named_directly: bool) -> InputFile | None:
    plain, method = compression.split_suffix(basename(url))
    kind = formats.format_of(plain, is_named_directly) if settings.format == "auto" else settings.format
    return InputFile(storage.absolute(url), url.encode("utf-8", "replace").decode(), kind, method) if kind else None


def _is_pipe(url: str) -> bool:
    """Or a socket or a device. Reading one may never end."""
    return not is_url(url) and os.path.exists(path := storage.absolute(url)) and not os.path.isfile(path)


def _nothing_to_read(location: str, passed_over: set[str]) -> InputError:
    if any(name.endswith("extra") for name in passed_over):
        return missing_extra("formats", f"Reading {location}")
    if any(compression.split_suffix(name)[0].endswith(".pdf") for name in passed_over):
        return InputError(
            f"{location}: fidelbpe doesn't read PDF, whose Ge'ez text often comes out garbled. Convert it with "
            "pdftotext or OCR, look at the result, and name the text files."
        )
    if location.endswith((".yaml", ".yml")):
        return InputError(f"{location} was taken for data. If it is a config, put it before --data.")
    if storage.kind(location) == "other":
        return InputError(f"{location} is a pipe or a device, which can't be read twice. Save its text to a file.")
    known = f"{', '.join(formats.BY_SUFFIX)}, plain or as {', '.join(compression.SUFFIXES.values())}"
    return InputError(
        f"{location} has nothing to read: fidelbpe reads {known}. For another extension, set input.format."
    )


def _walk_all(location: str, matched: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each file's location, and the part of it that the user did not spell out."""
    fixed = len(re.split(r"[^/]*[*?\[]", location)[0])
    for match in matched:
        by_glob = (
            [] if match == location or "~" in location[:1] or len(links(match)) > 1 else [match[fixed:].rstrip("/")]
        )
        by_glob = [part for part in by_glob if not basename(location).startswith(".")]
        for url, inside in _walk(match):
            yield url, "/".join(filter(None, [*by_glob, inside]))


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
        if bookkeeping.is_name(name) or not (os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK)):
            yield name
        elif path.resolve() not in seen:
            yield from (join(name, inside) for inside in _walk_disk(path, seen))
