"""The sources that a config names, each with its files. `--data` arrives here as `config.data`."""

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

DEFAULT_DATA = "data"
# More single files than this are taken for a glob that the shell has expanded.
_MOST_SINGLE_FILES = 20


@dataclass(frozen=True)
class SourceFiles:
    """A source of training text, or one evaluation file."""

    source: Source
    files: list[InputFile]
    passed_over: list[str]
    is_evaluation: bool = False
    is_named_by_user: bool = False  # If not, its name is that of its file or folder, which a release may not show.

    @property
    def name(self) -> str:
        return self.source.name or ""


def find(config: Config) -> list[SourceFiles]:
    """The evaluation files, then the sources. A wrong path stops the run here, before any work."""
    unicode_scripts.pattern(config.normalize.script)  # Called only to refuse an unknown script just as early.
    training = _training_sources(config)
    evaluation = _evaluation_sources(config)
    return evaluation + training


def with_default_data(config: Config, *, allow_sample: bool) -> Config:
    """The config, reading ./data if it names no text. With no ./data either, a first try may read the sample."""
    if config.data or config.sources:
        return config
    if os.path.isdir(DEFAULT_DATA):
        log.info("No data was named, so this run reads ./data.")
        return config.model_copy(update={"data": (DEFAULT_DATA,)})
    if not allow_sample:
        # A volume may have failed to mount, and the sample must not take the place of its text.
        raise InputError(f"No data was named, and there is no folder data in {os.getcwd()}. Name the text with --data.")
    log.info("No data was named and there is no ./data, so this run reads the packaged sample.")
    return config.model_copy(update={"data": (sample_folder(),)})


def sample_folder() -> str:
    return str(packaged.folder(packaged.SAMPLE))


def _training_sources(config: Config) -> list[SourceFiles]:
    sources = _sources_with_full_paths(config)
    _check_languages_are_known(sources, config)

    listed_sources = []
    claimed_urls: set[str] = set()
    for stated, source in zip(sources, _with_unique_names(sources), strict=True):
        input_settings = source.input or config.input
        listing = list_files(source.path, input_settings)
        # A file that two sources name belongs to the first.
        files = [file for file in listing.files if file.url not in claimed_urls]
        claimed_urls.update(file.url for file in files)
        if files:
            listed_sources.append(SourceFiles(source, files, listing.passed_over, is_named_by_user=bool(stated.name)))

    if config.sources:
        return listed_sources
    return _with_single_files_joined(listed_sources)


def _sources_with_full_paths(config: Config) -> list[Source]:
    """The sources that `config.sources` and `config.data` name together.

    Each location in `config.data` is usually one more source. But if a source has a relative path, they are the folders
    to look for it in: `path: news` with `--data /corpora` reads /corpora/news.
    """
    has_relative_source = any(_is_relative(source) for source in config.sources)
    if config.data and has_relative_source:
        return [_located_under(config.data, source) for source in config.sources]
    from_data = [Source(path=path) for path in config.data]
    return [*config.sources, *from_data]


def _is_relative(source: Source) -> bool:
    return not is_url(source.path) and not os.path.isabs(source.path)


def _located_under(roots: Sequence[str], source: Source) -> Source:
    """The source under the first root that has it. If none has, the error will name the first root."""
    if not _is_relative(source):
        return source
    paths = [join(root, source.path) for root in roots]
    for path in paths:
        if matches(path):
            return source.model_copy(update={"path": path})
    return source.model_copy(update={"path": paths[0]})


def _check_languages_are_known(sources: Sequence[Source], config: Config) -> None:
    are_known = config.normalize.detects_language or all(source.lang for source in sources)
    if config.per_language and not are_known:
        raise InputError(
            "With per_language, list every input under `sources`, with a `lang`, or set normalize.detect_language."
        )


def _with_unique_names(sources: Sequence[Source]) -> list[Source]:
    names = unique([source.name or _default_name(source.path) for source in sources])
    return [source.model_copy(update={"name": name}) for source, name in zip(sources, names, strict=True)]


def _default_name(location: str) -> str:
    if is_url(location):
        return basename(location)
    return basename(os.path.abspath(location))  # So that "." gets the folder's real name.


def _with_single_files_joined(sources: list[SourceFiles]) -> list[SourceFiles]:
    """Many single files become one source. Otherwise each would be split, counted and measured on its own."""
    single_file_sources = [source for source in sources if len(source.files) == 1]
    if len(single_file_sources) <= _MOST_SINGLE_FILES:
        return sources
    files = []
    passed_over = []
    for source in single_file_sources:
        files += source.files
        passed_over += source.passed_over
    joined = SourceFiles(Source(path=files[0].url, name="files"), files, passed_over)
    others = [source for source in sources if len(source.files) > 1]
    return [joined, *others]


def _evaluation_sources(config: Config) -> list[SourceFiles]:
    files_by_name = evaluation_files(config.evaluate.files, config.evaluate.reference, config.input)
    return [
        SourceFiles(Source(path=file.url, name=name), files=[file], passed_over=[], is_evaluation=True)
        for name, file in files_by_name.items()
    ]


def evaluation_files(locations: Sequence[str], reference: str | None, settings: Input) -> dict[str, InputFile]:
    """Each file under the shortest name that tells it from the others. The reference, if any, comes first."""
    if reference:
        locations = [reference, *locations]
    listings = [list_files(location, settings) for location in locations]
    if reference and len(listings[0].files) != 1:
        raise InputError(f"The reference must be one file, and {reference} has {len(listings[0].files)}.")

    files_by_url = {}
    for listing in listings:
        for name in listing.passed_over:
            log.info("Passed over %s", name)
        for file in listing.files:
            files_by_url[file.url] = file
    files = list(files_by_url.values())
    return dict(zip(_short_names(files), files, strict=True))


def _short_names(files: Sequence[InputFile]) -> list[str]:
    """Names such as "dev.txt", or "amh/dev.txt" for every file if two have the same name."""
    names = [basename(file.name) for file in files]
    if len(set(names)) == len(names):
        return names
    return unique([_folder_and_name(file.name) for file in files])


def _folder_and_name(location: str) -> str:
    last_two = location.split("/")[-2:]
    return "/".join(last_two)


def unique(names: Sequence[str]) -> list[str]:
    """The names, with " (2)" and so on after those that repeat."""
    unique_names = []
    used = set()
    repeats = Counter[str]()
    for name in names:
        candidate = name
        while candidate in used:
            repeats[name] += 1
            candidate = f"{name} ({repeats[name] + 1})"
        used.add(candidate)
        unique_names.append(candidate)
    return unique_names
