"""From a location (a path, a folder, a glob or a URL) to the files in it, and to the batches that they are read in."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from fidelbpe import storage
from fidelbpe.config.input import AUTO, Input
from fidelbpe.corpus.find.bookkeeping import OwnerFinder, is_bookkeeping_name, is_reject_list
from fidelbpe.corpus.read import formats
from fidelbpe.errors import InputError, StorageError, TransientError, missing_extra
from fidelbpe.storage import compression, digests, faults, packaged
from fidelbpe.storage.urls import basename, chain_parts, is_url, is_web, join

_NAME_WITH_WILDCARD = re.compile(r"[^/]*[*?\[]")
_NEEDS_EXTRA = ", which needs the 'formats' extra"
_OUR_OUTPUTS = ("the tokenizer in ", "the token shards in ", "the rejects in ")  # As they are listed.

# In a source with up to this many files, each has a task and a checkpoint of its own.
_FEW_FILES = 16
_SMALL_FILE_BYTES = 1_000_000
_USUAL_FILES_PER_BATCH = 512
_MOST_FILES_PER_BATCH = 8 * _USUAL_FILES_PER_BATCH


@dataclass(frozen=True)
class InputFile:
    """A file to read. Where it is takes no part in comparisons, so that moving a corpus recomputes nothing."""

    url: str = field(compare=False)  # A URL or an absolute path.
    name: str = field(compare=False)  # The location as the user would write it, for messages.
    format: str  # A key of `formats.FORMATS`.
    compression: str | None
    sha256: str = ""  # This and the size are set by `with_digest`.
    size: int = 0


@dataclass(frozen=True)
class Listing:
    files: list[InputFile]
    passed_over: list[str]  # What is there but is not read, to tell the user.


class _WalkedFile(NamedTuple):
    url: str
    # The end of its path, which a wildcard or the walk through a folder supplied. Only this part is searched for
    # hidden names, since a user who spells out a hidden folder wants it read.
    discovered: str


def list_files(location: str, settings: Input) -> Listing:
    """The readable files at a location, in name order."""
    formats.check(settings.format)
    location = packaged.or_example(location)
    matched = matches(location)
    if not matched:
        raise _not_found(location)

    files = []
    passed_over = set()
    owners = OwnerFinder()
    matched_urls = set(matched)
    for url, discovered in _walk(location, matched):
        bookkeeping = _first_bookkeeping_in(url, discovered)
        if not bookkeeping:
            bookkeeping = owners.owner_of(url)
        if bookkeeping:
            passed_over.add(bookkeeping)
            continue
        # A file that the user named is read as plain text even if its name is like `train` or `train.am`.
        # A match of a glob counts as named only if it has an extension, since `*` also matches LICENSE.
        is_named_by_glob = url in matched_urls and "." in basename(url)
        is_named_directly = url == location or is_named_by_glob
        file = _input_file(url, settings, is_named_directly=is_named_directly)
        is_project_page = url != location and formats.is_project_page(basename(url).lower())
        if file is None or is_project_page or _is_pipe_or_device(url):
            passed_over.add(url)
        elif not formats.FORMATS[file.format].is_installed():
            passed_over.add(url + _NEEDS_EXTRA)
        elif url != location and is_reject_list(url):
            passed_over.add(f"the rejects in {url}")
        else:
            files.append(file)

    if not files:
        raise _nothing_to_read(location, passed_over)
    return Listing(files, sorted(passed_over))


def is_corpus_member(name: str) -> bool:
    """Whether the member of an archive that has this name is read."""
    plain_name, _ = compression.split_suffix(basename(name))
    is_dataset_state = plain_name == "state.json"  # `datasets` saves one with each dataset.
    has_bookkeeping_name = any(is_bookkeeping_name(part) for part in name.split("/"))
    if is_dataset_state or has_bookkeeping_name or formats.is_project_page(plain_name):
        return False
    # Parallel corpora come as archives of files such as train.am, so a member with an extension counts as named.
    return formats.format_of(plain_name, is_named_directly="." in plain_name) is not None


def _input_file(url: str, settings: Input, *, is_named_directly: bool) -> InputFile | None:
    """The file with its format, or None if its name stands for no format."""
    plain_name, method = compression.split_suffix(basename(url))
    if settings.format == AUTO:
        format_name = formats.format_of(plain_name, is_named_directly=is_named_directly)
    else:
        format_name = settings.format
    if format_name is None:
        return None
    printable_name = url.encode("utf-8", "replace").decode()  # A name on disk need not be valid UTF-8.
    return InputFile(url=storage.absolute(url), name=printable_name, format=format_name, compression=method)


def _first_bookkeeping_in(url: str, discovered: str) -> str | None:
    """The location up to its first hidden or bookkeeping name: "data/.git" for "data/.git/refs/main"."""
    spelled_out = url.removesuffix(discovered)
    names = discovered.split("/")
    for depth, name in enumerate(names, 1):
        if is_bookkeeping_name(name):
            return spelled_out + "/".join(names[:depth])
    return None


def _is_pipe_or_device(url: str) -> bool:
    """Reading one of these, or a socket, may never end."""
    if is_url(url):
        return False
    path = storage.absolute(url)
    return os.path.exists(path) and not os.path.isfile(path)


def _not_found(location: str) -> InputError:
    problem = "No file matches" if glob.has_magic(location) else "There is no file or folder"
    advice = "Check the address, and that you may read it" if is_url(location) else "Check the path"
    return InputError(f"{problem} {location}. {advice}.{packaged.hint(location)}")


def _nothing_to_read(location: str, passed_over: set[str]) -> InputError:
    """The error that names the likeliest cause."""
    if any(name.endswith(_NEEDS_EXTRA) for name in passed_over):
        return missing_extra("formats", f"Reading {location}")
    for name in sorted(passed_over):
        _, extension = os.path.splitext(compression.split_suffix(name).plain_name)
        if extension in formats.CONVERSIONS:
            return InputError(f"{location}: fidelbpe doesn't read {formats.CONVERSIONS[extension]}.")
    our_outputs = sorted(name for name in passed_over if name.startswith(_OUR_OUTPUTS))
    if our_outputs:
        return InputError(f"{location} has no corpus: fidelbpe passes over its own output, such as {our_outputs[0]}.")
    if location.endswith((".yaml", ".yml")):
        return InputError(f"{location} was taken for data. If it is a config, put it before --data.")
    if storage.kind(location) == "other":
        return InputError(f"{location} is a pipe or a device, which can't be read twice. Save its text to a file.")
    extensions = ", ".join(formats.BY_SUFFIX)
    compressed = ", ".join(compression.SUFFIXES.values())
    return InputError(
        f"{location} has nothing to read: fidelbpe reads {extensions}, plain or as {compressed}. "
        "For another extension, set input.format."
    )


# Matching a location, which may be a glob.


def matches(location: str) -> list[str]:
    """The files and folders that a location stands for. A name that only looks like a glob stands for itself."""
    if location.startswith("hf://"):
        filesystem, _ = storage.resolve(location)
        filesystem.invalidate_cache()  # The Hub's filesystem caches its listings even when told not to.
    # In a chain such as `zip://*.txt::s3://bucket/b.zip`, only the first part can be a glob.
    first_part = chain_parts(location)[0]
    if not glob.has_magic(first_part):
        return _itself_if_present(location)

    if not is_url(location):
        if storage.kind(location):
            return [location]  # A real name, such as "notes[1].txt".
        return _local_matches(location)

    if is_web(location):
        if storage.kind(location):
            return [location]  # On the web, a "?" most often starts a query.
        return _remote_matches(location)

    urls = _remote_matches(location)
    if urls:
        return urls
    return _itself_if_present(location)


def _itself_if_present(location: str) -> list[str]:
    return [location] if storage.kind(location) else []


def _local_matches(pattern: str) -> list[str]:
    paths = glob.glob(os.path.expanduser(pattern), recursive=True)
    return sorted(set(paths))


@faults.operation
def _remote_matches(location: str) -> list[str]:
    """The URLs that a glob matches.

    fsspec answers with bare paths, which are made URLs again: for the glob `zip://*.txt::s3://bucket/b.zip`, the path
    `a.txt` becomes `zip://a.txt::s3://bucket/b.zip`.
    """
    filesystem, path_pattern = storage.resolve(location)
    url_pattern, *later_parts = chain_parts(location)
    url_start = _before_wildcards(url_pattern)
    path_start = _before_wildcards(path_pattern)
    wants_folders = url_pattern.endswith("/")
    urls = []
    for path in sorted(filesystem.glob(path_pattern)):
        if wants_folders and not filesystem.isdir(path):
            continue
        url = url_start + path.removeprefix(path_start)
        urls.append("::".join([url, *later_parts]))
    return urls


def _before_wildcards(pattern: str) -> str:
    """The folders that a glob spells out: "data/" of "data/part-*/a.txt"."""
    return _NAME_WITH_WILDCARD.split(pattern)[0]


# Walking through the folders that matched.


def _walk(location: str, matched: Iterable[str]) -> Iterator[_WalkedFile]:
    """The files among the matches, and every file in the folders among them. Each comes once."""
    walked_urls = set()
    for file in _walk_each_match(location, matched):
        # A glob such as `**` matches a file, and also every folder above it.
        if file.url not in walked_urls:
            walked_urls.add(file.url)
            yield file


def _walk_each_match(location: str, matched: Iterable[str]) -> Iterator[_WalkedFile]:
    for match in matched:
        from_glob = _supplied_by_wildcards(location, match)
        if storage.kind(match) != "directory":
            yield _WalkedFile(match, discovered=from_glob)
            continue
        for inner_path in sorted(_paths_inside(match)):
            discovered = f"{from_glob}/{inner_path}" if from_glob else inner_path
            yield _WalkedFile(join(match, inner_path), discovered)


def _supplied_by_wildcards(location: str, match: str) -> str:
    """The end of a match that is searched for hidden names: "2024/a.txt" if "data/*/a.txt" gave "data/2024/a.txt"."""
    if match == location:
        return ""
    if basename(location).startswith("."):
        return ""  # The glob asks for hidden files.
    if location.startswith("~"):
        return ""  # The match has the home folder in place of "~", so it doesn't line up with the glob.
    if len(chain_parts(match)) > 1:
        return ""  # In `zip://a.txt::s3://bucket/b.zip`, the end is the archive's path and not the file's.
    spelled_out = _before_wildcards(location)
    return match[len(spelled_out) :].rstrip("/")


def _paths_inside(folder: str) -> Iterable[str]:
    on_disk = storage.local_path(folder)
    if on_disk:
        return _paths_on_disk(on_disk, visited=set())
    # Consoles mark a folder on an object store with an empty key that ends in a slash.
    return [path for path in storage.sizes(folder) if path and not path.endswith("/")]


def _paths_on_disk(folder: Path, visited: set[Path]) -> Iterator[str]:
    """The path of each file below the folder. No folder is entered twice, even if symbolic links lead back to it.

    A hidden or unreadable folder is listed as if it were a file, so that the user hears that it was passed over.
    """
    visited.add(folder.resolve())
    for name in storage.names(str(folder)):
        path = folder / name
        if is_bookkeeping_name(name) or not _is_readable_folder(path):
            yield name
        elif path.resolve() not in visited:
            for inner_path in _paths_on_disk(path, visited):
                yield join(name, inner_path)


def _is_readable_folder(path: Path) -> bool:
    return os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK)


# Sharing the files out among the ingest tasks.


def with_digests(files: Sequence[InputFile], pool: Executor) -> Iterator[InputFile]:
    """Threads gain only on files that are large or remote. On small ones they would spend their time taking turns."""
    futures = [None if _is_small_and_local(file) else pool.submit(with_digest, file) for file in files]
    for file, future in zip(files, futures, strict=True):
        yield future.result() if future else _with_quick_digest(file)


def _is_small_and_local(file: InputFile) -> bool:
    return os.path.isfile(file.url) and os.path.getsize(file.url) <= _SMALL_FILE_BYTES


def _with_quick_digest(file: InputFile) -> InputFile:
    try:
        content = Path(file.url).read_bytes()
    except OSError:
        return with_digest(file)  # It has the messages.
    return replace(file, sha256=digests.sha256(content), size=len(content))


def with_digest(file: InputFile) -> InputFile:
    """Reads the whole file, since a size and a date don't show every change."""
    try:
        sha256, size = storage.digest_and_size(file.url)
    except FileNotFoundError:
        raise InputError(f"{file.name} is gone, or is a link to nothing.") from None
    except TransientError as error:
        raise error from None  # It is worth another try, so it is not blamed on the input.
    except StorageError as error:
        raise InputError(str(error)) from None
    return replace(file, sha256=sha256, size=size)


def batches(files: Iterable[InputFile], total: int, shard_mb: float) -> Iterator[list[InputFile]]:
    """The files of each ingest task. There are `total` files, and each has its digest."""
    batch: list[InputFile] = []
    batch_bytes = 0
    has_few_files = total <= _FEW_FILES
    for file in files:
        batch.append(file)
        batch_bytes += file.size
        is_full = len(batch) == _MOST_FILES_PER_BATCH or batch_bytes > shard_mb * 1e6
        if has_few_files or is_full or _ends_a_batch(file):
            yield batch
            batch = []
            batch_bytes = 0
    if batch:
        yield batch


def _ends_a_batch(file: InputFile) -> bool:
    """The file's content decides, and not its position, so adding a file leaves the other batches as they were."""
    if file.size > _SMALL_FILE_BYTES:
        return True
    # A digest is as good as random, so about one small file in `_USUAL_FILES_PER_BATCH` ends a batch.
    digest_number = int(file.sha256[:8], base=16)
    return digest_number % _USUAL_FILES_PER_BATCH == 0
