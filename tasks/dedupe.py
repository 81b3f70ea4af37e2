"""Four steps, of which only `judge` sees the whole corpus, at a few bytes a document."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fidelbpe.config.cleaning import Dedupe
from fidelbpe.corpus import shards
from fidelbpe.corpus.dedupe import duplicates, matching, signatures
from fidelbpe.corpus.dedupe.duplicates import Verdict
from fidelbpe.corpus.dedupe.signatures import PERMUTATIONS, SKETCH_BANDS
from fidelbpe.corpus.shards import Cleaned, Part, Split
from fidelbpe.storage.checkpoints import Checkpoint, Ref, Result
from fidelbpe.tasks.stage_task import checkpointed

# A shorter evaluation line, such as a greeting, turns up in other documents by chance.
_MIN_QUOTED_LINE = 40


@dataclass(frozen=True)
class Signed(Result):
    documents: int
    fingerprints: Ref  # Of every document.
    bands: Ref  # This and the next have only the first copy of each.
    minhash: Ref | None


@dataclass(frozen=True)
class Matched(Result):
    pairs: Ref


@dataclass(frozen=True)
class Judged(Result):
    verdicts: list[Ref]  # For each pack.
    seen: Ref  # The fingerprints of the documents that training may meet.


@checkpointed("dedupe")
def sign(checkpoint: Checkpoint, pack: list[Cleaned], evaluation: list[Cleaned], with_minhash: bool) -> Signed:
    """Fingerprint and MinHash the documents of one pack of shards, and mark those that quote an evaluation file."""
    texts = _documents(pack)["text"]
    quotes = np.zeros(len(texts), bool)
    if evaluation:
        wanted = signatures.line_fingerprints(_documents(evaluation)["text"], _MIN_QUOTED_LINE)["fingerprint"]
        found = signatures.line_fingerprints(texts, _MIN_QUOTED_LINE)
        quotes[found.filter(pl.col("fingerprint").is_in(wanted.implode()))["row"].to_numpy()] = True
    table = pl.DataFrame({"fingerprint": signatures.fingerprints(texts), "quotes_evaluation": quotes})
    distinct = table.select("fingerprint").with_row_index("row").filter(pl.col("fingerprint").is_first_distinct())
    minhash = signatures.minhashes(texts.gather(distinct["row"]), signatures.BANDS if with_minhash else SKETCH_BANDS)
    return Signed(
        documents=len(table),
        fingerprints=checkpoint.put_table("fingerprints", table),
        bands=checkpoint.put_table("bands", distinct.with_columns(keys=pl.Series(signatures.band_keys(minhash)))),
        minhash=checkpoint.put("minhash.bin", minhash.astype("<u2").tobytes()) if with_minhash else None,
    )


@checkpointed("dedupe")
def match(
    checkpoint: Checkpoint, signed: list[Signed], evaluation_packs: int, bands: list[int], threshold: float
) -> Matched:
    """Find and verify the near duplicates that some of the bands reveal."""
    numbers, fingerprints, keys, start = [], [], [], 0
    for pack in signed:
        table = pack.bands.table()
        numbers.append(table["row"].to_numpy().astype(np.int64) + start)
        fingerprints.append(table["fingerprint"].to_numpy().copy())
        keys.append(table["keys"].to_numpy()[:, bands])
        start += pack.documents
    first_copies = duplicates.first_copies(np.concatenate(fingerprints))
    buckets = matching.buckets_of(np.concatenate(keys), first_copies == np.arange(len(first_copies)))
    minhashes = (np.frombuffer(pack.minhash.read(), "<u2").reshape(-1, PERMUTATIONS) for pack in signed if pack.minhash)
    rows = matching.near_copies(buckets, minhashes, threshold, protected=sum(map(len, numbers[:evaluation_packs])))
    later, earlier = np.concatenate(numbers)[rows].T
    return Matched(checkpoint.put_table("pairs", pl.DataFrame({"pair": later << 32 | earlier})))


@checkpointed("dedupe")
def judge(
    checkpoint: Checkpoint,
    signed: list[Signed],
    matched: list[Matched],
    sources: list[int],
    settings: Dedupe,
    seed: int,
) -> Judged:
    """Give each document its verdict. `sources` numbers each pack's source; evaluation packs come first, with -1."""
    packs = [pack.fingerprints.table() for pack in signed]
    table, sizes = pl.concat(packs), list(map(len, packs))
    fingerprints, source_of = table["fingerprint"].to_numpy(), np.repeat(sources, sizes)
    pairs = np.unique(np.concatenate([np.empty(0, np.int64), *(some.pairs.table()["pair"] for some in matched)]))
    verdicts = duplicates.verdicts(fingerprints, pairs, int((source_of < 0).sum()), settings.remove != "none")
    verdicts[table["quotes_evaluation"].to_numpy()] = Verdict.EVALUATION
    duplicates.hold_out(verdicts, fingerprints, source_of, settings.heldout, seed)
    by_pack = np.split(verdicts, np.cumsum(sizes)[:-1])
    # A near copy that was dropped counts as seen, since the document that it copies may have been trained on.
    seen = np.unique(fingerprints[np.isin(verdicts, (Verdict.TRAIN, Verdict.NEAR))])
    return Judged(
        verdicts=[checkpoint.put(f"verdicts-{number:05}.bin", part.tobytes()) for number, part in enumerate(by_pack)],
        seen=checkpoint.put_table("seen", pl.DataFrame({"fingerprint": seen})),
    )


@checkpointed("dedupe")
def split(checkpoint: Checkpoint, pack: list[Cleaned], signed: Signed, verdicts: Ref) -> Split:
    """Sort the documents of one pack into training text, held-out text and rejects."""
    documents, verdict = _documents(pack).with_row_index("row"), np.frombuffer(verdicts.read(), np.int8)
    reasons = {int(kind): reason for kind, reason in duplicates.REASONS.items()}
    judged = documents.with_columns(
        reason=pl.Series(verdict).replace_strict(reasons, default=None, return_dtype=pl.String)
    )
    rejects = judged.select("id", "reason").drop_nulls()
    training, held_out = (documents.filter(verdict == side) for side in (Verdict.TRAIN, Verdict.HELD_OUT))
    parts = []
    for number, lang in enumerate(documents["lang"].unique().sort()):
        own_training, own_held_out = (side.filter(pl.col("lang").eq_missing(lang)) for side in (training, held_out))
        stored = shards.stored(checkpoint, f"train-{number}", own_training)
        parts.append(Part(lang, stored, shards.stored(checkpoint, f"heldout-{number}", own_held_out)))
    # Another run may cut the same text into other documents. One of a single line has its fingerprint already.
    long_documents = training["text"].filter(training["text"].str.contains("\n", literal=True))
    bands = signed.bands.table()
    sketches = bands["keys"].to_numpy()[verdict[bands["row"].to_numpy()] == Verdict.TRAIN, :SKETCH_BANDS]
    return Split(
        parts=parts,
        rejects=checkpoint.put_table("rejects", rejects),
        dropped=shards.count_reasons(rejects),
        drop_examples=shards.examples_of_drops(judged),
        seen_lines=checkpoint.put_table(
            "seen-lines", signatures.line_fingerprints(long_documents, 1).select("fingerprint")
        ),
        sketches=checkpoint.put_table("sketches", pl.DataFrame({"sketch": sketches.ravel()})),
    )


def _documents(pack: list[Cleaned]) -> pl.DataFrame:
    return shards.read(cleaned.shard.file for cleaned in pack)
