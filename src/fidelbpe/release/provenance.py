"""What a release was made from, and whether a later run has the same."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata

from fidelbpe.config.settings import Config
from fidelbpe.corpus.prepared import SourceResults
from fidelbpe.corpus.shards import DIGEST_LENGTH
from fidelbpe.storage import digests
from fidelbpe.storage.manifests import InputRecord
from fidelbpe.storage.urls import basename

_LIBRARIES = ("numba", "numpy", "polars", "prefect", "pyarrow", "sentencepiece", "tiktoken", "tokenizers")
_FILTERS = {"languages", "min_length", "max_length", "script", "min_script_share"}
_SHOWN_FILES = 5
# It names the rule in `corpus/dedupe/held_out.py`. Releases up to 0.2.0 had another.
_HOLDING_OUT = "by file"


@dataclass(frozen=True)
class InputChanges:
    """The names of the inputs that differ between two runs. A file that was only renamed is none of these."""

    added: list[str]
    removed: list[str]
    changed: list[str]


def inputs_of(sources: Sequence[SourceResults]) -> list[InputRecord]:
    inputs = []
    for source in sources:
        for file, report in source.file_reports():
            inputs.append(InputRecord(source=source.name, name=basename(file.name), sha256=report.digest))
    return inputs


def digests_of(inputs: Iterable[InputRecord]) -> set[str]:
    return {file.sha256 for file in inputs}


def short_digests_of(inputs: Iterable[InputRecord]) -> list[str]:
    """As the ids of their documents start."""
    return [file.sha256[:DIGEST_LENGTH] for file in inputs]


def data_digest(inputs: Iterable[InputRecord]) -> str:
    """The same for the same files, wherever they are and whatever they are called."""
    return digests.fingerprint(sorted(file.sha256 for file in inputs))


def split_digest(config: Config) -> str:
    """A digest of the settings that decide which documents are held out. Runs that share it hold out the same ones."""
    settings = config.model_dump(mode="json", include={"input", "normalize", "dedupe", "seed"})
    return digests.fingerprint([settings, _HOLDING_OUT])[:16]


def library_versions() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def differences(old: Sequence[InputRecord], new: Sequence[InputRecord]) -> InputChanges:
    only_in_old = _names_of_unmatched(old, among=new)
    only_in_new = _names_of_unmatched(new, among=old)
    # A name in both lists is a file whose content has changed.
    changed = set(only_in_old) & set(only_in_new)
    return InputChanges(
        added=[name for name in only_in_new if name not in changed],
        removed=[name for name in only_in_old if name not in changed],
        changed=[name for name in only_in_new if name in changed],
    )


def _names_of_unmatched(files: Sequence[InputRecord], *, among: Sequence[InputRecord]) -> list[str]:
    """The names, each once, of the files whose content no file `among` the others has."""
    known_digests = digests_of(among)
    names = [file.name for file in files if file.sha256 not in known_digests]
    return list(dict.fromkeys(names))


def first_few(names: Sequence[str]) -> str:
    listed = ", ".join(names[:_SHOWN_FILES])
    if len(names) > _SHOWN_FILES:
        listed += f" and {len(names) - _SHOWN_FILES:,} more"
    return listed


def reads_alike(config: Config, earlier: Config) -> bool:
    """Whether a run takes from the same files all the text that an earlier one took, and nothing more."""
    has_same_filters = config.normalize.model_dump(include=_FILTERS) == earlier.normalize.model_dump(include=_FILTERS)
    return has_same_filters and _ways_to_read(earlier) <= _ways_to_read(config)


def _ways_to_read(config: Config) -> set[str]:
    settings = [source.input or config.input for source in config.sources] or [config.input]
    return {way.model_dump_json(exclude={"document"}) for way in settings}  # That only cuts the text elsewhere.
