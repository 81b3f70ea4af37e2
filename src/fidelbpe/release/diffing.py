"""What differs between two tokenizers: their tokens and, for releases, their settings and inputs."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import NamedTuple, TypedDict

import yaml
from pydantic import ValidationError

from fidelbpe.config import parsing
from fidelbpe.config.settings import Config
from fidelbpe.errors import InputError
from fidelbpe.release import provenance, redacting, served
from fidelbpe.storage import credentials, manifests
from fidelbpe.storage.manifests import CONFIG_FILE, MANIFEST, InputRecord
from fidelbpe.text.bytelevel import readable
from fidelbpe.tokenizer import Tokenizer, loading

_FILES_BESIDE_THE_MODEL = (loading.CONFIG_FILE, MANIFEST, CONFIG_FILE)


class NumberedToken(TypedDict):
    id: int
    token: str


class MovedToken(TypedDict):
    token: str
    old_id: int
    new_id: int


class SettingChange(TypedDict):
    old: object
    new: object


class Diff(TypedDict):
    """What `fidelbpe diff --json` prints."""

    added: list[NumberedToken]
    removed: list[NumberedToken]
    moved: list[MovedToken]
    id_map: dict[int, int]  # From the old id to the new, for every token that both have.
    settings: dict[str, SettingChange] | None  # None unless both record their settings.
    inputs: dict[str, list[str]] | None  # The files added, removed and changed. None unless both record their inputs.


class _TokenIdentity(NamedTuple):
    """What makes a token of one vocabulary the same as a token of another, however each spells it."""

    text: bytes
    is_special: bool
    # Two tokens can stand for the same text, as <0x41> and A do. The first is matched with the first, and so on.
    occurrence: int


def diff(old_model: str, new_model: str) -> Diff:
    old_files = loading.read_files(old_model, _FILES_BESIDE_THE_MODEL)
    new_files = loading.read_files(new_model, _FILES_BESIDE_THE_MODEL)
    old_ids = _ids_by_identity(loading.from_files(old_files, old_model))
    new_ids = _ids_by_identity(loading.from_files(new_files, new_model))
    old_files |= _in_full(old_model, old_files)
    new_files |= _in_full(new_model, new_files)
    return Diff(
        added=_tokens_of(new_ids, missing_from=old_ids),
        removed=_tokens_of(old_ids, missing_from=new_ids),
        moved=_moved_tokens(old_ids, new_ids),
        id_map={old_id: new_ids[token] for token, old_id in old_ids.items() if token in new_ids},
        settings=_changed_settings(old_files, new_files),
        inputs=_changed_inputs(old_files, new_files),
    )


def _in_full(model: str, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """For a release in its store, its settings and its manifest with the names that the release leaves out."""
    try:
        manifest = manifests.parse(files.get(MANIFEST, b""), MANIFEST)
    except InputError:
        return {}
    records = served.in_full_beside(credentials.stripped(model), manifest.name, manifest.version)
    if records is None or records.manifest is None:
        return {}
    config_file = records.file(CONFIG_FILE)
    if config_file is None:
        return {}
    return {CONFIG_FILE: config_file, MANIFEST: records.manifest.to_bytes()}


def _ids_by_identity(tokenizer: Tokenizer) -> dict[_TokenIdentity, int]:
    occurrences: Counter[tuple[bytes, bool]] = Counter()
    ids = {}
    for token_id, text in enumerate(tokenizer.backend.vocabulary):
        is_special = token_id in tokenizer.backend.special_ids
        occurrences[text, is_special] += 1
        identity = _TokenIdentity(text, is_special, occurrences[text, is_special])
        ids[identity] = token_id
    return ids


def _tokens_of(ids: dict[_TokenIdentity, int], *, missing_from: dict[_TokenIdentity, int]) -> list[NumberedToken]:
    tokens = []
    for token, token_id in ids.items():
        if token not in missing_from:
            tokens.append(NumberedToken(id=token_id, token=readable(token.text)))
    return tokens


def _moved_tokens(old_ids: dict[_TokenIdentity, int], new_ids: dict[_TokenIdentity, int]) -> list[MovedToken]:
    moved = []
    for token, old_id in old_ids.items():
        if token in new_ids and new_ids[token] != old_id:
            moved.append(MovedToken(token=readable(token.text), old_id=old_id, new_id=new_ids[token]))
    return moved


def _changed_settings(
    old_files: Mapping[str, bytes], new_files: Mapping[str, bytes]
) -> dict[str, SettingChange] | None:
    if CONFIG_FILE not in old_files or CONFIG_FILE not in new_files:
        return None
    return changed_settings(old_files[CONFIG_FILE], new_files[CONFIG_FILE])


def changed_settings(old_config_file: bytes, new_config_file: bytes) -> dict[str, SettingChange]:
    old_settings = _settings_in(old_config_file)
    new_settings = _settings_in(new_config_file)

    changes = {}
    for key in old_settings | new_settings:  # The keys of either.
        # A key that only one release's fidelbpe had is no change of a setting.
        if not _knows_key(old_settings, key) or not _knows_key(new_settings, key):
            continue
        old_value = old_settings.get(key)
        new_value = new_settings.get(key)
        is_one_left_out = redacting.is_left_out(old_value) != redacting.is_left_out(new_value)
        if is_one_left_out and old_value and new_value:
            continue  # Only one of the two is known.
        # Compared as JSON, since Python takes 0 and False to be equal.
        if json.dumps(old_value) != json.dumps(new_value):
            changes[key] = SettingChange(old=old_value, new=new_value)
    return changes


def _settings_in(config_file: bytes) -> dict[str, object]:
    """A release's settings by their dotted keys. A key that is newer than the release gets its default."""
    settings = yaml.safe_load(config_file)
    try:
        config = Config.model_validate(settings)
    except ValidationError:
        # A later fidelbpe wrote it, with keys or values that this one doesn't know.
        return dict(parsing.dotted(settings))
    with_defaults = yaml.safe_load(parsing.to_yaml(config))
    return dict(parsing.dotted(with_defaults))


def _knows_key(settings: dict[str, object], key: str) -> bool:
    """A section that is switched off has no dotted keys, but knows them: `extend: null` makes `extend.add` null."""
    section = key.split(".")[0]
    return key in settings or section in settings


def _changed_inputs(old_files: Mapping[str, bytes], new_files: Mapping[str, bytes]) -> dict[str, list[str]] | None:
    old_inputs = _inputs_in(old_files)
    new_inputs = _inputs_in(new_files)
    if not old_inputs or not new_inputs:
        return None
    return asdict(provenance.differences(old_inputs, new_inputs))


def _inputs_in(files: Mapping[str, bytes]) -> list[InputRecord]:
    """Empty unless the files are a release's. Other tools write a manifest.json too."""
    try:
        return manifests.parse(files.get(MANIFEST, b""), MANIFEST).inputs
    except InputError:
        return []
