"""The tokenizer that an extension starts from."""

import json
import logging

from fidelbpe.config.settings import Config
from fidelbpe.errors import InputError
from fidelbpe.models import extension, inheriting
from fidelbpe.text import unicode_scripts
from fidelbpe.tokenizer import loading
from fidelbpe.tokenizer.backends import JSON_FILE, JsonBackend

log = logging.getLogger(__name__)
_USED_IN_EXTENDING = {"min_frequency", "temperature", "memory_gb"}


def read(config: Config) -> dict[str, bytes]:
    """The base's tokenizer.json and the files that go with it, or none if the config extends nothing."""
    if not config.extend:
        return {}
    name, usual = config.extend.base, Config()
    unused = [key for key in ("recipe", "vocab_size") if getattr(config, key) != getattr(usual, key)]
    unused += [f"train.{key}" for key in config.train.model_dump(exclude_defaults=True, exclude=_USED_IN_EXTENDING)]
    if unused:
        log.warning("An extension follows its base, so these settings have no effect: %s", ", ".join(unused))
    if config.extend.script not in ("auto", extension.ANY_SCRIPT):
        unicode_scripts.pattern(config.extend.script)
    companions = (*inheriting.INHERITED, inheriting.MODEL_CONFIG)
    files = loading.read_files(name, companions)
    backend = loading.from_files(files, name).backend
    if not isinstance(backend, JsonBackend):
        raise InputError(f"{name} is a SentencePiece model. Only byte-level BPE can be extended.")
    extension.check_base(backend.document, name)
    try:
        json.loads(files.get(inheriting.MODEL_CONFIG, b"{}"))
    except ValueError as error:
        raise InputError(f"{name}: {inheriting.MODEL_CONFIG} is not valid JSON ({error}).") from None
    return {JSON_FILE: backend.data} | {file: data for file, data in files.items() if file in companions}
