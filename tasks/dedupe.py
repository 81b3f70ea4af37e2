"""Four steps, of which only `judge` sees the whole corpus, at a few bytes a document."""

import numpy as np
import polars as pl

from fidelbpe.corpus import duplicates, shards, signatures
from fidelbpe.corpus.duplicates import Verdict
from fidelbpe.jsonfile import Json
from fidelbpe.store import Job, Writer
from fidelbpe.tasks.checkpointing import checkpointed

# A shorter evaluation line, such as a greeting, turns up in other documents by chance.
_MIN_QUOTED_LINE = 40


@checkpointed("dedupe", version=1)
def sign(job: Job, out: Writer) -> Json:
    """Fingerprint and MinHash the documents of one pack of shards."""
    texts = shards.read(job.inputs["documents"], "text")["text"]
    table = signatures.sign(texts, job.settings["minhash"])
    lines = [ref.table("text")["text"] for ref in job.inputs["evaluation"]]
    quotes = np.zeros(len(texts), bool)
    if lines:
        wanted = signatures.line_fingerprints(pl.concat(lines), _MIN_QUOTED_LINE)["fingerprint"]
        found = signatures.line_fingerprints(texts, _MIN_QUOTED_LINE)
        quotes[found.filter(pl.col("fingerprint").is_in(wanted.implode()))["row"].to_numpy()] = True
    out.put_table("signatures.parquet", table.with_columns(quotes_evaluation=quotes))
    return {"documents": len(table)}


@checkpointed("dedupe", version=1)
def match(job: Job, out: Writer) -> Json:
    """Find and verify the near duplicates that some of the bands reveal."""
    table = shards.read(job.inputs["signatures"], "fingerprint", "minhash").rechunk()
    fingerprints, minhash = table["fingerprint"].to_numpy(), table["minhash"].to_numpy()
    pairs = duplicates.similar_pairs(fingerprints, minhash, job.settings["bands"], job.settings["threshold"])
    out.put_table("pairs.parquet", pl.DataFrame({"pair": pairs}))
    return {"pairs": len(pairs)}


@checkpointed("dedupe", version=1)
def judge(job: Job, out: Writer) -> Json:
    """Give each document its verdict. Evaluation packs come first, with source -1."""
    settings = job.settings
    packs = [ref.table("fingerprint", "quotes_evaluation") for ref in job.inputs["signatures"]]
    table, sizes = pl.concat(packs), list(map(len, packs))
    fingerprints, sources = table["fingerprint"].to_numpy(), np.repeat(settings["sources"], sizes)
    pairs = np.unique(np.concatenate([np.empty(0, np.int64), *(ref.table()["pair"] for ref in job.inputs["pairs"])]))
    verdicts = duplicates.verdicts(fingerprints, pairs, int((sources < 0).sum()), settings["remove"] != "none")
    verdicts[table["quotes_evaluation"].to_numpy()] = Verdict.EVALUATION
    duplicates.hold_out(verdicts, fingerprints, sources, settings["heldout"], settings["seed"])
    for number, part in enumerate(np.split(verdicts, np.cumsum(sizes)[:-1])):
        out.put(f"verdicts-{number:05}.bin", part.tobytes())
    # A near copy that was dropped counts as seen, since its twin may have been trained on.
    seen = np.unique(fingerprints[np.isin(verdicts, (Verdict.TRAIN, Verdict.NEAR))])
    out.put_table("seen.parquet", pl.DataFrame({"fingerprint": seen}))
    return {}


@checkpointed("dedupe", version=2)
def split(job: Job, out: Writer) -> Json:
    """Sort the documents of one pack into training text, held-out text and rejects."""
    documents = shards.read(job.inputs["documents"]).with_row_index("row")
    verdicts = np.frombuffer(job.inputs["verdicts"][0].read(), np.int8)
    train, held_out = (
        documents.filter(verdicts == Verdict.TRAIN),
        documents.filter(verdicts == Verdict.HELD_OUT),
    )
    reasons = {int(verdict): reason for verdict, reason in duplicates.REASONS.items()}
    reason = pl.Series(verdicts).replace_strict(reasons, default=None, return_dtype=pl.String)
    rejects = documents.select("id", reason=reason).drop_nulls()
    out.put_table(shards.TRAIN, train)
    out.put_table(shards.HELD_OUT, held_out)
    out.put_table(shards.REJECTS, rejects)
    # Another run may cut the same text into other documents. One of a single line has its fingerprint already.
    long_documents = train["text"].filter(train["text"].str.contains("\n", literal=True))
    out.put_table(shards.SEEN_LINES, signatures.line_fingerprints(long_documents, 1).select("fingerprint"))
    return {
        "documents": len(train) + len(held_out),
        "bytes": shards.text_bytes(train) + shards.text_bytes(held_out),
        "held_out": len(held_out),
        "train_bytes": shards.text_bytes(train),
        "dropped": shards.count_reasons(rejects),
    }
