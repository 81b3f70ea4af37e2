"""Reading a base's tokenizer files, in any of the layouts that models are shipped in."""

import os
import re

from fidelbpe import storage
from fidelbpe.storage import manifests
from fidelbpe.storage.urls import basename, is_url, is_web, join
from fidelbpe.tokenizer import loading, ready_made
from fidelbpe.tokenizer.backends import JSON_FILE

MODEL_CONFIG = "config.json"
TEMPLATE_FOLDER = "additional_chat_templates"
SENTENCEPIECE_FILES = ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "sentencepiece.model")
VOCABULARY_FILES = ("vocab.json", "merges.txt", "vocab.txt")
# These say how the tokenizer is used, and hold for an extension as they are.
CARRIED_OVER = (
    loading.CONFIG_FILE,
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "normalizer.json",
)
_WANTED = (JSON_FILE, *SENTENCEPIECE_FILES, *VOCABULARY_FILES, *CARRIED_OVER, MODEL_CONFIG)
_HUB_ID = re.compile(r"\w[\w.-]*(?:/[\w.-]+)?(?:@[\w./-]+)?")


def is_carried_over(name: str) -> bool:
    return name in CARRIED_OVER or name.startswith(f"{TEMPLATE_FOLDER}/")


def is_tokenizer_file(name: str) -> bool:
    return is_carried_over(name) or name in _WANTED


def is_hub_id(base: str) -> bool:
    is_like_a_file = basename(base).endswith((".json", ".model", ".fbpe", ".gz", ".txt"))
    return bool(_HUB_ID.fullmatch(base)) and not os.path.exists(base.partition("/")[0]) and not is_like_a_file


def read(base: str) -> dict[str, bytes]:
    """By name, from a folder, a store's `releases/NAME`, a file or the Hub."""
    base = ready_made.resolved(base)
    if is_hub_id(base):
        from fidelbpe.storage import hub

        return hub.download_matching(base, is_tokenizer_file)
    is_folder = storage.kind(base) == "directory" or (is_url(base) and "." not in basename(base))
    if is_folder or basename(base) in (JSON_FILE, *SENTENCEPIECE_FILES, *VOCABULARY_FILES):
        folder = base if is_folder else base.removesuffix(basename(base)).rstrip("/") or "."
        files = _of_folder(join(folder, version) if (version := manifests.latest(folder)) else folder)
        if basename(base) in files or (
            is_folder and files.keys() & {JSON_FILE, *SENTENCEPIECE_FILES, *VOCABULARY_FILES}
        ):
            return files
    # One file of another name, or a packed or compressed form.
    files = loading.read_files(base)
    backend = loading.from_files(files, base).backend
    return {backend.filename: backend.data} | {name: data for name, data in files.items() if is_carried_over(name)}


def _of_folder(folder: str) -> dict[str, bytes]:
    templates = [] if is_web(folder) else storage.names(join(folder, TEMPLATE_FOLDER))
    files = loading.read_those_there(folder, (*_WANTED, *(f"{TEMPLATE_FOLDER}/{name}" for name in templates)))
    loading.check_against_manifest(folder, files)
    return files
