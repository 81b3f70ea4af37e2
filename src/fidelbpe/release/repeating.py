"""Repeating a run: from a release's own settings, or from the parameters that a command records in Prefect."""

import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import yaml

from fidelbpe import storage
from fidelbpe.config import merging, parsing
from fidelbpe.config.releasing import Gates
from fidelbpe.config.settings import Config
from fidelbpe.errors import InputError
from fidelbpe.release import catalog, places, redacting, served
from fidelbpe.release.places import Folder
from fidelbpe.release.served import Release
from fidelbpe.storage import digests, folders, manifests, versioned
from fidelbpe.storage.urls import join
from fidelbpe.storage.versioned import Json

log = logging.getLogger(__name__)

_FILE = "config.json"
_GATES_FILE = "gates.json"
# A Prefect server refuses a run whose parameters are much larger.
_MOST_PARAMETER_BYTES = 100_000


def record(folder: str, config: Config) -> None:
    """Keep a release's settings for a run that repeats it. Unlike training_config.yaml, they name its destinations."""
    versioned.write(join(folder, _FILE), {"config": config.model_dump(mode="json", exclude_unset=True)})


def remember_gates(store: str, config: Config) -> None:
    """A run that publishes nothing leaves no settings, and its gates may be the strictest yet."""
    so_far = _remembered_gates(store, config.name)
    strictest = _strictest([so_far, config.gates])
    if strictest.model_dump() != so_far.model_dump():
        versioned.write(catalog.records(store, config.name, _GATES_FILE), {"gates": strictest.model_dump()})


def _remembered_gates(store: str, name: str) -> Gates:
    record = versioned.read_if_sound(catalog.records(store, name, _GATES_FILE)) or {}
    return Gates(**record.get("gates", {}))


def config_of_run(config_file: str | None, named: Mapping[str, Any], settings: Sequence[str] | None) -> Config:
    """The config that a flow's parameters ask for. With only `name`, `out` and gates, it is the latest release's.

    So the override that a refusal names can be added to the run that was refused, and changes nothing else.
    """
    asked = merging.of_parameters(config_file, named, settings)
    folders.check_writable(asked.out, flag="--out")
    if not asks_for_a_repeat(config_file, named, settings):
        return asked
    store = places.store(asked.out, asked.name)
    latest = served.latest_at(store)
    if latest is None:
        return asked

    log.info("No settings were given, so this run repeats those of %s %s.", asked.name, latest.version)
    records = catalog.records(storage.absolute(asked.out), asked.name, latest.version)
    repeated = _settings_of(latest, records)
    if redacting.is_left_out(repeated):
        raise InputError(f"The record of the settings of {latest.address} is lost. Give this run a `config` or `data`.")
    gates = _strictest_gates(store, asked).model_dump()
    # A repeat's settings are all gates. They are parsed again, since `asked` has lost any that is set to null.
    for setting in settings or ():
        key, value = parsing.assignment(setting)
        gates[key.removeprefix("gates.")] = value
    return merging.validated(repeated | {"gates": gates, "name": asked.name, "out": asked.out})


def asks_for_a_repeat(config_file: str | None, named: Mapping[str, Any], settings: Sequence[str] | None) -> bool:
    """Whether the parameters say no more than `name`, `out` and gates."""
    given_keys = {key for key, value in named.items() if value}
    other_keys = given_keys - {"name", "out"}
    other_settings = [setting for setting in settings or () if not setting.startswith("gates.")]
    return not (config_file or other_keys or other_settings)


def offer_as_config(repeated: Config) -> str:
    """Write a repeated run's settings to a config file, and return advice that names it.

    Without the file, one more parameter would make the run start from the defaults, and so from other text.
    """
    # A gate that was lifted for this run must not stay lifted in a file that later runs may follow.
    store = places.store(repeated.out, repeated.name)
    lasting = repeated.model_copy(update={"gates": _strictest_gates(store, repeated)})
    return (
        "This run had no settings of its own. To change its name or any setting but a gate, "
        f"and keep the rest, also give it this config: {_as_file(lasting)}"
    )


def _strictest_gates(store: Folder, config: Config) -> Gates:
    """Each gate as strict as the default or any run has had it.

    Loosening a gate is meant for one release, so the latest release's own gates would not do. After a single run with
    `gates.keep_ids=false`, only the releases before it still say that ids are to be kept.
    """
    all_gates = [Gates(), _remembered_gates(config.out, config.name)]
    for version in store.versions():
        records = catalog.records(storage.absolute(config.out), config.name, version)
        # An old release may have lost both records of its settings.
        with suppress(InputError):
            settings = _settings_of(Release(store, version), records)
            all_gates.append(Gates(**settings.get("gates", {})))
    return _strictest(all_gates)


def _strictest(all_gates: Sequence[Gates]) -> Gates:
    least_gains = [gates.min_gain for gates in all_gates if gates.min_gain is not None]
    return Gates(
        regression=any(gates.regression for gates in all_gates),
        margin=min(gates.margin for gates in all_gates),
        keep_ids=any(gates.keep_ids for gates in all_gates),
        min_gain=max(least_gains, default=None),
        no_harm=any(gates.no_harm for gates in all_gates),
    )


def _settings_of(release: Release, records: str) -> Json:
    """What `record` kept, or else the release's own training_config.yaml."""
    recorded = versioned.read_if_sound(join(records, _FILE)) or {}
    if recorded.get("config"):
        return recorded["config"]
    published = release.file(manifests.CONFIG_FILE)
    if published:
        return yaml.safe_load(published)
    raise InputError(f"The settings of {release.address} are lost. Give this run a `config` or `data`.")


def parameters_for(config: Config, *, named: Sequence[str]) -> Json:
    """The parameters with which a deployment would repeat this run.

    The `named` keys are parameters of the flow. The rest go in its `settings`, each as KEY=VALUE.

    These are the resolved settings and not the config file, which may change. Credentials are no part of a Config.
    """
    settings = _stated_settings(config)
    if len(json.dumps(settings)) > _MOST_PARAMETER_BYTES:
        return {"config": _as_file(config)}

    parameters = {key: value for key, value in settings.items() if key in named}
    others = {key: value for key, value in settings.items() if key not in named}
    return parameters | {"settings": parsing.assignments(others)}


def _stated_settings(config: Config) -> Json:
    return config.model_dump(mode="json", exclude_unset=True) | {"name": config.name, "out": config.out}


def _as_file(config: Config) -> str:
    """Write a config file among the store's records, and return where it is."""
    settings = _stated_settings(config)
    file_name = f"config-{digests.fingerprint(settings)[:16]}.json"
    config_file = catalog.records(storage.absolute(config.out), config.name, file_name)
    storage.write(config_file, json.dumps(settings).encode())
    return config_file
