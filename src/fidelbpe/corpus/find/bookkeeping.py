"""The files in a corpus's folder that tools keep for themselves: ours, Spark's, Delta's and those of `datasets`."""

import functools
import os
import re

import pyarrow.parquet as pq

from fidelbpe import storage
from fidelbpe.corpus import token_shards
from fidelbpe.errors import FidelError
from fidelbpe.storage import manifests, outputs
from fidelbpe.storage.checkpoints import KEY_PATTERN
from fidelbpe.storage.faults import explained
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
# What a saved tokenizer, a release or an adapted model has under a name that a reader would take.
_TOKENIZER_FILE = re.compile(
    r"""
      tokenizer\..* | vocab\.(?:tsv|json|txt)(?:\.gz)? | merges\.txt | report\.html | .*-credits\.txt
    | (?:tokenizer_config|tiktoken|training_metrics|manifest|new_tokens|added_tokens|special_tokens_map)\.json
    | (?:chat_template|normalizer|config|\w+_config|model\.safetensors\.index)\.json
    """,
    re.VERBOSE,
)
_REJECT_COLUMNS = ["id", "source", "lang", "reason"]
_JSON_STRING = rb'"(?:[^"\\]|\\.)*"'
_REJECT_LINE = re.compile(rb'{"id":%b,"source":%b,"lang":(?:null|%b),"reason":%b}\n' % ((_JSON_STRING,) * 4))
_LONGEST_REJECT_LINE = 8192


def is_bookkeeping_name(name: str) -> bool:
    """Whether a file or folder of this name is hidden or is bookkeeping, wherever it is."""
    return bool(_BOOKKEEPING_NAME.fullmatch(name))


class OwnerFinder:
    """Finds the files that have an ordinary name, and are bookkeeping only because of what is beside them."""

    def __init__(self) -> None:
        # Each answer takes a request or more, and is needed for every file in the folder.
        self._is_store = functools.cache(_is_store)
        self._is_saved_tokenizer = functools.cache(_is_saved_tokenizer)
        self._shard_files = functools.cache(token_shards.our_files)

    def owner_of(self, url: str) -> str | None:
        """What to call the store, saved dataset or other output of ours that this file is a part of, if any."""
        if is_web(url):
            return None  # A web server has no folders to look into.
        store = self._store_around(url)
        if store:
            return store
        folder = os.path.dirname(url) or "."
        name = os.path.basename(url)
        if name == "state.json" and _holds(folder, "dataset_info.json"):
            return url
        if name == manifests.POINTER and manifests.version_names(folder):
            return url
        if _TOKENIZER_FILE.fullmatch(name) and self._is_saved_tokenizer(folder):
            return f"the tokenizer in {folder}"
        if token_shards.is_name_of_ours(name) and name in self._shard_files(folder):
            return f"the token shards in {folder}"
        return None

    def _store_around(self, url: str) -> str | None:
        for path_end in _END_OF_STORE_PATH.finditer(url):
            folder = url[: path_end.start()] or "."
            if self._is_store(folder):
                return folder
        return None


def is_reject_list(url: str) -> bool:
    """Whether `prepare --rejects` wrote the file. It may have any name, so its columns tell."""
    name = url.lower()
    if is_web(url) or not name.endswith((".jsonl", ".parquet")):
        return False
    filesystem, path = storage.resolve(url)
    try:
        with explained(url), filesystem.open(path, "rb", block_size=_LONGEST_REJECT_LINE) as file:
            if name.endswith(".jsonl"):
                return bool(_REJECT_LINE.match(file.read(_LONGEST_REJECT_LINE)))
            return pq.read_schema(file).names == _REJECT_COLUMNS
    except (FidelError, OSError, ValueError):
        return False  # Its reader will say what is wrong with it.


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
    """True of a release too, even one that is half written, and of an adapted model."""
    names = set(storage.names(folder))
    has_tokenizer = not names.isdisjoint(["tokenizer.json", "tokenizer.model"])
    has_file_of_ours = not names.isdisjoint(["vocab.tsv", "new_tokens.json", outputs.LIST])
    is_release = bool(manifests.VERSION.fullmatch(os.path.basename(folder)))
    return is_release or (has_tokenizer and has_file_of_ours)


def _holds(folder: str, name: str) -> bool:
    return storage.kind(join(folder, name)) is not None
