"""From a YAML or JSON file and flags to a checked Config."""

import json
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pydantic

from fidelbpe import storage
from fidelbpe.config import parsing
from fidelbpe.config.section import Section
from fidelbpe.config.settings import Config, Source
from fidelbpe.errors import InputError, suggestion
from fidelbpe.storage import credentials, digests
from fidelbpe.storage.urls import join

_MOST_PARAMETER_BYTES = 100_000


def load(location: str | None, overrides: Mapping[str, Any]) -> Config:
    """`overrides` has dotted keys, and wins over the file."""
    settings = parsing.read(location) if location else {}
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


def of_parameters(location: str | None, named: Mapping[str, Any], settings: Sequence[str] | None) -> Config:
    """The config that a flow's parameters stand for. A form in the UI leaves unused fields empty."""
    given = {key: value for key, value in named.items() if value not in (None, "", [])}
    return load(location or None, dict(map(parsing.assignment, settings or [])) | given)


def as_parameters(config: Config, names: Sequence[str], config_file: str | None = None) -> dict[str, Any]:
    """The reverse of `of_parameters`, for a flow that has these named parameters besides `config` and `settings`.

    The server stores them, so that the run can be repeated. What is too long for it goes to a file in the store.
    """
    given = config.model_dump(mode="json", exclude_unset=True) | {"name": config.name, "out": config.out}
    text = json.dumps(given)
    if len(text) > _MOST_PARAMETER_BYTES:
        name = f"config-{digests.fingerprint(given)[:16]}.json"
        location = join(storage.absolute(config.out), "records", config.name, name)
        storage.write(location, text.encode())
        return {"config": location}
    named = {name: given.pop(name) for name in names if name in given}
    return named | {"config": config_file, "settings": list(parsing.assignments(given))}


def validated(settings: Mapping[str, Any]) -> Config:
    """The Config, or an InputError that explains each wrong setting."""
    try:
        config = Config.model_validate({key: value for key, value in settings.items() if value is not None})
    except pydantic.ValidationError as error:
        raise InputError("\n".join(map(_explain, error.errors()))) from None
    return config.model_copy(update={"sources": tuple(_inheriting(source, config) for source in config.sources)})


def _inheriting(source: Source, config: Config) -> Source:
    """A source's `input` changes only the keys that it names."""
    own = source.input and config.input.model_copy(update=source.input.model_dump(exclude_unset=True))
    return source.model_copy(update={"input": own})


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
    given = credentials.scrubbed(repr(error["input"]))
    if error["type"] == "literal_error":
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"{key} can't be {given}. {suggestion(str(error['input']), choices)}"
    if error["type"] == "missing":
        return f"The setting '{key}' is required."
    reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if isinstance(error["input"], dict) or "://" in given:
        return f"{key or 'Bad settings'}: {reason}."
    return f"{key} can't be {given}: {reason}."
