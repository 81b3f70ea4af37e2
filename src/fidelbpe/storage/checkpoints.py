"""Checkpoints: the files and the result of one task, in a folder named by its key and verified before use."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from fidelbpe import storage
from fidelbpe.errors import StorageError
from fidelbpe.storage import digests, versioned
from fidelbpe.storage.urls import join
from fidelbpe.storage.versioned import Json

MANIFEST = "manifest.json"
KEY_PATTERN = r"[a-z]+-[0-9a-f]{32}"


@dataclass(frozen=True)
class Ref:
    """A file and the digest of its content. Tasks pass these, never tables."""

    url: str = field(compare=False)
    sha256: str

    def read(self) -> bytes:
        data = storage.read_if_there(self.url)
        if data is None or digests.sha256(data) != self.sha256:
            raise StorageError(f"{self.url} changed during the run. Run again to recompute it.")
        return data

    def table(self, *columns: str) -> pl.DataFrame:
        return pl.read_parquet(self.read(), columns=list(columns) or None)


@dataclass(frozen=True)
class Receipt:
    """How a task came by its result."""

    reused: bool
    started: float
    ended: float
    made_from: dict[str, str]  # The settings, and digests of the code and the input.


@dataclass(frozen=True)
class Result:
    """What a task returns: a few figures, and references to its files.

    In these and in a task's other arguments, a field with `compare=False` is no part of any key.
    """

    receipt: Receipt | None = field(default=None, compare=False, kw_only=True)


class Checkpoint:
    """Outputs are deterministic, so two runs that write the same checkpoint can't clash."""

    def __init__(self, store: str, key: str, label: str = "") -> None:
        self.key, self.label, self.folder = key, label, folder_of(store, key)
        self._files: dict[str, str] = {}

    def put(self, name: str, data: bytes) -> Ref:
        storage.write(join(self.folder, name), data, durable=False)
        self._files[name] = digests.sha256(data)
        return Ref(join(self.folder, name), self._files[name])

    def put_table(self, name: str, table: pl.DataFrame) -> Ref:
        return self.put(f"{name}.parquet", parquet(table))

    def finish(self, result: Json) -> None:
        """Write the manifest, which makes the checkpoint count. It holds no location, so the store may move."""
        result = _with_urls(result, lambda url: url.removeprefix(f"{self.folder}/"))
        digest = digests.fingerprint([self.key, self._files, result])
        manifest = {"files": self._files, "facts": result, "sha256": digest}
        versioned.write(join(self.folder, MANIFEST), manifest, durable=False)

    def verified_result(self) -> Json | None:
        """What `finish` was given, if the manifest and every file are as they were written."""
        manifest = versioned.read_if_sound(join(self.folder, MANIFEST)) or {}
        if manifest.get("sha256") != digests.fingerprint([self.key, manifest.get("files"), manifest.get("facts")]):
            return None
        if not storage.match_digests(self.folder, manifest["files"]):
            return None
        return _with_urls(manifest["facts"], lambda name: join(self.folder, name))


def folder_of(store: str, key: str) -> str:
    return join(store, "checkpoints", key)


def parquet(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    # One chunk and a fixed row group size make the bytes independent of the thread count.
    table.rechunk().write_parquet(buffer, compression_level=1, statistics=False, row_group_size=1 << 16)
    return buffer.getvalue()


def _with_urls(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_with_urls(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"url", "sha256"}:
        return value | {"url": change(value["url"])}
    return {name: _with_urls(item, change) for name, item in value.items()}
