"""Settings as text: a config file, and KEY=VALUE."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from fidelbpe import storage
from fidelbpe.config.settings import Config
from fidelbpe.errors import InputError
from fidelbpe.storage import credentials, packaged

# These say where a run happens and where its result goes. They have no bearing on the result.
_PLACE_SETTINGS = {"out", "publish", "runner", "scheduler", "workers"}
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,18})(?:\.[0-9]+)?")


# Reading


class _StrictYamlLoader(yaml.SafeLoader):
    """Reads YAML without its silent changes to what was written."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuse a repeated key, of which YAML would keep the last."""
        seen_keys = []
        for key, _ in node.value:
            if key.value in seen_keys:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is set twice", problem_mark=key.start_mark)
            seen_keys.append(key.value)
        return super().construct_mapping(node, deep)

    def construct_exact_value(self, node: yaml.ScalarNode) -> Any:
        """YAML reads 1.10 as 1.1, 010 as 8 and `no` as false. Such a value stays text, for its field to convert."""
        return _exact_value(node.value)


for _tag in ("int", "float", "bool", "timestamp"):
    _StrictYamlLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _StrictYamlLoader.construct_exact_value)


def _exact_value(text: str) -> bool | int | float | str:
    """The text as a bool, or as a number if that loses nothing: "1.5" becomes 1.5, but "1.50" stays text."""
    if text.lower() == "true":
        return True
    if text.lower() == "false":
        return False
    if _PLAIN_NUMBER.fullmatch(text):
        number = json.loads(text)
        if str(number) == text:
            return number
    return text


def _parse_yaml(text: str | bytes) -> Any:
    return yaml.load(text, _StrictYamlLoader)


def _parse_json(data: bytes) -> Any:
    return json.loads(data, parse_float=_exact_value)


def read(location: str) -> dict[str, Any]:
    """The settings in a YAML or JSON file."""
    location = packaged.or_example(credentials.stripped(location))
    is_yaml = location.lower().endswith((".yaml", ".yml"))
    is_json = location.lower().endswith(".json")
    # Any other file may be a corpus that was given in the config's place.
    hint = "" if is_yaml else f" To name a corpus, use --data {location}."
    if storage.kind(location) != "file":
        raise InputError(f"There is no config file {location}.{hint}{packaged.hint(location)}")

    data = storage.read(location)
    try:
        settings = _parse_json(data) if is_json else _parse_yaml(data)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{location} is not a valid config: {_problem(error)}.{hint}") from None
    if settings is None:
        return {}
    if not isinstance(settings, dict):
        raise InputError(f"{location} is not a config of `key: value` settings.{hint}")
    return settings


def _problem(error: Exception) -> str:
    """What the parser found wrong. The error's full text quotes the line, which may hold a secret."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        line_number = error.problem_mark.line + 1
        return f"{error.problem} at line {line_number}"
    first_line, _, _ = str(error).partition("\n")
    return first_line


def assignment(text: str) -> tuple[str, Any]:
    """The key and the value in KEY=VALUE. VALUE is read as YAML, or as plain text if it is not valid YAML."""
    key, equals_sign, value = text.partition("=")
    if not key or not equals_sign:
        raise InputError(f"--set takes KEY=VALUE, as in train.digits=single, not '{credentials.scrubbed(text)}'.")
    if value in ("|", ">", "-", ":", "#", " ", "\t"):
        return key.strip(), value  # Alone, each of these would be YAML's syntax for something empty.
    try:
        return key.strip(), _parse_yaml(value)
    except (yaml.YAMLError, ValueError):
        return key.strip(), value


# Writing


def assignments(settings: Mapping[str, Any]) -> list[str]:
    """The reverse of `assignment`, for each of the nested settings."""
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in dotted(settings)]


def dotted(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each of the nested settings under its full key: {"train": {"grow": 5}} gives ("train.grow", 5)."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from dotted(value, prefix=f"{prefix}{key}.")
        else:
            yield prefix + key, value


def to_yaml(config: Config, *, with_defaults: bool = True) -> str:
    """The settings that shape a result, with nothing about where it ran."""
    settings = config.model_dump(mode="json", exclude=_PLACE_SETTINGS, exclude_defaults=not with_defaults)
    return yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
