"""What a release was made from, and whether a later run has the same."""

import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import metadata

from fidelbpe import storage
from fidelbpe.config.settings import Config
from fidelbpe.corpus.prepared import SourceResults
from fidelbpe.errors import InputError
from fidelbpe.storage import credentials, digests, manifests, versioned
from fidelbpe.storage.manifests import InputRecord
from fidelbpe.storage.urls import basename

log = logging.getLogger(__name__)

_LIBRARIES = ("numba", "numpy", "polars", "prefect", "pyarrow", "sentencepiece", "tiktoken", "tokenizers")
# The line that `config_header` writes, with the digest of the input files.
_DATA_LINE = re.compile(rb"^# data: ([0-9a-f]{64})\r?$", re.MULTILINE)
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


def config_header(inputs: Iterable[InputRecord]) -> str:
    return f"# fidelbpe config, format {versioned.FORMAT}\n# data: {data_digest(inputs)}\n"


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
    known_digests = {file.sha256 for file in among}
    names = [file.name for file in files if file.sha256 not in known_digests]
    return list(dict.fromkeys(names))


def say_whether_data_is_the_same(config_file: str, inputs: Sequence[InputRecord]) -> None:
    """A release's training_config.yaml opens with a digest of its data. Any other config file has none to check."""
    location = credentials.stripped(config_file)
    recorded = _DATA_LINE.search(storage.read(location))
    if not recorded:
        return
    if recorded[1].decode() == data_digest(inputs):
        log.info("The data is the same as when %s was written.", location)
        return

    warning = f"The data differs from when {location} was written, so the tokenizer may too."
    earlier_inputs = _inputs_listed_beside(location)
    if earlier_inputs:
        changes = differences(earlier_inputs, inputs)
        for kind, names in asdict(changes).items():  # "added", "removed" and "changed".
            if names:
                warning += f" {kind.title()}: {_first_few(names)}."
    log.warning(warning)


def _inputs_listed_beside(config_file: str) -> list[InputRecord]:
    """The inputs in the manifest of the config file's folder. Empty if the file is not in a release."""
    folder, _, _ = config_file.rpartition("/")
    try:
        manifest = manifests.manifest(folder or ".")
    except InputError:
        return []
    return manifest.inputs if manifest else []


def _first_few(names: list[str]) -> str:
    listed = ", ".join(names[:_SHOWN_FILES])
    if len(names) > _SHOWN_FILES:
        listed += f" and {len(names) - _SHOWN_FILES:,} more"
    return listed
