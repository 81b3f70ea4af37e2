"""The sources that a config names, each with its files."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fidelbpe.config.input import Input
from fidelbpe.config.settings import Config, Source
from fidelbpe.corpus.find.listing import InputFile, list_files, matches
from fidelbpe.errors import InputError
from fidelbpe.storage import packaged
from fidelbpe.storage.urls import basename, is_url, join
from fidelbpe.text import unicode_scripts

log = logging.getLogger(__name__)
_MOST_LONE_FILES = 20


@dataclass(frozen=True)
class SourceFiles:
    """A source of training text, or one evaluation file."""

    source: Source
    files: list[InputFile]
    passed_over: list[str]
    is_evaluation: bool = False

    @property
    def name(self) -> str:
        return self.source.name or ""


def find(config: Config) -> list[SourceFiles]:
    """The evaluation files, then the sources. A wrong path stops the run here, before any work."""
    unicode_scripts.pattern(config.normalize.script)
    sources, taken = [], set[str]()
    for source in _sources_of(config):
        found = list_files(source.path, source.input or config.input)
        # A file that two sources name belongs to the first.
        if files := [file for file in found.files if file.url not in taken]:
            sources.append(SourceFiles(source, files, found.passed_over))
        taken.update(file.url for file in files)
    if not config.sources and sum(len(found.files) == 1 for found in sources) > _MOST_LONE_FILES:
        sources = _with_lone_files_joined(sources)
    named = evaluation_files(config.evaluate.files, config.evaluate.reference, config.input)
    return [
        *(SourceFiles(Source(path=file.url, name=name), [file], [], True) for name, file in named.items()),
        *sources,
    ]


def with_data(config: Config) -> Config:
    """The config, reading ./data or else the packaged sample if it names no text."""
    if config.data or config.sources:
        return config
    data, remark = default_data()
    log.info(remark)
    return config.model_copy(update={"data": (data,)})


def _with_lone_files_joined(sources: Sequence[SourceFiles]) -> list[SourceFiles]:
    """A shell has expanded a glob. As sources, the files would each be split, counted and measured apart."""
    lone = [found for found in sources if len(found.files) == 1]
    files, passed_over = [found.files[0] for found in lone], [name for found in lone for name in found.passed_over]
    joined = SourceFiles(Source(path=files[0].url, name="files"), files, passed_over)
    return [joined, *(found for found in sources if len(found.files) > 1)]


def _sources_of(config: Config) -> list[Source]:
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
    if config.per_language and not config.normalize.detects and not all(source.lang for source in sources):
        raise InputError(
            "With per_language, list every input under `sources`, with a `lang`, or set normalize.detect_language."
        )
    names = unique([source.name or default_name(source.path) for source in sources])
    return [source.model_copy(update={"name": name}) for source, name in zip(sources, names, strict=True)]


def default_data() -> tuple[str, str]:
    """Where to read when nothing is named, and how to say so."""
    if os.path.isdir("data"):
        return "data", "No data was named, so this run reads ./data."
    sample = packaged.folder("sample", "data/sample")
    return str(sample), "No data was named and there is no ./data, so this run reads the packaged sample."


def evaluation_files(locations: Sequence[str], reference: str | None, settings: Input) -> dict[str, InputFile]:
    """Each file under the shortest name that tells it from the others. The reference, if any, comes first."""
    found = [list_files(location, settings) for location in ([reference] if reference else []) + list(locations)]
    if reference and len(found[0].files) != 1:
        raise InputError(f"The reference must be one file, and {reference} has {len(found[0].files)}.")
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
    """The names, with " (2)" and so on after those that repeat."""
    result: dict[str, None] = {}
    copies = Counter[str]()
    for name in names:
        candidate = name
        while candidate in result:
            copies[name] += 1
            candidate = f"{name} ({copies[name] + 1})"
        result[candidate] = None
    return list(result)


def _under(roots: Sequence[str], path: str) -> str:
    places = [join(root, path) for root in roots]
    return next((place for place in places if matches(place)), places[0])
