"""All that can be checked before a run does any work."""

import logging
from dataclasses import dataclass, replace

import yaml

from fidelbpe.bpe import chat, recipes
from fidelbpe.config import parsing
from fidelbpe.config.settings import Config
from fidelbpe.corpus.find import sources
from fidelbpe.corpus.find.sources import SourceFiles
from fidelbpe.errors import InputError
from fidelbpe.extension import appending, base_files, bases
from fidelbpe.extension.bases import Base
from fidelbpe.release import catalog, licences, places, provenance, served
from fidelbpe.storage import manifests
from fidelbpe.tokenizer import Tokenizer, loading

log = logging.getLogger(__name__)
_FIXED_BY_THE_FIRST_RELEASE = (
    "recipe",
    "vocab_size",
    "train.special_tokens",
    "train.template",
    "train.lowercase",
    "train.digits",
    "train.chat_template",
    "train.reserved_tokens",
)


@dataclass(frozen=True)
class Plan:
    """A config whose inputs have been found, whose other tokenizers have loaded and whose destinations answer."""

    config: Config
    inputs: list[SourceFiles]
    base: Base | None
    rivals: dict[str, Tokenizer]

    def base_for(self, config: Config) -> Base | None:
        """What one of the run's tokenizers starts from: with `train.grow` its latest release, if it has one."""
        if config.name != self.config.name and self.config.normalize.detects:
            check_places(config)  # Its language was not known before.
        return (_to_grow(config, self.base) if config.train.grow else None) or self.base


def plan(config: Config) -> Plan:
    recipe = recipes.named(config.recipe)
    config = config.model_copy(update={"train": chat.with_template_read(config.train)})
    if not config.extend:
        recipe.check(config.train, min((config.vocab_size, *config.evaluate.sizes)))
        for note in recipe.ignored(config.train):
            log.warning(note)
    licences.check(config.publish)
    config = sources.with_data(config)
    rivals = {model: loading.load(model) for model in config.evaluate.compare}
    planned = Plan(config, sources.find(config), bases.of_extension(config), rivals)
    languages = {source.lang for source in config.sources if source.lang and config.per_language}
    for one in (config, *map(config.for_language, sorted(languages))):
        check_places(one)
    return planned


def check_places(config: Config) -> None:
    catalog.warn_of_damage(places.store(config.out, config.name).label)
    for place in places.destinations(config.publish, config.name):
        place.check()


def _to_grow(config: Config, extended: Base | None) -> Base | None:
    store, destinations = places.store(config.out, config.name), places.destinations(config.publish, config.name)
    releases = served.being_served(store, destinations)
    if not releases:
        return None
    latest = max(releases, key=lambda release: manifests.number(release.version))
    if latest.tokenizer is None:
        raise InputError(f"{latest.address} is damaged, so it can't be grown. Use `fidelbpe rollback` first.")
    _warn_of_unused_settings(config, latest)
    model = {latest.tokenizer.backend.filename: latest.tokenizer.backend.data}
    listed = latest.manifest.get("files", base_files.CARRIED_OVER)
    files = model | {name: data for name in filter(base_files.is_tokenizer_file, listed) if (data := latest.file(name))}
    script = extended.script if extended else appending.ANY_SCRIPT
    base = bases.completed(latest.version, files, config.train.grow, script)
    return replace(base, inputs_digest=provenance.data_digest(latest.manifest.get("inputs", [])))


def _warn_of_unused_settings(config: Config, latest: served.Release) -> None:
    then = dict(parsing.dotted(yaml.safe_load(latest.file(served.CONFIG_FILE) or b"{}")))
    now = dict(parsing.dotted(config.model_dump(mode="json", exclude_unset=True)))
    if unused := [key for key in _FIXED_BY_THE_FIRST_RELEASE if key in now and now[key] != then.get(key, now[key])]:
        log.warning("train.grow follows %s, so these settings have no effect: %s", latest.version, ", ".join(unused))
