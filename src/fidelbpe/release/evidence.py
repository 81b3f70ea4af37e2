"""What a release leaves for the next gate: the text it was measured on, and fingerprints of what it trained on."""

import polars as pl

from fidelbpe import storage
from fidelbpe.errors import InputError
from fidelbpe.release.catalog import records as folder
from fidelbpe.storage import digests, versioned


def write(out: str, name: str, version: str, sample: bytes, seen: bytes, groups: list[str]) -> None:
    """The text a release was measured on and the fingerprints of what it trained on, for the next gate."""
    files = {"sample.parquet": sample, "seen.parquet": seen}
    for file, data in files.items():
        storage.write(folder(out, name, version, file), data)
    listed = {file: digests.sha256(data) for file, data in files.items()}
    versioned.write(folder(out, name, version, "evidence.json"), {"groups": groups, "files": listed})


def read(out: str, name: str, version: str) -> tuple[pl.DataFrame, pl.Series, list[str]] | None:
    listed = versioned.read(folder(out, name, version, "evidence.json"))
    if listed is None:
        return None
    files = {file: storage.read_if_there(folder(out, name, version, file)) or b"" for file in listed["files"]}
    if listed["files"] != {file: digests.sha256(data) for file, data in files.items()}:
        place = folder(out, name, version)
        raise InputError(f"{place} is damaged. Remove it, and the gate will use this run's held-out text alone.")
    return (
        pl.read_parquet(files["sample.parquet"]),
        pl.read_parquet(files["seen.parquet"])["fingerprint"],
        listed["groups"],
    )
