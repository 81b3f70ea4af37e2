"""From anything that names a tokenizer to the tokenizer."""

import io
import json
import os
import re
from collections.abc import Mapping

import tokenizers

from fidelbpe import storage
from fidelbpe.errors import FidelError, InputError
from fidelbpe.storage import compression, credentials, digests, manifests, versioned
from fidelbpe.storage.urls import basename, is_url, join
from fidelbpe.tokenizer import backends, ready_made
from fidelbpe.tokenizer.backends import JSON_FILE, SENTENCEPIECE_FILE
from fidelbpe.tokenizer.forms import packed, transformers_config
from fidelbpe.tokenizer.roles import ROLE_NAMES
from fidelbpe.tokenizer.tokenizer import Tokenizer

CONFIG_FILE = transformers_config.FILE
TEMPLATE_FILE = "chat_template.jinja"
MAX_MODEL_BYTES = 512_000_000
MODEL_FILES = (
    JSON_FILE,
    SENTENCEPIECE_FILE,
    packed.FILE,
    *(JSON_FILE + suffix for suffix in compression.SUFFIXES.values()),
)
_HUB_ID = re.compile(r"(\w[\w.-]*)/[\w.-]+(@[\w./-]+)?")
_MODEL_SUFFIXES = (".json", ".fbpe", ".model")


def load(model: str) -> Tokenizer:
    model = credentials.parted(model)
    return from_files(read_files(model), model)


def read_files(model: str, companions: tuple[str, ...] = (CONFIG_FILE, TEMPLATE_FILE)) -> dict[str, bytes]:
    """The model's file, and those of `companions` that come with it, by name."""
    model = ready_made.resolved(model)
    kind = storage.kind(model)
    if kind == "directory" or (is_url(model) and not _is_model_file(model)):
        if files := _from_folder(model, companions):
            return files
        if kind != "file":
            raise InputError(f"{model} holds no tokenizer. Name a release, such as artifacts/releases/NAME.")
    if kind == "file":
        beside = companions if basename(model) == JSON_FILE else ()
        return {basename(model): storage.read(model)} | read_those_there(model.removesuffix(JSON_FILE) or ".", beside)
    hub_id = _HUB_ID.fullmatch(model)
    if not hub_id or os.path.exists(hub_id[1]) or _is_model_file(model):
        raise InputError(
            f"There is no tokenizer at {model}. Name a release folder, a file, a Hub id, or amharic or horn."
        )
    from fidelbpe.storage import hub

    return hub.download(model, MODEL_FILES, companions)


def from_files(files: Mapping[str, bytes], name: str) -> Tokenizer:
    """The tokenizer in the first of the files. `name` is what messages call it."""
    filename = next(iter(files))
    try:
        settings = json.loads(files.get(CONFIG_FILE, b"{}")) if filename != CONFIG_FILE else {}
        template = files[TEMPLATE_FILE].decode() if TEMPLATE_FILE in files else settings.get("chat_template")
        backend = backends.of(parse(filename, files[filename]))
        return Tokenizer(backend, _roles(settings), template if isinstance(template, str) else None)
    except FidelError as error:
        raise InputError(f"{name}: {error}") from None
    except Exception as error:  # `tokenizers` raises no narrower type.
        raise InputError(f"{name} is damaged or is not a tokenizer ({error}).") from None


def parse(filename: str, data: bytes) -> tokenizers.Tokenizer | bytes:
    plain, method = compression.split_suffix(filename)
    data = compression.opened(io.BytesIO(data), method).read(MAX_MODEL_BYTES + 1)
    if len(data) > MAX_MODEL_BYTES:
        raise InputError(f"it is over the limit of {MAX_MODEL_BYTES // 10**6} MB for a tokenizer.")
    if plain.endswith(".model"):
        return data
    return tokenizers.Tokenizer.from_str(packed.unpack(data) if plain.endswith(".fbpe") else data.decode("utf-8-sig"))


def _is_model_file(location: str) -> bool:
    return compression.split_suffix(basename(location))[0].endswith(_MODEL_SUFFIXES)


def _from_folder(folder: str, companions: tuple[str, ...]) -> dict[str, bytes]:
    pointer = manifests.pointer(folder)
    manifests.warn_if_lost(folder, pointer)
    if pointer.version:
        folder = join(folder, pointer.version)
    for name in MODEL_FILES:
        if files := read_those_there(folder, (name,)):
            files |= read_those_there(folder, companions)
            check_against_manifest(folder, files)
            return files
    return {}


def read_those_there(folder: str, names: tuple[str, ...]) -> dict[str, bytes]:
    return {name: data for name in names if (data := storage.read_if_there(join(folder, name))) is not None}


def check_against_manifest(folder: str, files: Mapping[str, bytes]) -> None:
    listed = (manifests.manifest(folder) or {}).get("files", {})
    for name, data in files.items():
        if name in listed and listed[name] != digests.sha256(data):
            raise InputError(f"{join(folder, name)} is damaged: it doesn't match the release's manifest.")


def _roles(settings: versioned.Json) -> dict[str, str]:
    named = {role: settings.get(f"{role}_token") for role in ROLE_NAMES}
    return {role: token["content"] if isinstance(token, dict) else token for role, token in named.items() if token}
