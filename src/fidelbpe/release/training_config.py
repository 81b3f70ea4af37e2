"""A release's training_config.yaml: writing it, and running from it.

It opens with comments that name its release and give a digest of its data. Any other config file has neither.
"""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict

import yaml

from fidelbpe import storage
from fidelbpe.config import merging, parsing
from fidelbpe.config.settings import Config
from fidelbpe.errors import InputError
from fidelbpe.release import provenance, redacting, served
from fidelbpe.release.served import Release
from fidelbpe.storage import credentials, manifests, versioned
from fidelbpe.storage.manifests import CONFIG_FILE, InputRecord

log = logging.getLogger(__name__)

_DATA_LINE = re.compile(rb"^# data: ([0-9a-f]{64})\r?$", re.MULTILINE)
_RELEASE_LINE = re.compile(rf"^# release: (\w[\w.-]*) ({manifests.VERSION.pattern})\r?$", re.MULTILINE)


def render(config: Config, *, version: str, inputs: Iterable[InputRecord]) -> bytes:
    header = [
        f"# fidelbpe config, format {versioned.FORMAT}",
        f"# data: {provenance.data_digest(inputs)}",
        f"# release: {config.name} {version}",
    ]
    return "\n".join([*header, parsing.to_yaml(config)]).encode()


def completed(config: Config, config_file: str | None) -> Config:
    """The config, with what its release left out put back from the store's records."""
    settings = config.model_dump(mode="json", exclude_unset=True)
    left_out = [key for key, value in parsing.dotted(settings) if redacting.is_left_out(value)]
    if not left_out:
        return config

    records = _records_of(credentials.stripped(config_file), out=config.out) if config_file else None
    full_file = records.file(CONFIG_FILE) if records else None
    if full_file is None:
        raise InputError(
            f"A release's settings leave out {', '.join(left_out)}, and {config.out} has no record of that release. "
            "Name its store with --out, or give the values with --data or --set."
        )
    full_settings = dict(parsing.dotted(yaml.safe_load(full_file)))
    for key in left_out:
        section_name, _, name = key.rpartition(".")  # "evaluate.files" is in a section, and "data" in none.
        section = settings[section_name] if section_name else settings
        section[name] = full_settings[key]
    return merging.validated(settings)


def _records_of(location: str, *, out: str) -> Release | None:
    """The full records of the file's release, in the store that the file lies in, or else in `out`."""
    named = _RELEASE_LINE.search(storage.read(location).decode(errors="replace"))
    if named is None:
        return None
    name, version = named.groups()
    return served.in_full_beside(location, name, version) or served.in_full(out, name, version)


def say_whether_data_is_the_same(config_file: str, inputs: Sequence[InputRecord], *, out: str) -> None:
    location = credentials.stripped(config_file)
    # One of the package's own configs is not at its location, and is no release's.
    recorded = _DATA_LINE.search(storage.read_if_there(location) or b"")
    if not recorded:
        return
    if recorded[1].decode() == provenance.data_digest(inputs):
        log.info("The data is the same as when %s was written.", location)
        return

    warning = f"The data differs from when {location} was written, so the tokenizer may too."
    records = _records_of(location, out=out)
    earlier_inputs = records.inputs if records else _inputs_listed_beside(location)
    if earlier_inputs:
        changes = provenance.differences(earlier_inputs, inputs)
        for kind, names in asdict(changes).items():  # "added", "removed" and "changed".
            if names:
                warning += f" {kind.title()}: {provenance.first_few(names)}."
    log.warning(warning)


def _inputs_listed_beside(config_file: str) -> list[InputRecord]:
    """The inputs in the manifest of the config file's folder. Empty if the file is not in a release."""
    folder, _, _ = config_file.rpartition("/")
    try:
        manifest = manifests.manifest(folder or ".")
    except InputError:
        return []
    return manifest.inputs if manifest else []
