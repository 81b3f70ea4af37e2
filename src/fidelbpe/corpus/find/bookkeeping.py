"""The files in a corpus's folder that tools keep for themselves: ours, Spark's, Delta's and those of `datasets`."""

import os
import re

from fidelbpe import storage
from fidelbpe.storage import manifests
from fidelbpe.storage.checkpoints import KEY_PATTERN
from fidelbpe.storage.urls import join

_NAME = re.compile(
    r"\.(?!\.?$).*|__MACOSX|~\$.*|dataset_(?:infos?|dict)\.json|cache-[0-9a-f]{16}.*\.arrow|"
    r"_(?:SUCCESS|temporary|delta_\w+|(?:common_|spark_)?metadata|change_data|checkpoints?|commits|"
    r"symlink_format_manifest|(?:committed|started)_\w+)"
)
_STORE_FOLDER = re.compile(r"(?:^|/)(?=(?:checkpoints|records|candidates|releases)/)")
_MODEL_FILES = ("tokenizer.json", "tokenizer.model")
_SAVED_FILES = re.compile(
    r"tokenizer\.|vocab\.(?:tsv|json)|merges\.txt|(?:tokenizer_config|tiktoken|training_metrics|manifest)\.json|"
    r"(?:new_tokens|added_tokens|special_tokens_map|chat_template)\.json"
)


def is_name(name: str) -> bool:
    """Whether a file or folder of this name is hidden or is bookkeeping, wherever it is."""
    return bool(_NAME.fullmatch(name))


class Finder:
    """Knows the files that are bookkeeping only because of what is beside them."""

    def __init__(self) -> None:
        self._stores: dict[str, bool] = {}

    def owner_of(self, url: str) -> str | None:
        """What to call the store, saved tokenizer or dataset that this file is a part of."""
        for inside in _STORE_FOLDER.finditer(url):
            root = url[: inside.start()] or "."
            if root not in self._stores:
                self._stores[root] = _is_store(root)
            if self._stores[root]:
                return root
        folder, name = os.path.split(url)
        if name == "state.json" and storage.kind(join(folder or ".", "dataset_info.json")):
            return url
        if not _SAVED_FILES.match(name):
            return None
        has_vocabulary, *has_models = (storage.kind(join(folder or ".", file)) for file in ("vocab.tsv", *_MODEL_FILES))
        return f"the tokenizer in {folder or '.'}" if has_vocabulary and any(has_models) else None


def _is_store(root: str) -> bool:
    """People have folders with these names too, so only what is in them counts."""
    releases = join(root, "releases")
    return (
        any(re.fullmatch(KEY_PATTERN, name) for name in storage.names(join(root, "checkpoints")))
        or ".running" in storage.names(join(root, "records"))
        or any(manifests.version_names(join(releases, name)) for name in storage.names(releases))
    )
