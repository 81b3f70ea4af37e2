"""Checkpoints: the outputs of a task, addressed by a hash of what went in and verified before use."""

import io
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from fidelbpe import jsonfile, storage
from fidelbpe.errors import StorageError
from fidelbpe.jsonfile import Json
from fidelbpe.urls import join, redact

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Ref:
    """A file and the digest of its content. Tasks pass these, never tables."""

    url: str = field(repr=False)
    sha256: str

    def read(self) -> bytes:
        data = storage.read_if_there(self.url)
        if data is None or jsonfile.sha256(data) != self.sha256:
            raise StorageError(f"{redact(self.url)} changed during the run. Run again to recompute it.")
        return data

    def table(self, *columns: str) -> pl.DataFrame:
        return pl.read_parquet(self.read(), columns=list(columns) or None)


@dataclass(frozen=True)
class Checkpoint:
    files: dict[str, Ref]
    facts: Json

    def __getitem__(self, name: str) -> Ref:
        return self.files[name]


@dataclass(frozen=True)
class Job:
    """One call of a task. Its key holds no path, label, time or worker count."""

    out: str = field(repr=False)
    task: str
    version: int
    label: str
    settings: Json
    inputs: dict[str, list[Ref]]

    @cached_property
    def key(self) -> str:
        digests = {name: [ref.sha256 for ref in refs] for name, refs in self.inputs.items()}
        return f"{self.task}-{jsonfile.fingerprint([self.version, self.settings, digests])[:32]}"

    @property
    def folder(self) -> str:
        return join(self.out, "checkpoints", self.key)

    def checkpoint(self) -> Checkpoint | None:
        """What the manifest says, if it is there and whole."""
        manifest = jsonfile.read_if_sound(join(self.folder, MANIFEST)) or {}
        content = [self.key, manifest.get("files"), manifest.get("facts")]
        if manifest.get("sha256") != jsonfile.fingerprint(content):
            return None
        files = {name: Ref(join(self.folder, name), digest) for name, digest in manifest["files"].items()}
        return Checkpoint(files, manifest["facts"])

    def is_done(self) -> bool:
        """Whether the checkpoint is there, with every file as it was written."""
        checkpoint = self.checkpoint()
        try:
            return checkpoint is not None and all(
                storage.digest(ref.url) == ref.sha256 for ref in checkpoint.files.values()
            )
        except FileNotFoundError:
            return False


class Writer:
    """Writes a job's files, then its manifest. Outputs are deterministic, so two writers can't clash."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._files: dict[str, str] = {}

    def put(self, name: str, data: bytes) -> None:
        storage.write(join(self._job.folder, name), data, durable=False)
        self._files[name] = jsonfile.sha256(data)

    def put_table(self, name: str, table: pl.DataFrame) -> None:
        self.put(name, parquet(table))

    def finish(self, facts: Json) -> None:
        digest = jsonfile.fingerprint([self._job.key, self._files, facts])
        manifest = {"files": self._files, "facts": facts, "sha256": digest}
        jsonfile.write(join(self._job.folder, MANIFEST), manifest, durable=False)


def parquet(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    # One chunk and a fixed row group size make the bytes independent of the thread count.
    table.rechunk().write_parquet(buffer, compression_level=1, statistics=False, row_group_size=1 << 16)
    return buffer.getvalue()
