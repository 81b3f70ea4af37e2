"""What a release was made from, and whether a later run has the same."""

import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import metadata

from fidelbpe import storage
from fidelbpe.config.settings import Config
from fidelbpe.corpus.audit import SourceRecord
from fidelbpe.errors import InputError
from fidelbpe.storage import credentials, digests, manifests, versioned
from fidelbpe.storage.urls import basename
from fidelbpe.storage.versioned import Json

log = logging.getLogger(__name__)
_LIBRARIES = ("numba", "numpy", "polars", "prefect", "pyarrow", "sentencepiece", "tiktoken", "tokenizers")
_DATA_LINE = re.compile(rb"^# data: ([0-9a-f]{64})\r?$", re.MULTILINE)
_SHOWN_FILES = 5


def inputs_of(sources: Sequence[SourceRecord]) -> list[Json]:
    return [
        {"source": source.found.name, "name": basename(file.name), "sha256": report.digest}
        for source in sources
        for file, report in source.file_reports()
    ]


def data_digest(inputs: Iterable[Json]) -> str:
    """The same for the same files, wherever they are and whatever they are called."""
    return digests.fingerprint(sorted(file["sha256"] for file in inputs))


def split_digest(config: Config) -> str:
    """Two runs with the same one put a document on the same side of the held-out split."""
    return digests.fingerprint(config.model_dump(mode="json", include={"input", "normalize", "dedupe", "seed"}))[:16]


def library_versions() -> dict[str, str]:
    found = {}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def config_header(inputs: Iterable[Json]) -> str:
    return f"# fidelbpe config, format {versioned.FORMAT}\n# data: {data_digest(inputs)}\n"


def differences(old: Sequence[Json], new: Sequence[Json]) -> dict[str, list[str]]:
    """The names of the inputs that were added, removed and changed. A file that was only renamed is none of these."""

    def only_in(these: Sequence[Json], those: Sequence[Json]) -> dict[str, None]:
        other_digests = {file["sha256"] for file in those}
        return dict.fromkeys(file["name"] for file in these if file["sha256"] not in other_digests)

    gone, come = only_in(old, new), only_in(new, old)
    return {
        "added": [name for name in come if name not in gone],
        "removed": [name for name in gone if name not in come],
        "changed": [name for name in come if name in gone],
    }


def say_whether_data_is_the_same(config_file: str, inputs: Sequence[Json]) -> None:
    """For a run from a release's training_config.yaml, or from a copy of one."""
    location = credentials.parted(config_file)
    recorded = _DATA_LINE.search(storage.read(location))
    if not recorded:
        return
    if recorded[1].decode() == data_digest(inputs):
        log.info("The data is the same as when %s was written.", location)
        return
    details = ""
    with suppress(InputError):
        if before := (manifests.manifest(location.rpartition("/")[0] or ".") or {}).get("inputs"):
            changes = differences(before, inputs).items()
            details = "".join(f" {kind.title()}: {_some(names)}." for kind, names in changes if names)
    log.warning("The data differs from when %s was written, so the tokenizer may too.%s", location, details)


def _some(names: list[str]) -> str:
    more = len(names) - _SHOWN_FILES
    return ", ".join(names[:_SHOWN_FILES]) + (f" and {more:,} more" if more > 0 else "")
