"""What a release leaves for the next gate: samples of its text, and fingerprints of what it trained on."""

from dataclasses import dataclass

import polars as pl

from fidelbpe import storage
from fidelbpe.corpus.dedupe import signatures
from fidelbpe.evaluation import comparison
from fidelbpe.storage import digests, versioned
from fidelbpe.storage.checkpoints import parquet
from fidelbpe.storage.urls import join

_INDEX = "evidence.json"
_SAMPLE = "sample.parquet"
_TRAINING_SAMPLE = "training-sample.parquet"
_SEEN = "seen.parquet"
_SKETCHES = "sketches.parquet"


@dataclass(frozen=True)
class Evidence:
    sample: pl.DataFrame
    training_sample: pl.DataFrame | None  # Some of the same groups' training text. fidelbpe 0.2.0 kept none.
    groups: list[str]  # The names of the sample's groups.
    fingerprints: pl.Series  # Of the documents and lines that were trained on.
    # Parts of the same documents' MinHashes, to know near copies by. fidelbpe 0.1.0 kept none.
    sketches: pl.Series | None

    def lines(self) -> pl.DataFrame:
        """The lines of both samples. Their column `is_trained_on` says which the tokenizer has seen."""
        # Sketches are not needed, since dedupe has kept the held-out text free of near copies of the training text.
        is_trained_on = self.has_seen_exactly(self.sample)
        tables = [self.sample.with_columns(is_trained_on=is_trained_on)]
        if self.training_sample is not None:
            tables.append(self.training_sample.with_columns(is_trained_on=True))
        return pl.concat(tables)

    def has_seen(self, lines: pl.DataFrame) -> pl.Series:
        """For each line of another run's sample, whether this one trained on it or on a near copy."""
        return comparison.was_seen(lines, self.fingerprints, self.sketches)

    def has_met(self, documents: pl.DataFrame) -> pl.Series:
        """For each document, whether this run trained on it or held it out, as it is or as a near copy."""
        sampled = comparison.as_documents(self.sample)
        sampled_sketches = pl.Series(signatures.sketches(sampled["text"]).ravel())
        return self.has_seen(documents) | comparison.was_seen(documents, sampled["document"], sampled_sketches)

    def has_seen_exactly(self, lines: pl.DataFrame) -> pl.Series:
        return comparison.was_seen(lines, self.fingerprints, sketches=None)


def write(folder: str, evidence: Evidence) -> None:
    tables = {_SAMPLE: evidence.sample, _SEEN: evidence.fingerprints.to_frame("fingerprint")}
    if evidence.training_sample is not None:
        tables[_TRAINING_SAMPLE] = evidence.training_sample
    if evidence.sketches is not None:
        tables[_SKETCHES] = evidence.sketches.to_frame("sketch")
    file_digests = {}
    for name, table in tables.items():
        data = parquet(table)
        storage.write(join(folder, name), data)
        file_digests[name] = digests.sha256(data)
    versioned.write(join(folder, _INDEX), {"groups": evidence.groups, "files": file_digests})


def read(folder: str) -> Evidence | None:
    """None if it is lost or damaged, in which case the gate makes do with the release itself."""
    index = versioned.read_if_sound(join(folder, _INDEX)) or {}
    file_digests = index.get("files")
    if not file_digests or "groups" not in index:
        return None
    if not storage.match_digests(folder, file_digests):
        return None
    tables = {name: pl.read_parquet(storage.read(join(folder, name))) for name in file_digests}
    return Evidence(
        sample=tables[_SAMPLE],
        training_sample=tables.get(_TRAINING_SAMPLE),
        groups=index["groups"],
        fingerprints=tables[_SEEN]["fingerprint"],
        sketches=tables[_SKETCHES]["sketch"] if _SKETCHES in tables else None,
    )
