"""From a YAML or JSON file and flags to a checked Config."""

import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pydantic
from pydantic_core import ErrorDetails

from fidelbpe.config import parsing
from fidelbpe.config.section import Section
from fidelbpe.config.settings import Config, Source
from fidelbpe.errors import InputError, suggestion
from fidelbpe.storage import credentials


def load(config_file: str | None, overrides: Mapping[str, Any]) -> Config:
    """The config in the file, changed by `overrides`, whose keys are dotted: {"train.digits": "single"}."""
    settings = parsing.read(config_file) if config_file else {}
    for key, value in overrides.items():
        _override(settings, key, value)
    return validated(settings)


def of_parameters(config_file: str | None, named: Mapping[str, Any], settings: Sequence[str] | None) -> Config:
    """The config that a flow's parameters stand for. The `named` ones win over the KEY=VALUE of `settings`."""
    overrides = dict(parsing.assignment(text) for text in settings or [])
    for key, value in named.items():
        # A form in the UI sends an unused field as an empty one.
        if value not in (None, "", []):
            overrides[key] = value
    return load(config_file, overrides)


def validated(settings: Mapping[str, Any]) -> Config:
    """The Config, or an InputError that explains each wrong setting. A null stands for the default."""
    try:
        config = Config.model_validate(_without_nulls(settings))
    except pydantic.ValidationError as error:
        explanations = [_explain(problem) for problem in error.errors()]
        raise InputError("\n".join(explanations)) from None
    sources = tuple(_with_inherited_input(source, config) for source in config.sources)
    return config.model_copy(update={"sources": sources})


def _without_nulls(settings: Mapping[str, Any]) -> dict[str, Any]:
    given = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            given[key] = _without_nulls(value)
        elif value is not None:
            given[key] = value
    return given


def _override(settings: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key in place: "train.digits" is settings["train"]["digits"]."""
    *sections, name = key.split(".")
    target: Any = settings
    try:
        for section in sections:
            target = _step_into(target, section)
        target[name] = value
    except (TypeError, ValueError, IndexError):
        path = ".".join(sections)
        raise InputError(f"Can't set '{key}': '{path}' is not a section of the config.") from None


def _step_into(parent: Any, section: str) -> Any:
    """An item of a list, as in `sources.0.weight`, or a section, which is made if it is missing."""
    if isinstance(parent, list):
        return parent[int(section)]
    if isinstance(parent, dict) and parent.get(section) is None:
        parent[section] = {}
    return parent[section]


def _with_inherited_input(source: Source, config: Config) -> Source:
    """The source, with the keys that its own `input` leaves out filled in from the config's `input`."""
    merged = None
    if source.input:
        named = source.input.model_dump(exclude_unset=True)
        merged = config.input.model_copy(update=named)
    return source.model_copy(update={"input": merged})


def _explain(problem: ErrorDetails) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    given = credentials.scrubbed(repr(problem["input"]))
    if problem["type"] == "extra_forbidden":
        return f"Unknown setting '{key}'. {_nearest_key(problem['loc'])}"
    if problem["type"] == "missing":
        return f"The setting '{key}' is required."
    if problem["type"] == "literal_error":
        # Pydantic gives the allowed values as one string: "'a', 'b' or 'c'".
        quoted_choices = problem["ctx"]["expected"].replace(" or ", ", ")
        choices = quoted_choices.replace("'", "").split(", ")
        advice = suggestion(str(problem["input"]), choices)
        return f"{key} can't be {given}. {advice}"

    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    # A whole section is too long to quote, and a URL may hold a secret.
    if isinstance(problem["input"], dict) or "://" in given:
        return f"{key or 'Bad settings'}: {reason}."
    return f"{key} can't be {given}: {reason}."


def _nearest_key(path: Sequence[str | int]) -> str:
    """Advice for an unknown key: the same name in another section, or else a like name in its own."""
    *sections, name = [part for part in path if isinstance(part, str)]  # Without the 0 of `sources.0.weight`.
    own_section = ".".join(sections)
    siblings = []
    for key in _keys(Config):
        section, _, leaf = key.rpartition(".")
        if leaf == name and not key.startswith("sources"):
            return f"Did you mean '{key}'?"
        if section == own_section:
            siblings.append(leaf)
    return suggestion(name, siblings)


def _keys(section: type[Section], prefix: str = "") -> Iterator[str]:
    """The dotted key of every setting in the section, and in those inside it."""
    for name, field in section.model_fields.items():
        yield prefix + name
        # A section may be the field's type, or be inside it, as in `Extend | None` and `tuple[Source, ...]`.
        inner_types = typing.get_args(field.annotation)
        for kind in (field.annotation, *inner_types):
            if isinstance(kind, type) and issubclass(kind, Section):
                yield from _keys(kind, f"{prefix}{name}.")
