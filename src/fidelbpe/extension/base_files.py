"""Reading a base's tokenizer files, in any of the layouts that models are shipped in."""

import os
import re

from fidelbpe import storage
from fidelbpe.storage import manifests
from fidelbpe.storage.urls import basename, is_url, is_web, join
from fidelbpe.storage.versioned import Json
from fidelbpe.tokenizer import loading
from fidelbpe.tokenizer.backends import JSON_FILE

ADDED_TOKENS = "added_tokens.json"
MODEL_CONFIG = "config.json"
TEMPLATE_FOLDER = "additional_chat_templates"
SENTENCEPIECE_FILES = ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "sentencepiece.model")
# These say how the tokenizer is used, so an extension keeps them as they are.
CARRIED_OVER = (
    loading.CONFIG_FILE,
    "special_tokens_map.json",
    ADDED_TOKENS,
    "chat_template.jinja",
    "chat_template.json",
    "normalizer.json",
)
_VOCABULARY_FILES = (JSON_FILE, *SENTENCEPIECE_FILES, "vocab.json", "merges.txt", "vocab.txt")
_TOKENIZER_FILES = (*_VOCABULARY_FILES, *CARRIED_OVER, MODEL_CONFIG)
_FILE_SUFFIXES = (".json", ".model", ".fbpe", ".gz", ".txt")
_HUB_ID = re.compile(r"\w[\w.-]*(?:/[\w.-]+)?(?:@[\w./-]+)?")  # NAME or OWNER/NAME, with an optional @REVISION.


def is_carried_over(name: str) -> bool:
    return name in CARRIED_OVER or name.startswith(f"{TEMPLATE_FOLDER}/")


def is_tokenizer_file(name: str) -> bool:
    return is_carried_over(name) or name in _TOKENIZER_FILES


def without_paths(tokenizer_config: Json) -> Json:
    """Older versions of `transformers` save where they loaded from, in keys such as `tokenizer_file`."""
    return {key: value for key, value in tokenizer_config.items() if not key.endswith(("name_or_path", "_file"))}


def is_public(model: str) -> bool:
    """Whether the model is a ready-made one or on the Hub, so that its name is no file or folder of the user's."""
    is_ready_made = loading.located(model) != model
    return is_ready_made or is_hub_id(model)


def is_hub_id(base: str) -> bool:
    """A Hub id looks like a relative path, so anything that may be a path is taken for one."""
    if not _HUB_ID.fullmatch(base):
        return False
    if basename(base).endswith(_FILE_SUFFIXES):
        return False
    first_folder = base.split("/")[0]
    return not os.path.exists(first_folder)


def read(base: str) -> dict[str, bytes]:
    """The base's files by name. It is a folder, a store's `releases/NAME`, a file or a Hub id."""
    base = loading.located(base)
    if is_hub_id(base):
        from fidelbpe.storage import hub

        return hub.download_matching(base, is_tokenizer_file)

    name = basename(base)
    if _is_folder(base):
        files = _read_folder(base)
        has_vocabulary = any(filename in files for filename in _VOCABULARY_FILES)
        if has_vocabulary:
            return files
    elif name in _VOCABULARY_FILES:
        # The files beside it belong to the same tokenizer.
        folder = base.removesuffix(name).rstrip("/")
        files = _read_folder(folder or ".")
        if name in files:
            return files
    return _read_other_form(base)


def _is_folder(location: str) -> bool:
    if storage.kind(location) == "directory":
        return True
    # A web server doesn't say what is a folder, so go by the name.
    return is_url(location) and "." not in basename(location)


def _read_folder(folder: str) -> dict[str, bytes]:
    """The tokenizer files in the folder, or in its latest version if it is a store's `releases/NAME`."""
    latest_version = manifests.latest(folder)
    if latest_version:
        folder = join(folder, latest_version)
    names = list(_TOKENIZER_FILES)
    if not is_web(folder):  # A folder on the web can't be listed.
        for template in storage.names(join(folder, TEMPLATE_FOLDER)):
            names.append(f"{TEMPLATE_FOLDER}/{template}")
    files = loading.read_existing(folder, tuple(names))
    loading.check_against_manifest(folder, files)
    return files


def _read_other_form(base: str) -> dict[str, bytes]:
    """A file with an unusual name, or a packed or compressed one. It comes back unpacked, under the usual name."""
    files = loading.read_files(base)
    backend = loading.from_files(files, base).backend
    carried_over = {name: data for name, data in files.items() if is_carried_over(name)}
    return {backend.filename: backend.data} | carried_over
