"""Comparing a candidate with an earlier release.

A tokenizer does better on text that it was trained on. So two are compared only on *fair* text: text that neither has
seen or, failing that, text that both have.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from fidelbpe.corpus.dedupe import signatures
from fidelbpe.evaluation import statistics
from fidelbpe.evaluation.metrics import TextComparison
from fidelbpe.tokenizer import Tokenizer

# Fair text stands for a whole sample if it has this many bytes and documents, or this share of the sample's.
_ENOUGH_DOCUMENTS = 20
_ENOUGH_BYTES = 50_000
_ENOUGH_SHARE = 1 / 3


@dataclass(frozen=True)
class FairText:
    lines: pl.DataFrame
    seen_by: Literal["both", "neither"]


def was_seen(sample: pl.DataFrame, fingerprints: pl.Series, sketches: pl.Series | None) -> pl.Series:
    """For each line of the sample, whether the training text had that line, its document, or a near copy of that.

    `fingerprints` and `sketches` are the training text's.
    """
    known = fingerprints.implode()  # `is_in` takes its values as one list.
    line_fingerprints = pl.Series(signatures.fingerprints(sample["text"]))
    is_seen = sample["document"].is_in(known) | line_fingerprints.is_in(known)
    if sketches is None:
        return is_seen

    documents = as_documents(sample)
    # A document's sketch is a row of a few keys. Sharing any key with the training text makes it a near copy.
    keys = signatures.sketches(documents["text"])
    is_known_key = np.isin(keys, sketches.to_numpy())
    known_key_counts = pl.Series(is_known_key.sum(axis=1))
    near_copies = documents["document"].filter(known_key_counts > 0)
    is_in_near_copy = sample["document"].is_in(near_copies.implode())
    return is_seen | is_in_near_copy


def as_documents(sample: pl.DataFrame) -> pl.DataFrame:
    """Each document of a sample, put together again from its lines."""
    whole_text = pl.col("text").str.join("\n")
    return sample.group_by("document", maintain_order=True).agg(whole_text)


def fair_text(lines: pl.DataFrame) -> FairText | None:
    """The fair part of one run's lines, or None if there is too little.

    The column `is_trained_on` says which lines that run trained on. `candidate_saw` and `earlier_saw` say the same of
    the two tokenizers, and are null where that is not known.
    """
    held_out = lines.filter(~pl.col("is_trained_on"))
    seen_by_neither = held_out.filter(~pl.col("candidate_saw") & ~pl.col("earlier_saw"))
    if _is_enough(seen_by_neither, of=held_out):
        return FairText(seen_by_neither, "neither")

    trained_on = lines.filter(pl.col("is_trained_on"))
    seen_by_both = lines.filter(pl.col("candidate_saw") & pl.col("earlier_saw"))
    if _is_enough(seen_by_both, of=trained_on):
        return FairText(seen_by_both, "both")
    return None


def _is_enough(part: pl.DataFrame, *, of: pl.DataFrame) -> bool:
    enough_bytes = min(_ENOUGH_BYTES, _ENOUGH_SHARE * _distinct_bytes(of))
    enough_documents = min(_ENOUGH_DOCUMENTS, _ENOUGH_SHARE * of["document"].n_unique())
    has_enough = _distinct_bytes(part) >= enough_bytes and part["document"].n_unique() >= enough_documents
    return has_enough and not part.is_empty()


def _distinct_bytes(lines: pl.DataFrame) -> int:
    """A line that every page repeats counts once, since two corpora may have nothing else in common."""
    return int(lines["text"].unique().str.len_bytes().sum())


def given_back(text: FairText, tokenizer: Tokenizer) -> FairText | None:
    """The lines that a lossy tokenizer gives back exactly, on which it saves nothing by losing. None if too few."""
    decoded = pl.Series(tokenizer.decode_batch(tokenizer.encode_batch(text.lines["text"])), dtype=pl.String)
    exact_lines = text.lines.filter(text.lines["text"] == decoded)
    return FairText(exact_lines, text.seen_by) if _is_enough(exact_lines, of=text.lines) else None


def compare(text: FairText, *, candidate: Tokenizer, earlier: Tokenizer) -> TextComparison:
    lines = text.lines
    ours = _cost(candidate, lines["text"])
    theirs = _cost(earlier, lines["text"])
    return TextComparison(
        lines=len(lines),
        tokens=int(ours.tokens.sum()),
        previous_tokens=int(theirs.tokens.sum()),
        lost_characters=ours.lost_characters,
        previous_lost_characters=theirs.lost_characters,
        difference=statistics.difference(ours.tokens, theirs.tokens, lines["document"].to_numpy()),
        seen_by=text.seen_by,
    )


@dataclass(frozen=True)
class _Cost:
    tokens: np.ndarray  # How many each line takes.
    lost_characters: float  # The share of visible characters that are unknown.


def _cost(tokenizer: Tokenizer, texts: pl.Series) -> _Cost:
    unknown_id = tokenizer.unk_id
    lengths = []
    decoded_lines = []
    for ids in tokenizer.encode_batch(texts):
        known_ids = [token_id for token_id in ids if token_id != unknown_id]
        lengths.append(len(ids))
        decoded_lines.append(tokenizer.backend.decode(known_ids))
    decoded = pl.Series(decoded_lines, dtype=pl.String)

    # Unknown tokens were left out of the decoding, so the characters that they stood for are missing from it.
    visible = int(texts.str.count_matches(r"\S").sum())
    still_visible = int(decoded.str.count_matches(r"\S").sum())
    lost_share = max(visible - still_visible, 0) / max(visible, 1)
    return _Cost(tokens=np.array(lengths, np.int64), lost_characters=lost_share)
