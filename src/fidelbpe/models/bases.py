"""The tokenizer that an extension starts from."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass

from fidelbpe.config.settings import Config
from fidelbpe.errors import InputError
from fidelbpe.models import appending, extension, growing, inheriting
from fidelbpe.storage.urls import without_folders
from fidelbpe.text import unicode_scripts
from fidelbpe.tokenizer import loading
from fidelbpe.tokenizer.backends import JSON_FILE, JsonBackend

log = logging.getLogger(__name__)
COMPANIONS = (*inheriting.INHERITED, inheriting.MODEL_CONFIG)
_USED_IN_EXTENDING = {"grow", "min_frequency", "temperature", "memory_gb"}
_USED_IN_GROWING = {"switch", "max_words"}


@dataclass(frozen=True)
class Base:
    name: str
    files: dict[str, bytes]  # tokenizer.json, and those that go with it.
    size: int
    add: int
    script: str
    origin: growing.Origin | None
    inputs_digest: str | None = None  # Of the text that a release which is being grown has learned from.


def of_extension(config: Config) -> Base | None:
    if not config.extend:
        return None
    name, usual = config.extend.base, Config()
    if config.extend.script not in ("auto", appending.ANY_SCRIPT):
        unicode_scripts.pattern(config.extend.script)
    base = checked(name, loading.read_files(name, COMPANIONS), config.extend.add, config.extend.script)
    used = _USED_IN_EXTENDING | (_USED_IN_GROWING if base.origin else set())
    unused = [key for key in ("recipe", "vocab_size") if getattr(config, key) != getattr(usual, key)]
    unused += [f"train.{key}" for key in config.train.model_dump(exclude_defaults=True, exclude=used)]
    if unused:
        log.warning("An extension follows its base, so these settings have no effect: %s", ", ".join(unused))
    return base


def checked(name: str, files: Mapping[str, bytes], add: int, script: str) -> Base:
    """The first of the files is the model."""
    backend = loading.from_files(files, name).backend
    if not isinstance(backend, JsonBackend):
        raise InputError(f"{name} is a SentencePiece model. Only byte-level BPE can be extended.")
    extension.check_base(backend.document, name)
    try:
        json.loads(files.get(inheriting.MODEL_CONFIG, b"{}"))
    except ValueError as error:
        raise InputError(f"{name}: {inheriting.MODEL_CONFIG} is not valid JSON ({error}).") from None
    kept = {JSON_FILE: backend.data} | {file: data for file, data in files.items() if file in COMPANIONS}
    return Base(without_folders(name), kept, backend.size, add, script, growing.origin_of(backend.document))
