"""The stage dedupe, in four steps: sign, match, judge and split.

Only `judge` sees the whole corpus, at a few bytes a document. A document's *number* is its place in the corpus, where
evaluation files come first, and its *row* is its place in its batch.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from prefect import task

from fidelbpe.config.cleaning import Dedupe
from fidelbpe.corpus import shards
from fidelbpe.corpus.dedupe import duplicates, matching, signatures
from fidelbpe.corpus.dedupe.duplicates import Verdict
from fidelbpe.corpus.dedupe.signatures import BANDS, PERMUTATIONS, SKETCH_BANDS
from fidelbpe.corpus.shards import Cleaned, Deduplicated, Split
from fidelbpe.storage.checkpoints import Checkpoint, Ref, Result
from fidelbpe.tasks.runtime.caching import OPTIONS, Workspace, checkpointed

# In place of a source's number, for a batch of an evaluation file.
EVALUATION_FILE = -1
# A shorter evaluation line, such as a greeting, turns up in other documents by chance.
_SHORTEST_QUOTED_LINE = 40


@dataclass(frozen=True)
class Signed(Result):
    documents: int
    fingerprints: Ref
    # These two have only the first copy of each document in the batch.
    bands: Ref
    minhash: Ref | None


@dataclass(frozen=True)
class Matched(Result):
    pairs: Ref  # As `duplicates.packed_pairs` makes them.


@dataclass(frozen=True)
class Judged(Result):
    verdicts: list[Ref]  # For each batch.
    seen: Ref  # The fingerprints of the documents that training may meet.


@task(name="dedupe-sign", tags=["dedupe"], **OPTIONS)
@checkpointed
def sign(workspace: Workspace, batch: list[Cleaned], *, evaluation: list[Cleaned], with_minhash: bool) -> Signed:
    """Fingerprint and MinHash the documents of one batch of shards, and mark those that quote an evaluation file."""
    checkpoint = workspace.checkpoint
    texts = _documents(batch)["text"]
    documents = pl.DataFrame(
        {"fingerprint": signatures.fingerprints(texts), "quotes_evaluation": _quotes_a_line(texts, evaluation)}
    )
    numbered = documents.select("fingerprint").with_row_index("row")
    first_copies = numbered.filter(pl.col("fingerprint").is_first_distinct())

    # A few bands are needed even if near duplicates stay, as sketches for a later gate.
    band_count = BANDS if with_minhash else SKETCH_BANDS
    minhashes = signatures.minhashes(texts.gather(first_copies["row"]), band_count)
    bands = first_copies.with_columns(keys=pl.Series(signatures.band_keys(minhashes)))
    minhash_file = None
    if with_minhash:
        minhash_file = checkpoint.put("minhash.bin", minhashes.astype("<u2").tobytes())

    return Signed(
        documents=len(documents),
        fingerprints=checkpoint.put_table("fingerprints", documents),
        bands=checkpoint.put_table("bands", bands),
        minhash=minhash_file,
    )


def _quotes_a_line(texts: pl.Series, evaluation: list[Cleaned]) -> np.ndarray:
    quotes = np.zeros(len(texts), bool)
    if evaluation:
        evaluation_lines = signatures.line_fingerprints(_documents(evaluation)["text"], _SHORTEST_QUOTED_LINE)
        lines = signatures.line_fingerprints(texts, _SHORTEST_QUOTED_LINE)
        quoted = lines.filter(pl.col("fingerprint").is_in(evaluation_lines["fingerprint"].implode()))
        quotes[quoted["row"].to_numpy()] = True
    return quotes


@task(name="dedupe-match", tags=["dedupe"], **OPTIONS)
@checkpointed
def match(
    workspace: Workspace, signed: list[Signed], *, bands: list[int], evaluation_batches: int, threshold: float
) -> Matched:
    """Find and verify the near duplicates that some of the bands reveal."""
    numbers = []
    fingerprints = []
    band_keys = []
    first_number = 0
    for batch in signed:
        table = batch.bands.table()
        numbers.append(table["row"].to_numpy().astype(np.int64) + first_number)
        # A view would keep the whole table in memory, with the other tasks' bands.
        fingerprints.append(table["fingerprint"].to_numpy().copy())
        band_keys.append(table["keys"].to_numpy()[:, bands])
        first_number += batch.documents

    first_copies = duplicates.first_copies(np.concatenate(fingerprints))
    is_first_copy = first_copies == np.arange(len(first_copies))
    buckets = matching.buckets_of(np.concatenate(band_keys), is_first_copy)
    from_evaluation = sum(len(batch_numbers) for batch_numbers in numbers[:evaluation_batches])
    positions = matching.near_copies(buckets, _minhashes(signed), threshold, protected=from_evaluation)

    later, earlier = np.concatenate(numbers)[positions].T
    pairs = pl.DataFrame({"pair": duplicates.packed_pairs(later=later, earlier=earlier)})
    return Matched(workspace.checkpoint.put_table("pairs", pairs))


def _minhashes(signed: list[Signed]) -> Iterator[np.ndarray]:
    """One batch's at a time, since all of them might not fit in memory."""
    for batch in signed:
        if batch.minhash:
            yield np.frombuffer(batch.minhash.read(), "<u2").reshape(-1, PERMUTATIONS)


@task(name="dedupe-judge", tags=["dedupe"], **OPTIONS)
@checkpointed
def judge(
    workspace: Workspace,
    signed: list[Signed],
    matched: list[Matched],
    *,
    sources: list[int],
    settings: Dedupe,
    seed: int,
) -> Judged:
    """Give each document its verdict. `sources` has the number of each batch's source, or EVALUATION_FILE."""
    checkpoint = workspace.checkpoint
    documents = shards.read(batch.fingerprints for batch in signed)
    fingerprints = documents["fingerprint"].to_numpy()
    batch_sizes = [batch.documents for batch in signed]
    source_of_document = np.repeat(sources, batch_sizes)
    evaluation_documents = int(np.count_nonzero(source_of_document == EVALUATION_FILE))

    verdicts = duplicates.verdicts(
        fingerprints,
        _sorted_pairs(matched),
        evaluation_documents=evaluation_documents,
        drop_copies=settings.remove != "none",
    )
    verdicts[documents["quotes_evaluation"].to_numpy()] = Verdict.EVALUATION
    duplicates.hold_out(verdicts, fingerprints, source_of_document, share=settings.heldout, seed=seed)

    verdict_files = []
    batch_starts = np.cumsum(batch_sizes)[:-1]
    for number, batch_verdicts in enumerate(np.split(verdicts, batch_starts)):
        verdict_files.append(checkpoint.put(f"verdicts-{number:05}.bin", batch_verdicts.tobytes()))

    # A near copy that was dropped counts as seen, since the document that it copies may have been trained on.
    is_seen = np.isin(verdicts, (Verdict.TRAIN, Verdict.NEAR))
    seen = pl.DataFrame({"fingerprint": np.unique(fingerprints[is_seen])})
    return Judged(verdicts=verdict_files, seen=checkpoint.put_table("seen", seen))


def _sorted_pairs(matched: list[Matched]) -> np.ndarray:
    if not matched:
        return np.empty(0, np.int64)
    pairs = shards.read(result.pairs for result in matched)
    return np.unique(pairs["pair"].to_numpy())


@task(name="dedupe-split", tags=["dedupe"], **OPTIONS)
@checkpointed
def split(workspace: Workspace, batch: list[Cleaned], signed: Signed, verdict_file: Ref) -> Deduplicated:
    """Sort the documents of one batch into training text, held-out text and rejects."""
    checkpoint = workspace.checkpoint
    documents = _documents(batch).with_row_index("row")
    verdicts = np.frombuffer(verdict_file.read(), np.int8)
    training = documents.filter(verdicts == Verdict.TRAIN)
    held_out = documents.filter(verdicts == Verdict.HELD_OUT)

    splits = []
    for number, lang in enumerate(documents["lang"].unique().sort()):
        in_language = pl.col("lang").eq_missing(lang)
        training_shard = shards.store(checkpoint, f"train-{number}", training.filter(in_language))
        held_out_shard = shards.store(checkpoint, f"heldout-{number}", held_out.filter(in_language))
        splits.append(Split(lang, training=training_shard, held_out=held_out_shard))

    reason_of_verdict = {int(verdict): reason for verdict, reason in duplicates.REASONS.items()}
    reasons = pl.Series(verdicts).replace_strict(reason_of_verdict, default=None, return_dtype=pl.String)
    judged = documents.with_columns(reason=reasons)
    rejects = judged.select("id", "reason").drop_nulls()
    return Deduplicated(
        splits=splits,
        rejects=checkpoint.put_table("rejects", rejects),
        dropped=shards.count_reasons(rejects),
        drop_examples=shards.examples_of_drops(judged),
        seen_lines=_store_seen_lines(checkpoint, training["text"]),
        sketches=_store_sketches(checkpoint, signed, verdicts),
    )


def _store_seen_lines(checkpoint: Checkpoint, texts: pl.Series) -> Ref:
    """Another run may cut the same text into other documents. One of a single line has its fingerprint already."""
    several_lines = texts.filter(texts.str.contains("\n", literal=True))
    lines = signatures.line_fingerprints(several_lines, 1)
    return checkpoint.put_table("seen-lines", lines.select("fingerprint"))


def _store_sketches(checkpoint: Checkpoint, signed: Signed, verdicts: np.ndarray) -> Ref:
    bands = signed.bands.table()
    is_trained_on = verdicts[bands["row"].to_numpy()] == Verdict.TRAIN
    sketches = bands["keys"].to_numpy()[is_trained_on, :SKETCH_BANDS]
    return checkpoint.put_table("sketches", pl.DataFrame({"sketch": sketches.ravel()}))


def _documents(batch: list[Cleaned]) -> pl.DataFrame:
    return shards.read(cleaned.shard.file for cleaned in batch)
