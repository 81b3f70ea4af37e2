"""What differs between two tokenizers: their tokens and, for releases, their settings and inputs."""

import json
from collections.abc import Mapping
from typing import NamedTuple, TypedDict

import yaml

from fidelbpe.config import parsing
from fidelbpe.release import provenance
from fidelbpe.release.served import CONFIG_FILE
from fidelbpe.storage.manifests import MANIFEST
from fidelbpe.storage.versioned import Json
from fidelbpe.text.bytelevel import readable
from fidelbpe.tokenizer import Tokenizer, loading


class Diff(TypedDict):
    added: list[Json]
    removed: list[Json]
    moved: list[Json]
    id_map: dict[int, int]  # For every token that both have.
    settings: dict[str, Json] | None  # None unless both record them.
    inputs: dict[str, list[str]] | None


class _Meaning(NamedTuple):
    text: bytes
    is_special: bool
    copy: int  # A byte token and a letter can stand for the same text.


def diff(old_model: str, new_model: str) -> Diff:
    sides = [
        loading.read_files(model, (loading.CONFIG_FILE, MANIFEST, CONFIG_FILE)) for model in (old_model, new_model)
    ]
    old, new = (
        _ids(loading.from_files(files, model)) for files, model in zip(sides, (old_model, new_model), strict=True)
    )
    old_inputs, new_inputs = (json.loads(files.get(MANIFEST, b"{}")).get("inputs") for files in sides)
    return Diff(
        added=[{"id": number, "token": readable(token.text)} for token, number in new.items() if token not in old],
        removed=[{"id": number, "token": readable(token.text)} for token, number in old.items() if token not in new],
        moved=[
            {"token": readable(token.text), "old_id": number, "new_id": new[token]}
            for token, number in old.items()
            if new.get(token, number) != number
        ],
        id_map={number: new[token] for token, number in old.items() if token in new},
        settings=_changed_settings(*map(_settings, sides)) if all(CONFIG_FILE in files for files in sides) else None,
        inputs=provenance.differences(old_inputs, new_inputs) if old_inputs and new_inputs else None,
    )


def _ids(tokenizer: Tokenizer) -> dict[_Meaning, int]:
    special, ids = set(tokenizer.backend.specials.values()), dict[_Meaning, int]()
    for number, text in enumerate(tokenizer.backend.vocabulary):
        meaning = _Meaning(text, number in special, 0)
        while meaning in ids:
            meaning = meaning._replace(copy=meaning.copy + 1)
        ids[meaning] = number
    return ids


def _settings(files: Mapping[str, bytes]) -> Json:
    return dict(parsing.dotted(yaml.safe_load(files[CONFIG_FILE])))


def _changed_settings(old: Json, new: Json) -> dict[str, Json]:
    """A key that only one has and that is switched off came with a later fidelbpe, and is no difference."""
    keys = [key for key in old | new if (old.get(key) or None) != (new.get(key) or None)]
    return {key: {"old": old.get(key), "new": new.get(key)} for key in keys}
