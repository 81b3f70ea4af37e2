"""From paths, folders, globs and URLs to sources and their files."""

import glob
import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fidelbpe import compression, storage
from fidelbpe.config import Config, Input, Source
from fidelbpe.errors import InputError
from fidelbpe.urls import basename, is_url, join, redact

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
FORMATS = {
    ".txt": "txt",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
}
_KNOWN = f"fidelbpe reads {', '.join(FORMATS)}, plain or as {', '.join(compression.SUFFIXES.values())}"


@dataclass(frozen=True)
class InputFile:
    url: str = field(repr=False)
    name: str
    format: str
    compression: str | None


@dataclass(frozen=True)
class Listing:
    files: list[InputFile]
    passed_over: list[str]


def sources_of(config: Config) -> list[Source]:
    """The config's sources, each with a full path and a name of its own.

    `sources` with relative paths are looked for in `data`. Otherwise each entry of `data` is a source.
    """
    is_relative = [not is_url(source.path) and not os.path.isabs(source.path) for source in config.sources]
    if config.data and any(is_relative):
        sources = [
            source.model_copy(update={"path": _under(config.data, source.path)}) if relative else source
            for source, relative in zip(config.sources, is_relative, strict=True)
        ]
    else:
        sources = [*config.sources, *(Source(path=path) for path in config.data)]
    if config.per_language and not (sources and all(source.lang for source in sources)):
        raise InputError("With per_language, list every input under `sources`, with a `lang`.")
    names = unique([source.name or default_name(source.path) for source in sources])
    return [source.model_copy(update={"name": name}) for source, name in zip(sources, names, strict=True)]


def default_data() -> tuple[str, str]:
    """Where to read when nothing is named, and how to say so."""
    if os.path.isdir("data"):
        return "data", "No data was named, so this run reads ./data."
    package = Path(__file__).parents[1]
    # An editable install leaves the sample where it is in the checkout.
    sample = package / "sample" if (package / "sample").is_dir() else package.parents[1] / "data/sample"
    return str(sample), "No data was named and there is no ./data, so this run reads the packaged sample."


def evaluation_files(locations: Sequence[str], reference: str | None, settings: Input) -> dict[str, InputFile]:
    """Each file under the shortest name that tells it from the others. The reference, if any, comes first."""
    found = [list_files(location, settings) for location in ([reference] if reference else []) + list(locations)]
    if reference and len(found[0].files) != 1:
        raise InputError(f"The reference must be one file, and {redact(reference)} has {len(found[0].files)}.")
    for name in (name for listed in found for name in listed.passed_over):
        log.info("Passed over %s", name)
    files = list({file.url: file for listed in found for file in listed.files}.values())
    names = [basename(file.name) for file in files]
    if len(set(names)) < len(names):
        names = unique(["/".join(file.name.split("/")[-2:]) for file in files])
    return dict(zip(names, files, strict=True))


def default_name(location: str) -> str:
    return basename(location if is_url(location) else os.path.abspath(location))


def unique(names: Sequence[str]) -> list[str]:
    result: list[str] = []
    for name in names:
        candidates = (name if copy == 1 else f"{name} ({copy})" for copy in range(1, len(names) + 2))
        result.append(next(candidate for candidate in candidates if candidate not in result))
    return result


def _under(roots: Sequence[str], path: str) -> str:
    places = [join(root, path) for root in roots]
    return next((place for place in places if _matches(place)), places[0])


def list_files(location: str, settings: Input) -> Listing:
    """The readable files at a location, in name order. What fidelbpe itself wrote there is passed over."""
    matches = _matches(location)
    if not matches:
        problem = "No file matches" if glob.has_magic(redact(location)) else "There is no file or folder"
        advice = "Check the address, and that you may read it" if is_url(location) else "Check the path"
        raise InputError(f"{problem} {redact(location)}. {advice}.")
    files, passed_over = [], set()
    for url, inside in (entry for match in matches for entry in _walk(match)):
        hidden = next((part for part in inside.split("/") if part.startswith(_HIDDEN)), None)
        if hidden:
            passed_over.add(redact(url.removesuffix(inside) + inside.partition(hidden)[0] + hidden))
        elif own := _own_folder(url):
            passed_over.add(redact(own))
        elif file := _recognise(url, settings):
            files.append(file)
        else:
            passed_over.add(redact(url))
    if not files and location.endswith((".yaml", ".yml")):
        raise InputError(f"{redact(location)} was taken for data. If it is a config, put it before --data.")
    if not files:
        raise InputError(f"{redact(location)} has nothing to read: {_KNOWN}. For another extension, set input.format.")
    return Listing(files, sorted(passed_over))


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
    kind = FORMATS.get(os.path.splitext(plain)[1]) if settings.format == "auto" else settings.format
    name = redact(url).encode("utf-8", "replace").decode()
    return InputFile(storage.absolute(url), name, kind, method) if kind else None


@storage.operation
def _matches(location: str) -> list[str]:
    if storage.kind(location):
        return [location]
    if not glob.has_magic(location):
        return []
    if not is_url(location):
        return sorted(glob.glob(os.path.expanduser(location), recursive=True))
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
