"""A release's own settings, for a scheduled run that is given none."""

import logging
from typing import Any

import yaml

from fidelbpe import storage
from fidelbpe.config import merging
from fidelbpe.config.settings import Config
from fidelbpe.errors import InputError
from fidelbpe.release import catalog, places, served
from fidelbpe.storage import folders, versioned
from fidelbpe.storage.urls import join
from fidelbpe.storage.versioned import Json

log = logging.getLogger(__name__)
_FILE = "config.json"


def record(folder: str, config: Config) -> None:
    """Unlike training_config.yaml this is never published, so it can name the destinations too."""
    versioned.write(join(folder, _FILE), {"config": config.model_dump(mode="json", exclude_unset=True)})


def config_of_run(location: str | None, named: dict[str, Any], settings: list[str] | None) -> Config:
    """What a flow's parameters ask for. If they say no more than which name, that is its latest release's settings."""
    asked = merging.of_parameters(location, named, settings)
    folders.check_store(asked.out)
    is_bare = not (location or settings or any(value for key, value in named.items() if key not in ("name", "out")))
    latest = served.latest_at(places.store(asked.out, asked.name)) if is_bare else None
    if not latest:
        return asked
    log.info("No settings were given, so this run repeats those of %s %s.", asked.name, latest.version)
    own = _settings_of(latest, catalog.records(storage.absolute(asked.out), asked.name, latest.version))
    # An override was meant for one release, not for every week after it.
    gates = {key: value for key, value in own.get("gates", {}).items() if key not in ("regression", "margin")}
    return merging.validated(own | {"gates": gates, "name": asked.name, "out": asked.out})


def _settings_of(release: served.Release, records: str) -> Json:
    if recorded := (versioned.read_if_sound(join(records, _FILE)) or {}).get("config"):
        return recorded
    if published := release.file(served.CONFIG_FILE):
        return yaml.safe_load(published)
    raise InputError(f"The settings of {release.address} are lost. Give this run a `config` or `data`.")
