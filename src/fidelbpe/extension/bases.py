"""The base of an extension: the tokenizer that it starts from, and the settings that apply to it."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from fidelbpe.config.settings import Config
from fidelbpe.errors import InputError
from fidelbpe.extension import appending, base_files, completing, families, growing
from fidelbpe.storage.urls import basename, without_folders
from fidelbpe.text import unicode_scripts
from fidelbpe.tokenizer.backends import JSON_FILE
from fidelbpe.tokenizer.loading import CONFIG_FILE

log = logging.getLogger(__name__)

SHIPPED_FOLDER = "original/"
_MAX_NAME_LENGTH = 60
# The keys under `train` that apply to any base, and those that apply as well when the base is one of ours.
_USED_IN_EXTENDING = {"grow", "min_frequency", "temperature", "memory_gb", "pad_to"}
_USED_IN_GROWING = {"switch", "max_words", "forbid"}


@dataclass(frozen=True)
class Base:
    name: str
    # A complete tokenizer.json and the files that carry over. Under SHIPPED_FOLDER is every file as it was shipped.
    files: dict[str, bytes]
    add: int  # How many tokens to add.
    script: str  # The script that each new token must contain.
    origin: growing.Origin | None  # How we trained the base, if we did.
    public_name: str | None = None  # What a release calls it, if its name is that of a file or a folder.


def from_config(config: Config) -> Base | None:
    """The base that `config.extend` names, or None for a run that extends nothing."""
    extend = config.extend
    if extend is None:
        return None
    if extend.script not in ("auto", appending.ANY_SCRIPT):
        unicode_scripts.pattern(extend.script)  # Refuses an unknown script before the base is fetched.
    shipped = base_files.read(extend.base)
    base = from_files(extend.base, shipped, add=extend.add, script=extend.script)

    if not base_files.is_public(extend.base):
        base = replace(base, public_name="the base")

    is_ours = base.origin is not None
    if config.train.require:
        raise InputError(f"train.require can't be honoured in extending {extend.base}.")
    if config.train.forbid and not is_ours:
        raise InputError(f"train.forbid can't be honoured in extending {extend.base}.")
    ignored = _ignored_settings(config, is_ours=is_ours)
    if ignored:
        log.warning("An extension follows its base, so these settings have no effect: %s", ", ".join(ignored))
    return base


def from_files(name: str, shipped: Mapping[str, bytes], *, add: int, script: str) -> Base:
    """The base that these files hold. Raises `InputError` if it can't be extended."""
    try:
        backend, carried_over = completing.complete(shipped)
        families.check(backend.document, carried_over.get(CONFIG_FILE, b""))
    except InputError as error:
        raise InputError(f"{name} can't be extended: {error}") from None

    files = {JSON_FILE: backend.data} | carried_over
    for filename, data in shipped.items():
        files[SHIPPED_FOLDER + filename] = data
    origin = growing.origin_of(backend.document)
    return Base(name=without_folders(name), files=files, add=add, script=script, origin=origin)


def named_after_base(config: Config, suffix: str) -> Config:
    """Name an extension BASE-SUFFIX, unless the user has named it.

    Under the default name it would be compared with, and then replace, a tokenizer that was trained from scratch.
    """
    if config.extend is None or "name" in config.model_fields_set:
        return config
    stem = basename(config.extend.base).removesuffix(".json")
    slug = re.sub(r"\W+", "-", stem).strip("-")  # "Qwen2.5-7B" → "Qwen2-5-7B"
    base_name = slug[:_MAX_NAME_LENGTH] or "base"
    return config.model_copy(update={"name": f"{base_name}-{suffix}"})


def _ignored_settings(config: Config, *, is_ours: bool) -> list[str]:
    """The keys that the user changed, and that an extension takes no notice of."""
    defaults = Config()
    ignored = []
    if config.recipe != defaults.recipe:
        ignored.append("recipe")
    if config.vocab_size != defaults.vocab_size:
        ignored.append("vocab_size")

    used = set(_USED_IN_EXTENDING)
    if is_ours:
        used |= _USED_IN_GROWING
    changed_but_unused = config.train.model_dump(exclude_defaults=True, exclude=used)
    for key in changed_but_unused:
        ignored.append(f"train.{key}")
    return ignored
