"""The stage dedupe, in four steps: sign, match, judge and split.

Only `judge` sees the whole corpus, at a few bytes a document. A document's *number* is its place in the corpus, where
evaluation files come first, and its *row* is its place in its batch.

Exact copies have the same *key*. Near copies have much the same *MinHash*, which is cut into *bands*.
Documents that agree in some band share a *bucket*, and only those have their MinHashes compared.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from prefect import task

from fidelbpe.config.cleaning import Dedupe
from fidelbpe.corpus import quotes, shards
from fidelbpe.corpus.dedupe import duplicates, held_out, matching, signatures
from fidelbpe.corpus.dedupe.duplicates import Verdict
from fidelbpe.corpus.dedupe.signatures import BANDS, PERMUTATIONS, SKETCH_BANDS
from fidelbpe.corpus.shards import Cleaned, Deduplicated, Split
from fidelbpe.storage import digests
from fidelbpe.storage.checkpoints import Checkpoint, Ref, Result
from fidelbpe.tasks.runtime.caching import OPTIONS, Workspace, checkpointed

# In place of a source's number, for a batch of an evaluation file.
EVALUATION_FILE = -1
_FILE_DIGITS = 8
_MINHASH_DTYPE = "<u2"  # 16 bits, in the same byte order on every machine.


@dataclass(frozen=True)
class Signed(Result):
    documents: int
    signatures: Ref  # Each document's key and fingerprint, and which file it is from.
    # These two have only the first copy of each document in the batch.
    bands: Ref
    minhash: Ref | None


@dataclass(frozen=True)
class Matched(Result):
    pairs: Ref  # An integer for each near copy, which packs its number and that of the document that it copies.


@dataclass(frozen=True)
class Position:
    batch: int
    row: int


@dataclass(frozen=True)
class Example:
    """A duplicate for the audit to show, and the copy that stays."""

    reason: str
    dropped: Position
    kept: Position


@dataclass(frozen=True)
class Judged(Result):
    verdicts: list[Ref]  # For each batch.
    seen: Ref  # The fingerprints of the documents that training may meet.
    text_digest: str  # The same for the same documents, in whatever files and however often.
    examples: list[Example]  # One for each source and reason.

    def quoted_rows(self, batch: int) -> list[int]:
        positions = [position for example in self.examples for position in (example.dropped, example.kept)]
        return sorted({position.row for position in positions if position.batch == batch})


@task(name="dedupe-sign", **OPTIONS)
@checkpointed
def sign(workspace: Workspace, batch: list[Cleaned], *, evaluation: list[Cleaned], with_minhash: bool) -> Signed:
    """Fingerprint and MinHash the documents of one batch of shards, and mark those that quote an evaluation file."""
    checkpoint = workspace.checkpoint
    table = _documents(batch)
    texts = table["text"]
    # An id starts with its file's digest, in hexadecimal.
    file_numbers = table["id"].str.head(_FILE_DIGITS).str.to_integer(base=16).cast(pl.UInt32)
    documents = pl.DataFrame(
        {
            "key": signatures.keys(texts),
            "fingerprint": signatures.fingerprints(texts),
            "file": file_numbers,
            "readability": quotes.readability(texts),
            "quotes_evaluation": _quotes_a_line(texts, evaluation),
        }
    )
    numbered = documents.select("key").with_row_index("row")
    first_copies = numbered.filter(pl.col("key").is_first_distinct())

    # Even if near copies stay, a few bands are kept, by which a later run's gate knows what this one trained on.
    band_count = BANDS if with_minhash else SKETCH_BANDS
    distinct_texts = texts.gather(first_copies["row"])
    minhashes = signatures.minhashes(distinct_texts, band_count)
    band_keys = pl.Series(signatures.band_keys(minhashes))
    bands = first_copies.with_columns(band_keys=band_keys)
    minhash_file = None
    if with_minhash:
        minhash_file = checkpoint.put("minhash.bin", minhashes.astype(_MINHASH_DTYPE).tobytes())

    return Signed(
        documents=len(documents),
        signatures=checkpoint.put_table("signatures", documents),
        bands=checkpoint.put_table("bands", bands),
        minhash=minhash_file,
    )


def _quotes_a_line(texts: pl.Series, evaluation: list[Cleaned]) -> np.ndarray:
    """For each text, whether one of its lines is also a line of an evaluation file."""
    has_quote = np.zeros(len(texts), bool)
    if not evaluation:
        return has_quote
    evaluation_lines = signatures.line_fingerprints(_documents(evaluation)["text"], duplicates.SHORTEST_QUOTED_LINE)
    evaluation_fingerprints = evaluation_lines["fingerprint"].implode()  # As one list, which `is_in` wants.
    lines = signatures.line_fingerprints(texts, duplicates.SHORTEST_QUOTED_LINE)
    quoted_lines = lines.filter(pl.col("fingerprint").is_in(evaluation_fingerprints))
    quoting_rows = quoted_lines["row"].to_numpy()
    has_quote[quoting_rows] = True
    return has_quote


@task(name="dedupe-match", **OPTIONS)
@checkpointed
def match(
    workspace: Workspace, signed: list[Signed], *, bands: list[int], evaluation_batches: int, threshold: float
) -> Matched:
    """Find the pairs of near copies that agree in one of `bands`. Other tasks take the other bands.

    The first `evaluation_batches` of `signed` are from evaluation files, whose documents never count as copies.
    """
    # Each list gets an array for each batch.
    numbers = []
    keys = []
    band_keys = []
    first_number = 0
    for batch in signed:
        table = batch.bands.table()
        rows = table["row"].to_numpy().astype(np.int64)
        numbers.append(first_number + rows)
        # A view would keep the whole table in memory, with the other tasks' bands.
        keys.append(table["key"].to_numpy().copy())
        keys_in_every_band = table["band_keys"].to_numpy()  # A row for each document, and a column for each band.
        band_keys.append(keys_in_every_band[:, bands])
        first_number += batch.documents

    # `sign` left out the exact copies within a batch, but not those of a document in an earlier batch.
    # Keys of 7, 9, 7 have their first copies at 0, 1, 0, so only the first two point at themselves.
    first_copies = duplicates.first_copies(np.concatenate(keys))
    is_first_copy = first_copies == np.arange(len(first_copies))
    buckets = matching.buckets_of(np.concatenate(band_keys), is_first_copy)
    evaluation_count = sum(len(batch_numbers) for batch_numbers in numbers[:evaluation_batches])
    position_pairs = matching.near_copies(buckets, _minhashes(signed), threshold, protected=evaluation_count)

    # From positions in the joined arrays to the documents' numbers in the corpus.
    number_pairs = np.concatenate(numbers)[position_pairs]
    later = number_pairs[:, 0]
    earlier = number_pairs[:, 1]
    pairs = pl.DataFrame({"pair": duplicates.packed_pairs(later=later, earlier=earlier)})
    return Matched(workspace.checkpoint.put_table("pairs", pairs))


def _minhashes(signed: list[Signed]) -> Iterator[np.ndarray]:
    """The MinHashes, a batch at a time, since all of them might not fit in memory."""
    for batch in signed:
        if batch.minhash:
            values = np.frombuffer(batch.minhash.read(), _MINHASH_DTYPE)
            yield values.reshape(-1, PERMUTATIONS)  # A row for each document.


@task(name="dedupe-judge", **OPTIONS)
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
    """Give each document its verdict: to be trained on, held out, or dropped for some reason.

    `sources` has the number of each batch's source, or EVALUATION_FILE.
    """
    checkpoint = workspace.checkpoint
    documents = shards.read(batch.signatures for batch in signed)
    fingerprints = documents["fingerprint"].to_numpy()
    batch_sizes = [batch.documents for batch in signed]
    source_of_document = np.repeat(sources, batch_sizes)
    evaluation_documents = int(np.count_nonzero(source_of_document == EVALUATION_FILE))

    first_copy = duplicates.first_copies(documents["key"].to_numpy())
    pairs = _sorted_pairs(matched)
    verdicts = duplicates.verdicts(
        first_copy,
        pairs,
        evaluation_documents=evaluation_documents,
        drop_copies=settings.remove != "none",
    )
    quotes_evaluation = documents["quotes_evaluation"].to_numpy()
    verdicts[quotes_evaluation] = Verdict.EVALUATION
    is_held_out = held_out.choose(
        fingerprints,
        is_kept=verdicts == Verdict.TRAIN,
        sources=source_of_document,
        files=documents["file"].to_numpy(),
        share=settings.heldout,
        seed=seed,
    )
    verdicts[is_held_out] = Verdict.HELD_OUT

    verdict_files = []
    cuts_between_batches = np.cumsum(batch_sizes)[:-1]  # Sizes of 3, 2, 4 are cut at 3 and 5.
    for number, batch_verdicts in enumerate(np.split(verdicts, cuts_between_batches)):
        verdict_files.append(checkpoint.put(f"verdicts-{number:05}.bin", batch_verdicts.tobytes()))

    # A near copy that was dropped counts as seen, since the document that it copies may have been trained on.
    is_seen = np.isin(verdicts, (Verdict.TRAIN, Verdict.NEAR))
    seen = documents["fingerprint"].filter(is_seen).unique().sort().to_frame()
    distinct_keys = documents["key"].filter(verdicts != Verdict.EVALUATION).unique().sort().to_numpy()
    text_digest = digests.sha256(distinct_keys.astype("<u8").tobytes())
    examples = _examples(
        duplicates.beside_kept_copies(first_copy, pairs, verdicts),
        readability=documents["readability"].to_numpy(),
        source_of_document=source_of_document,
        batch_sizes=batch_sizes,
    )
    return Judged(verdict_files, seen=checkpoint.put_table("seen", seen), text_digest=text_digest, examples=examples)


def _examples(
    cases: dict[Verdict, np.ndarray], *, readability: np.ndarray, source_of_document: np.ndarray, batch_sizes: list[int]
) -> list[Example]:
    """Each source's first case that is long enough to read, or else its longest."""
    batch_starts = np.cumsum([0, *batch_sizes])

    def position_of(document: int) -> Position:
        batch = int(np.searchsorted(batch_starts, document, side="right")) - 1
        return Position(batch, row=int(document - batch_starts[batch]))

    examples = []
    for verdict, pairs in cases.items():
        sources = source_of_document[pairs[:, 0]]
        for source in np.unique(sources):
            own_pairs = pairs[sources == source]
            own_dropped = own_pairs[:, 0]
            most_readable = readability[own_dropped].argmax()
            dropped, kept = own_pairs[most_readable]
            examples.append(Example(duplicates.REASONS[verdict], position_of(dropped), position_of(kept)))
    return examples


def _sorted_pairs(matched: list[Matched]) -> np.ndarray:
    """The pairs of all the match tasks, in order and each once: two tasks can find the same pair in different bands."""
    if not matched:
        return np.empty(0, np.int64)
    pairs = shards.read(result.pairs for result in matched)
    return pairs["pair"].unique().sort().to_numpy(writable=True)


@task(name="dedupe-split", **OPTIONS)
@checkpointed
def split(
    workspace: Workspace, batch: list[Cleaned], signed: Signed, verdict_file: Ref, quoted_rows: list[int]
) -> Deduplicated:
    """Sort the documents of one batch into training text, held-out text and rejects."""
    checkpoint = workspace.checkpoint
    documents = _documents(batch).with_row_index("row")
    verdicts = np.frombuffer(verdict_file.read(), np.int8)
    training = documents.filter(verdicts == Verdict.TRAIN)
    set_aside = documents.filter(verdicts == Verdict.HELD_OUT)

    # Each language gets shards of its own. None is the label of text in no known language.
    splits = []
    labels = documents["lang"].unique().sort()
    for number, lang in enumerate(labels):
        in_language = pl.col("lang").eq_missing(lang)  # Unlike `==`, this also matches null with None.
        training_shard = shards.store(checkpoint, f"train-{number}", training.filter(in_language))
        held_out_shard = shards.store(checkpoint, f"heldout-{number}", set_aside.filter(in_language))
        splits.append(Split(lang, training=training_shard, held_out=held_out_shard))

    # A document that is kept gets a null for its reason.
    reason_of_verdict = {int(verdict): reason for verdict, reason in duplicates.REASONS.items()}
    reasons = pl.Series(verdicts).replace_strict(reason_of_verdict, default=None, return_dtype=pl.String)
    judged = documents.with_columns(reason=reasons)
    rejects = judged.select("id", "reason").drop_nulls()
    return Deduplicated(
        splits=splits,
        rejects=checkpoint.put_table("rejects", rejects),
        dropped=shards.count_reasons(rejects),
        drop_examples=quotes.for_each_reason(judged),
        quotes=dict(zip(quoted_rows, quotes.of(documents[quoted_rows]), strict=True)),
        seen_lines=_store_seen_lines(checkpoint, training["text"]),
        sketches=_store_sketches(checkpoint, signed, verdicts),
    )


def _store_seen_lines(checkpoint: Checkpoint, texts: pl.Series) -> Ref:
    """Store the fingerprints of the training text's lines, since a later run may take each line for a document."""
    # The fingerprint of a document of one line is in `Judged.seen` already.
    has_several_lines = texts.str.contains("\n", literal=True)
    lines = signatures.line_fingerprints(texts.filter(has_several_lines), min_characters=1)
    return checkpoint.put_table("seen-lines", lines.select("fingerprint"))


def _store_sketches(checkpoint: Checkpoint, signed: Signed, verdicts: np.ndarray) -> Ref:
    """Store the first few band keys of each training document, by which a later run knows its near copies."""
    bands = signed.bands.table()
    rows = bands["row"].to_numpy()
    band_keys = bands["band_keys"].to_numpy()
    is_trained_on = verdicts[rows] == Verdict.TRAIN
    sketches = band_keys[is_trained_on, :SKETCH_BANDS]
    return checkpoint.put_table("sketches", pl.DataFrame({"sketch": sketches.ravel()}))


def _documents(batch: list[Cleaned]) -> pl.DataFrame:
    return shards.read(cleaned.shard.file for cleaned in batch)
