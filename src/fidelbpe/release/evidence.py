"""What a release leaves for the next gate: the text it was measured on, and fingerprints of what it trained on."""

from dataclasses import dataclass

import polars as pl

from fidelbpe import storage
from fidelbpe.storage import digests, versioned
from fidelbpe.storage.checkpoints import parquet
from fidelbpe.storage.urls import join

_INDEX = "evidence.json"
_SAMPLE = "sample.parquet"
_SEEN = "seen.parquet"
_SKETCHES = "sketches.parquet"


@dataclass(frozen=True)
class Evidence:
    sample: pl.DataFrame
    groups: list[str]  # The names of the sample's groups.
    fingerprints: pl.Series  # Of the documents and lines that were trained on.
    sketches: pl.Series | None  # Of the same documents, to know near copies by. Release 0.1.0 kept none.


def write(folder: str, evidence: Evidence) -> None:
    tables = {_SAMPLE: evidence.sample, _SEEN: evidence.fingerprints.to_frame("fingerprint")}
    if evidence.sketches is not None:
        tables[_SKETCHES] = evidence.sketches.to_frame("sketch")
    files = {}
    for name, table in tables.items():
        data = parquet(table)
        storage.write(join(folder, name), data)
        files[name] = digests.sha256(data)
    versioned.write(join(folder, _INDEX), {"groups": evidence.groups, "files": files})


def read(folder: str) -> Evidence | None:
    """None if it is lost or damaged, in which case the gate makes do with the release itself."""
    index = versioned.read_if_sound(join(folder, _INDEX)) or {}
    files = index.get("files")
    if not files or "groups" not in index or not storage.match_digests(folder, files):
        return None
    tables = {name: pl.read_parquet(storage.read(join(folder, name))) for name in files}
    return Evidence(
        sample=tables[_SAMPLE],
        groups=index["groups"],
        fingerprints=tables[_SEEN]["fingerprint"],
        sketches=tables[_SKETCHES]["sketch"] if _SKETCHES in tables else None,
    )
