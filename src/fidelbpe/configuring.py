"""From a YAML or JSON file and flags to a checked Config."""

import json
import typing
from collections.abc import Iterator, Mapping
from typing import Any

import pydantic
import yaml

from fidelbpe import storage
from fidelbpe.config import Config, Section, Source
from fidelbpe.errors import InputError, suggestion
from fidelbpe.urls import redact


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for at, (key, _) in enumerate(node.value):
            if key.value in keys[:at]:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is set twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def load(location: str | None, overrides: Mapping[str, Any]) -> Config:
    """`overrides` has dotted keys, and wins over the file."""
    settings = read(location) if location else {}
    for key, value in overrides.items():
        *sections, name = key.split(".")
        target: Any = settings
        try:
            for section in sections:
                if isinstance(target, dict) and target.get(section) is None:
                    target[section] = {}
                target = target[int(section) if isinstance(target, list) else section]
            target[name] = value
        except (TypeError, ValueError, IndexError):
            raise InputError(f"Can't set '{key}': '{'.'.join(sections)}' is not a section of the config.") from None
    return validated(settings)


def assignment(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where VALUE is YAML."""
    key, has_value, value = text.partition("=")
    if not (key and has_value):
        raise InputError(f"--set takes KEY=VALUE, as in train.digits=single, not '{redact(text)}'.")
    try:
        return key.strip(), yaml.safe_load(value)
    except (yaml.YAMLError, ValueError):
        return key.strip(), value


def validated(settings: Mapping[str, Any]) -> Config:
    try:
        config = Config.model_validate({key: value for key, value in settings.items() if value is not None})
    except pydantic.ValidationError as error:
        raise InputError(redact("\n".join(map(_explain, error.errors())))) from None
    return config.model_copy(update={"sources": tuple(_inheriting(source, config) for source in config.sources)})


def _inheriting(source: Source, config: Config) -> Source:
    """A source's `input` changes only the keys that it names."""
    own = source.input and config.input.model_copy(update=source.input.model_dump(exclude_unset=True))
    return source.model_copy(update={"input": own})


def to_yaml(config: Config) -> str:
    """The settings that shape a result, with no credentials and nothing about where it ran."""
    settings = config.model_dump(mode="json", exclude={"out", "publish", "runner", "scheduler", "workers"})
    return yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)


def read(location: str) -> dict[str, Any]:
    name = redact(location)
    hint = "" if name.lower().endswith((".yaml", ".yml")) else f" To name a corpus, use --data {name}."
    if storage.kind(location) != "file":
        raise InputError(f"There is no config file {name}.{hint}")
    data = storage.read(location)
    try:
        settings = json.loads(data) if name.lower().endswith(".json") else yaml.load(data, _Loader)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        # The error's own text quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        problem = f"{getattr(error, 'problem', '')} at line {mark.line + 1}" if mark else str(error).partition("\n")[0]
        raise InputError(f"{name} is not a valid config: {problem}.{hint}") from None
    if not isinstance(settings, dict | None):
        raise InputError(f"{name} is not a config of `key: value` settings.{hint}")
    return settings or {}


def _keys(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        for kind in (field.annotation, *typing.get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                yield from _keys(kind, f"{prefix}{name}.")


def _explain(error: Any) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        *sections, name = (part for part in error["loc"] if isinstance(part, str))
        known = {path: path.rpartition(".") for path in _keys(Config)}
        siblings = [leaf for parent, _, leaf in known.values() if parent == ".".join(sections)]
        elsewhere = [path for path, (_, _, leaf) in known.items() if leaf == name and not path.startswith("sources")]
        advice = f"Did you mean '{elsewhere[0]}'?" if elsewhere else suggestion(name, siblings)
        return f"Unknown setting '{key}'. {advice}"
    if error["type"] == "literal_error":
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"{key} can't be {error['input']!r}. {suggestion(str(error['input']), choices)}"
    if error["type"] == "missing":
        return f"The setting '{key}' is required."
    reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if isinstance(error["input"], dict):
        return f"{key or 'Bad settings'}: {reason}."
    return f"{key} can't be {error['input']!r}: {reason}."
