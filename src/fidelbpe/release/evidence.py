"""What a release leaves for the next gate: the text it was measured on, and fingerprints of what it trained on."""

import logging
from dataclasses import dataclass

import polars as pl

from fidelbpe import storage
from fidelbpe.storage import digests, versioned
from fidelbpe.storage.checkpoints import parquet
from fidelbpe.storage.urls import join

log = logging.getLogger(__name__)
_LIST = "evidence.json"


@dataclass(frozen=True)
class Evidence:
    sample: pl.DataFrame
    groups: list[str]
    fingerprints: pl.Series  # Of the documents and lines that were trained on.
    sketches: pl.Series | None  # Of the same documents, to know near copies by. Release 0.1.0 kept none.


def write(folder: str, evidence: Evidence) -> None:
    tables = {"sample": evidence.sample, "seen": evidence.fingerprints.to_frame("fingerprint")}
    if evidence.sketches is not None:
        tables["sketches"] = evidence.sketches.to_frame("sketch")
    listed = {}
    for name, table in tables.items():
        storage.write(join(folder, f"{name}.parquet"), data := parquet(table))
        listed[f"{name}.parquet"] = digests.sha256(data)
    versioned.write(join(folder, _LIST), {"groups": evidence.groups, "files": listed})


def read(folder: str) -> Evidence | None:
    """None if it is lost or damaged, in which case the gate makes do with the release itself."""
    listed = versioned.read_if_sound(join(folder, _LIST)) or {}
    if "groups" not in listed or not storage.match_digests(folder, listed.get("files") or {_LIST: ""}):
        return None
    tables = {name: pl.read_parquet(storage.read(join(folder, name))) for name in listed["files"]}
    sketches = tables["sketches.parquet"]["sketch"] if "sketches.parquet" in tables else None
    return Evidence(tables["sample.parquet"], listed["groups"], tables["seen.parquet"]["fingerprint"], sketches)
