"""From anything that names a tokenizer to the tokenizer."""

import io
import json
import os
import re
import tempfile
from collections.abc import Mapping
from typing import Any

import tokenizers

from fidelbpe import storage
from fidelbpe.errors import FidelError, InputError
from fidelbpe.storage import compression, credentials, digests, manifests, packaged
from fidelbpe.storage.urls import basename, is_url, join
from fidelbpe.storage.versioned import Json
from fidelbpe.tokenizer import backends
from fidelbpe.tokenizer.backends import JSON_FILE, SENTENCEPIECE_FILE
from fidelbpe.tokenizer.forms import packed, transformers_config
from fidelbpe.tokenizer.roles import ROLE_NAMES
from fidelbpe.tokenizer.tokenizer import Tokenizer

CONFIG_FILE = transformers_config.FILE
TEMPLATE_FILE = "chat_template.jinja"
_SPECIAL_TOKENS_FILE = "special_tokens_map.json"
COMPANIONS = (CONFIG_FILE, TEMPLATE_FILE, _SPECIAL_TOKENS_FILE)
_COMPRESSED_JSON_FILES = [JSON_FILE + suffix for suffix in compression.SUFFIXES.values()]
# The files that can hold a model, in the order in which a folder is searched for them.
MODEL_FILES = (JSON_FILE, SENTENCEPIECE_FILE, packed.FILE, *_COMPRESSED_JSON_FILES)
# The tokenizers that ship with fidelbpe. Once released, a name's ids never change.
READY_MADE = ("amharic", "horn")
# Older models ship one of these and no model file, and `extend` takes them.
_VOCABULARY_FILES = ("vocab.json", "vocab.txt")
_MODEL_SUFFIXES = (".json", ".fbpe", ".model")
_MAX_MODEL_MB = 512
_MAX_MODEL_BYTES = _MAX_MODEL_MB * 1_000_000
_HUB_ID = re.compile(r"(?P<owner>\w[\w.-]*)/[\w.-]+(?P<revision>@[\w./-]+)?")


def load(model: str) -> Tokenizer:
    model = credentials.stripped(model)
    files = read_files(model)
    return from_files(files, name=model)


def from_object(model: Any) -> Tokenizer:
    """A tokenizer of `tokenizers` or `transformers` goes through its own saved form, so that it is not changed."""
    if isinstance(model, Tokenizer):
        return model
    kind = type(model).__name__
    if hasattr(model, "to_str"):
        return from_files({JSON_FILE: model.to_str().encode()}, name=kind)
    if not hasattr(model, "special_tokens_map"):
        raise InputError(f"Can't load a {kind}. Give a name, a path, or a tokenizer of `tokenizers` or `transformers`.")
    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as folder:
        model.save_pretrained(folder)
        if not os.path.exists(join(folder, JSON_FILE)):
            raise InputError(f"This {kind} has no tokenizer.json. Load it with use_fast=True, or give its folder.")
        return from_files(_read_from_folder(folder, COMPANIONS), name=kind)


# From a name to files


def located(model: str) -> str:
    """The folder of a ready-made name, unless the user has a tokenizer at that path. Any other model stays as it is."""
    if model not in READY_MADE or os.path.isfile(model) or _holds_a_tokenizer(model):
        return model
    return str(packaged.folder(packaged.READY_MADE) / model)


def _holds_a_tokenizer(folder: str) -> bool:
    """A folder named `amharic` is as likely to hold a corpus."""
    names = set(storage.names(folder))
    has_own_files = not names.isdisjoint([*MODEL_FILES, *_VOCABULARY_FILES])
    has_releases = bool(manifests.version_names(folder))
    return has_own_files or has_releases


def read_files(model: str, companions: tuple[str, ...] = COMPANIONS) -> dict[str, bytes]:
    """The content of each file, by its name: first the model's file, then those of `companions` that come with it."""
    model = located(model)
    kind = storage.kind(model)
    # A web server can't say whether a URL is a folder, so any URL that is not named like a model is tried as one.
    may_be_folder = is_url(model) and not _is_named_like_a_model(model)
    if kind == "directory" or may_be_folder:
        files = _read_from_folder(model, companions)
        if files:
            return files
        if kind != "file":  # A URL that held no folder may still be the model's file, which is read below.
            raise InputError(f"{model} holds no tokenizer. Name a release, such as artifacts/releases/NAME.")
    if kind == "file":
        return _read_from_file(model, companions)
    if _is_hub_id(model):
        from fidelbpe.storage import hub

        return hub.download(model, MODEL_FILES, companions)
    raise InputError(f"There is no tokenizer at {model}. Name a release folder, a file, a Hub id, or amharic or horn.")


def _is_named_like_a_model(location: str) -> bool:
    plain_name, _ = compression.split_suffix(basename(location))
    return plain_name.endswith(_MODEL_SUFFIXES)


def _is_hub_id(model: str) -> bool:
    """Whether it has the form `owner/name`, and is not likely to be a mistyped path."""
    hub_id = _HUB_ID.fullmatch(model)
    if not hub_id:
        return False
    looks_like_a_path = os.path.exists(hub_id["owner"]) or _is_named_like_a_model(model)
    return not looks_like_a_path


def _read_from_folder(folder: str, companions: tuple[str, ...]) -> dict[str, bytes]:
    """The model's file and its companions, or nothing if there is no model. A folder of releases gives its latest."""
    pointer = manifests.pointer(folder)
    manifests.warn_if_lost(folder, pointer)
    if pointer.version:
        folder = join(folder, pointer.version)
    for name in MODEL_FILES:
        data = storage.read_if_there(join(folder, name))
        if data is not None:
            files = {name: data} | read_existing(folder, companions)
            check_against_manifest(folder, files)
            return files
    return {}


def _read_from_file(location: str, companions: tuple[str, ...]) -> dict[str, bytes]:
    """The file, and its companions only if it is a tokenizer.json, since those in a folder belong to that file."""
    name = basename(location)
    files = {name: storage.read(location)}
    if name == JSON_FILE:
        folder = location.removesuffix(JSON_FILE) or "."
        files |= read_existing(folder, companions)
    return files


def read_existing(folder: str, names: tuple[str, ...]) -> dict[str, bytes]:
    files = {}
    for name in names:
        data = storage.read_if_there(join(folder, name))
        if data is not None:
            files[name] = data
    return files


def check_against_manifest(folder: str, files: Mapping[str, bytes]) -> None:
    manifest = manifests.manifest(folder)
    if not manifest:
        return
    listed_digests = manifest.files
    for name, data in files.items():
        if name in listed_digests and listed_digests[name] != digests.sha256(data):
            raise InputError(f"{join(folder, name)} is damaged: it doesn't match the release's manifest.")


# From files to a tokenizer


def from_files(files: Mapping[str, bytes], name: str) -> Tokenizer:
    """The tokenizer in the first of the files. `name` is what messages call it."""
    model_file, *_companions = files
    try:
        config = {}
        if CONFIG_FILE in files and model_file != CONFIG_FILE:  # A user may name the config itself as the model.
            config = json.loads(files[CONFIG_FILE])
        chat_template = _chat_template(files, config)
        model = _parse(model_file, files[model_file])
        return Tokenizer(backends.of(model), roles=_roles(files, config), chat_template=chat_template)
    except FidelError as error:
        raise InputError(f"{name}: {error}") from None
    except Exception as error:  # `tokenizers` raises no narrower type.
        raise InputError(f"{name} is damaged or is not a tokenizer ({error}).") from None


def _parse(filename: str, data: bytes) -> tokenizers.Tokenizer | bytes:
    """The model in a file, whose name tells its form. A SentencePiece model stays bytes."""
    plain_name, method = compression.split_suffix(filename)
    stream = compression.opened(io.BytesIO(data), method)
    content = stream.read(_MAX_MODEL_BYTES + 1)  # One byte more shows that it is too large, without unpacking it all.
    if len(content) > _MAX_MODEL_BYTES:
        raise InputError(f"it is over the limit of {_MAX_MODEL_MB} MB for a tokenizer.")
    if plain_name.endswith(".model"):
        return content
    if plain_name.endswith(".fbpe"):
        return tokenizers.Tokenizer.from_str(packed.unpack(content))
    return tokenizers.Tokenizer.from_str(content.decode("utf-8-sig"))


def _chat_template(files: Mapping[str, bytes], config: Json) -> str | None:
    if TEMPLATE_FILE in files:
        return files[TEMPLATE_FILE].decode()
    template = config.get("chat_template")
    # A config may also hold a list of named templates, which a Tokenizer has no place for.
    return template if isinstance(template, str) else None


def _roles(files: Mapping[str, bytes], config: Json) -> dict[str, str]:
    """The special tokens that the files name, each as a string or as an object with a `content`."""
    # As in `transformers`, the older file wins unless the config is of the newer kind.
    if _SPECIAL_TOKENS_FILE in files and "added_tokens_decoder" not in config:
        config = config | json.loads(files[_SPECIAL_TOKENS_FILE])
    roles = {}
    for role in ROLE_NAMES:
        token = config.get(f"{role}_token")
        if token:
            roles[role] = token["content"] if isinstance(token, dict) else token
    return roles
