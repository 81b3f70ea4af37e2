"""The files in a corpus's folder that tools keep for themselves: ours, Spark's, Delta's and those of `datasets`."""

import os
import re

from fidelbpe import storage
from fidelbpe.storage import manifests
from fidelbpe.storage.checkpoints import KEY_PATTERN
from fidelbpe.storage.urls import is_web, join

_BOOKKEEPING_NAME = re.compile(
    r"""
      \.(?!\.?$).*                      # Hidden, which "." and ".." are not.
    | __MACOSX                          # macOS adds it to a zip.
    | ~\$.*                             # Word and Excel lock an open file with it.
    | dataset_(?:infos?|dict)\.json     # These two are from `datasets`.
    | cache-[0-9a-f]{16}.*\.arrow
    | _(?:                              # The rest are from Spark and Delta.
          SUCCESS | temporary | delta_\w+ | (?:common_|spark_)?metadata | change_data
        | checkpoints? | commits | symlink_format_manifest | (?:committed|started)_\w+
      )
    """,
    re.VERBOSE,
)
# In "data/artifacts/releases/a.json", it matches the slash after "data/artifacts", which may be one of our stores.
_END_OF_STORE_PATH = re.compile(r"(?:^|/)(?=(?:checkpoints|records|candidates|releases)/)")
_TOKENIZER_FILE = re.compile(
    r"tokenizer\.|vocab\.(?:tsv|json)|merges\.txt|(?:tokenizer_config|tiktoken|training_metrics|manifest)\.json|"
    r"(?:new_tokens|added_tokens|special_tokens_map|chat_template)\.json"
)


def is_bookkeeping_name(name: str) -> bool:
    """Whether a file or folder of this name is hidden or is bookkeeping, wherever it is."""
    return bool(_BOOKKEEPING_NAME.fullmatch(name))


class OwnerFinder:
    """Finds the files that have an ordinary name, and are bookkeeping only because of what is beside them."""

    def __init__(self) -> None:
        # Remembered by folder, since each answer takes several listings and is needed for every file in the store.
        self._is_store: dict[str, bool] = {}

    def owner_of(self, url: str) -> str | None:
        """What to call the store, saved dataset or saved tokenizer that this file is a part of, if any."""
        if is_web(url):
            return None  # A web server has no folders to look into.
        store = self._store_around(url)
        if store:
            return store
        folder = os.path.dirname(url) or "."
        name = os.path.basename(url)
        if name == "state.json" and _holds(folder, "dataset_info.json"):
            return url
        if _TOKENIZER_FILE.match(name) and _is_saved_tokenizer(folder):
            return f"the tokenizer in {folder}"
        return None

    def _store_around(self, url: str) -> str | None:
        for path_end in _END_OF_STORE_PATH.finditer(url):
            folder = url[: path_end.start()] or "."
            if folder not in self._is_store:
                self._is_store[folder] = _is_store(folder)
            if self._is_store[folder]:
                return folder
        return None


def _is_store(folder: str) -> bool:
    """Anyone may have a folder called `records` or `releases`, so only what is inside marks one of our stores."""
    checkpoints = storage.names(join(folder, "checkpoints"))
    if any(re.fullmatch(KEY_PATTERN, name) for name in checkpoints):
        return True
    if ".running" in storage.names(join(folder, "records")):
        return True
    releases = join(folder, "releases")
    homes = [join(releases, name) for name in storage.names(releases)]
    return any(manifests.version_names(home) for home in homes)


def _is_saved_tokenizer(folder: str) -> bool:
    if not _holds(folder, "vocab.tsv"):
        return False
    return _holds(folder, "tokenizer.json") or _holds(folder, "tokenizer.model")


def _holds(folder: str, name: str) -> bool:
    return storage.kind(join(folder, name)) is not None
