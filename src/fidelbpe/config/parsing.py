"""Settings as text: a config file, and KEY=VALUE."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from fidelbpe import storage
from fidelbpe.config.settings import Config
from fidelbpe.errors import InputError
from fidelbpe.storage import credentials
from fidelbpe.storage.urls import without_folders

_ABOUT_THE_PLACE = {"out", "publish", "runner", "scheduler", "workers"}


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for at, (key, _) in enumerate(node.value):
            if key.value in keys[:at]:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is set twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)

    def construct_unless_changed(self, node: yaml.ScalarNode) -> Any:
        """YAML reads 1.10 as 1.1, 010 as 8 and `no` as false. Such a value stays text, for its field to convert."""
        return _unless_changed(node.value)


for _kind in ("int", "float", "bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_unless_changed)


def _unless_changed(text: str) -> Any:
    """The number or truth value that is spelled exactly so, or else the text."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"-?(?:0|[1-9][0-9]{0,18})(?:\.[0-9]+)?", text) and str(json.loads(text)) == text:
        return json.loads(text)
    return text


def assignment(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where VALUE is YAML."""
    key, has_value, value = text.partition("=")
    if not (key and has_value):
        raise InputError(f"--set takes KEY=VALUE, as in train.digits=single, not '{credentials.scrubbed(text)}'.")
    try:
        return key.strip(), yaml.load(value, _Loader)
    except (yaml.YAMLError, ValueError):
        return key.strip(), value


def assignments(settings: Mapping[str, Any]) -> list[str]:
    """The reverse of `assignment`, for each of the nested settings."""
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in dotted(settings)]


def dotted(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        yield from dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def to_yaml(config: Config, for_card: bool = False) -> str:
    """The settings that shape a result, with nothing about where it ran. A card gets no full paths or defaults."""
    settings = config.model_dump(mode="json", exclude=_ABOUT_THE_PLACE, exclude_defaults=for_card)
    return yaml.safe_dump(_without_folders(settings) if for_card else settings, allow_unicode=True, sort_keys=False)


def _without_folders(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_folders(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_without_folders, value))
    return without_folders(value) if isinstance(value, str) else value


def read(location: str) -> dict[str, Any]:
    """The settings in a YAML or JSON file."""
    location = credentials.parted(location)
    hint = "" if location.lower().endswith((".yaml", ".yml")) else f" To name a corpus, use --data {location}."
    if storage.kind(location) != "file":
        raise InputError(f"There is no config file {location}.{hint}")
    data = storage.read(location)
    try:
        settings = (
            json.loads(data, parse_float=_unless_changed)
            if location.lower().endswith(".json")
            else yaml.load(data, _Loader)
        )
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        # The error's own text quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        problem = f"{getattr(error, 'problem', '')} at line {mark.line + 1}" if mark else str(error).partition("\n")[0]
        raise InputError(f"{location} is not a valid config: {problem}.{hint}") from None
    if not isinstance(settings, dict | None):
        raise InputError(f"{location} is not a config of `key: value` settings.{hint}")
    return settings or {}
