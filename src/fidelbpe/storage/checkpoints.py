"""Checkpoints: the files and the result of one task, in a folder named by its key and verified before use."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from fidelbpe import storage
from fidelbpe.errors import StorageError
from fidelbpe.storage import digests, versioned
from fidelbpe.storage.urls import join
from fidelbpe.storage.versioned import Json

MANIFEST = "manifest.json"
KEY_PATTERN = r"[a-z_]+-[0-9a-f]{32}"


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
        """The named columns of a Parquet file, or all of them if none is named."""
        wanted_columns = list(columns) if columns else None
        return pl.read_parquet(self.read(), columns=wanted_columns)


@dataclass(frozen=True)
class Receipt:
    """How a task came by its result."""

    is_cached: bool
    started: float
    ended: float
    made_from: dict[str, str]  # Its settings, its libraries' versions, and digests of its code and its input.


@dataclass(frozen=True)
class Result:
    """What a task returns: a few figures, and references to its files.

    A result is passed to later tasks. In any task's arguments, a field with `compare=False` is left out of the key.
    """

    receipt: Receipt | None = field(default=None, compare=False, kw_only=True)


@dataclass(frozen=True)
class Checkpoint:
    """Outputs are deterministic, so two runs that write the same checkpoint can't clash."""

    store: str
    key: str

    @property
    def folder(self) -> str:
        return join(self.store, "checkpoints", self.key)

    def put(self, name: str, data: bytes) -> Ref:
        location = self._url_of(name)
        storage.write(location, data, durable=False)
        return Ref(location, digests.sha256(data))

    def put_table(self, name: str, table: pl.DataFrame) -> Ref:
        return self.put(f"{name}.parquet", parquet(table))

    def finish(self, result: Json) -> None:
        """Write the manifest, which makes the checkpoint count. It holds no location, so the store may move."""
        facts = _with_urls(result, self._name_of)
        files = {ref["url"]: ref["sha256"] for ref in _refs_in(facts)}
        manifest = {"files": files, "facts": facts, "sha256": self._digest(files, facts)}
        versioned.write(join(self.folder, MANIFEST), manifest, durable=False)

    def verified_result(self) -> Json | None:
        """What `finish` was given, if the manifest and every file are as they were written."""
        manifest = versioned.read_if_sound(join(self.folder, MANIFEST)) or {}
        files = manifest.get("files", {})
        facts = manifest.get("facts", {})
        if manifest.get("sha256") != self._digest(files, facts):
            return None
        if not storage.match_digests(self.folder, files):
            return None
        return _with_urls(facts, self._url_of)

    def _url_of(self, name: str) -> str:
        return join(self.folder, name)

    def _name_of(self, url: str) -> str:
        return url.removeprefix(f"{self.folder}/")

    def _digest(self, files: dict[str, str], facts: Json) -> str:
        return digests.fingerprint([self.key, files, facts])


def parquet(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    # One chunk and a fixed row group size make the bytes independent of the thread count.
    table.rechunk().write_parquet(buffer, compression_level=1, statistics=False, row_group_size=1 << 16)
    return buffer.getvalue()


def _is_ref(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"url", "sha256"}


def _refs_in(value: Any) -> Iterator[Json]:
    if _is_ref(value):
        yield value
    elif isinstance(value, dict):
        yield from _refs_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _refs_in(item)


def _with_urls(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of some JSON, with the URL of each Ref in it changed."""
    if _is_ref(value):
        return value | {"url": change(value["url"])}
    if isinstance(value, dict):
        return {name: _with_urls(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_urls(item, change) for item in value]
    return value
