"""Four steps, of which only `judge` sees the whole corpus, at a few bytes a document."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fidelbpe.config.cleaning import Dedupe
from fidelbpe.corpus import duplicates, shards, signatures
from fidelbpe.corpus.duplicates import Verdict
from fidelbpe.corpus.shards import Cleaned, Split
from fidelbpe.storage.checkpoints import Checkpoint, Ref, Result
from fidelbpe.tasks.stage_task import checkpointed

# A shorter evaluation line, such as a greeting, turns up in other documents by chance.
_MIN_QUOTED_LINE = 40


@dataclass(frozen=True)
class Signed(Result):
    signatures: Ref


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
    table = signatures.sign(texts, with_minhash).with_columns(quotes_evaluation=quotes)
    return Signed(checkpoint.put_table("signatures", table))


@checkpointed("dedupe")
def match(checkpoint: Checkpoint, signed: list[Signed], bands: list[int], threshold: float) -> Matched:
    """Find and verify the near duplicates that some of the bands reveal."""
    table = shards.read((pack.signatures for pack in signed), "fingerprint", "minhash").rechunk()
    pairs = duplicates.similar_pairs(table["fingerprint"].to_numpy(), table["minhash"].to_numpy(), bands, threshold)
    return Matched(checkpoint.put_table("pairs", pl.DataFrame({"pair": pairs})))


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
    packs = [pack.signatures.table("fingerprint", "quotes_evaluation") for pack in signed]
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
    training = documents.filter(verdict == Verdict.TRAIN)
    reasons = {int(kind): reason for kind, reason in duplicates.REASONS.items()}
    reason = pl.Series(verdict).replace_strict(reasons, default=None, return_dtype=pl.String)
    rejects = documents.select("id", reason=reason).drop_nulls()
    # Another run may cut the same text into other documents. One of a single line has its fingerprint already.
    long_documents = training["text"].filter(training["text"].str.contains("\n", literal=True))
    seen_lines = signatures.line_fingerprints(long_documents, 1).select("fingerprint")
    return Split(
        training=shards.stored(checkpoint, "train", training),
        held_out=shards.stored(checkpoint, "heldout", documents.filter(verdict == Verdict.HELD_OUT)),
        rejects=checkpoint.put_table("rejects", rejects),
        dropped=shards.count_reasons(rejects),
        seen_lines=checkpoint.put_table("seen-lines", seen_lines),
        sketches=checkpoint.put_table("sketches", signed.signatures.table("sketch").filter(verdict == Verdict.TRAIN)),
    )


def _documents(pack: list[Cleaned]) -> pl.DataFrame:
    return shards.read(cleaned.shard.file for cleaned in pack)
