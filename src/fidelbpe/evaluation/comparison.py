"""Comparing a candidate with an earlier release, on the fairest text that can be had.

A tokenizer does better on text that it was trained on, by about its vocabulary size over the number of tokens in
that text. So text that neither has seen comes first. Where only text that the earlier one has seen is left, the
candidate gets an *allowance* of that much on top of the margin.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from fidelbpe.corpus.dedupe import signatures
from fidelbpe.evaluation import statistics
from fidelbpe.storage.versioned import Json
from fidelbpe.text import unicode_scripts
from fidelbpe.tokenizer import Tokenizer

# docs/evaluation.md gives the measurements behind these.
_MEMORY_FACTOR, _MOST_FOR_MEMORY = 1.25, 0.5
_FOR_LOSSY = 0.5
_FOR_OWN_TOKENS = 0.25
_ENOUGH_DOCUMENTS = 10
_LEAST_SCRIPT_SHARE = 0.02
_FEWEST_TOKENS, _MOST_TOKENS = 50, 1000


@dataclass(frozen=True)
class Text:
    """Lines of a sample, with two more columns: whether the candidate, and the earlier release, trained on each."""

    name: str
    lines: pl.DataFrame


@dataclass(frozen=True)
class Sizes:
    """The bytes of text that the two were trained on, where known."""

    candidate: int
    earlier: int | None


def was_seen(sample: pl.DataFrame, fingerprints: pl.Series, sketches: pl.Series | None) -> pl.Series:
    """Which lines were trained on: as such, with their document, or in a near copy of it."""
    known = fingerprints.implode()
    seen = sample["document"].is_in(known) | pl.Series(signatures.fingerprints(sample["text"])).is_in(known)
    if sketches is None:
        return seen
    documents = sample.group_by("document", maintain_order=True).agg(pl.col("text").str.join("\n"))
    own = signatures.sketches(documents["text"])
    is_near = pl.Series(np.isin(own, sketches.to_numpy()).sum(axis=1) > 0)
    return seen | sample["document"].is_in(documents["document"].filter(is_near).implode())


def on_texts(candidate: Tokenizer, earlier: Tokenizer, texts: list[Text], sizes: Sizes) -> dict[str, Json]:
    results = {}
    for text in texts:
        lines = _fairest(text.lines)
        results[text.name] = found = _compared(candidate, earlier, lines)
        bytes_per_token = int(lines["text"].str.len_bytes().sum()) / max(found["previous_tokens"], 1)
        theirs, ours = (_memory(earlier, size, bytes_per_token) for size in (sizes.earlier, sizes.candidate))
        advantages = (lines["earlier_saw"] * theirs - lines["candidate_saw"] * ours).clip(0)
        found["allowance"] += float(advantages.to_numpy().mean())
    return results


def on_own_tokens(
    candidate: Tokenizer, earlier: Tokenizer, letters: Mapping[str, int], sizes: Sizes
) -> dict[str, Json]:
    """With no text of the earlier release left, its first tokens in each of its scripts show what it was for."""
    results = {}
    for script, tokens in _first_tokens(earlier, letters):
        lines = pl.DataFrame({"text": tokens}).with_row_index("document")
        results[f"the first {script} tokens"] = found = _compared(candidate, earlier, lines)
        bytes_per_token = int(tokens.str.len_bytes().sum()) / len(tokens)
        found["allowance"] += _FOR_OWN_TOKENS + _memory(earlier, sizes.earlier, bytes_per_token)
    return results


def _fairest(lines: pl.DataFrame) -> pl.DataFrame:
    enough = min(_ENOUGH_DOCUMENTS, (lines["document"].n_unique() + 1) // 2)
    new_to_earlier = lines.filter(~pl.col("earlier_saw"))
    choices = (new_to_earlier.filter(~pl.col("candidate_saw")), new_to_earlier)
    return next((choice for choice in choices if choice["document"].n_unique() >= enough), lines)


def _memory(tokenizer: Tokenizer, trained_bytes: int | None, bytes_per_token: float) -> float:
    """The share of tokens that a vocabulary of this size saves on its own training text."""
    if not trained_bytes:
        return 0
    return min(_MEMORY_FACTOR * tokenizer.vocab_size * bytes_per_token / trained_bytes, _MOST_FOR_MEMORY)


def _compared(candidate: Tokenizer, earlier: Tokenizer, lines: pl.DataFrame) -> Json:
    ours, theirs = _Cost.of(candidate, lines["text"]), _Cost.of(earlier, lines["text"])
    # Dropping spaces, case or rare letters saves tokens, and so does having no ids for bytes.
    is_rougher = candidate.backend.has_all_bytes and not earlier.backend.has_all_bytes
    return {
        "lines": len(lines),
        "tokens": int(ours.tokens.sum()),
        "previous_tokens": int(theirs.tokens.sum()),
        "lost_characters": ours.lost_characters,
        "previous_lost_characters": theirs.lost_characters,
        "difference": statistics.difference(ours.tokens, theirs.tokens, lines["document"].to_numpy()),
        "allowance": _FOR_LOSSY * (1 if is_rougher else max(theirs.changed_lines - ours.changed_lines, 0)),
    }


@dataclass(frozen=True)
class _Cost:
    tokens: np.ndarray  # In each line.
    lost_characters: float  # The share of visible characters that are unknown.
    changed_lines: float

    @staticmethod
    def of(tokenizer: Tokenizer, texts: pl.Series) -> "_Cost":
        batch, unknown = tokenizer.encode_batch(texts), tokenizer.unk_id
        known = ([number for number in ids if number != unknown] for ids in batch)
        decoded = pl.Series(map(tokenizer.backend.decode, known), dtype=pl.String)
        kept, total = (int(side.str.count_matches(r"\S").sum()) for side in (decoded, texts))
        lost = max(total - kept, 0) / max(total, 1)
        return _Cost(np.array(list(map(len, batch)), np.int64), lost, int((decoded != texts).sum()) / len(texts))


def _first_tokens(tokenizer: Tokenizer, letters: Mapping[str, int]) -> Iterator[tuple[str, pl.Series]]:
    """Tokens are numbered as they were learned, the most frequent first. `letters` counts the corpus's scripts."""
    special = set(tokenizer.backend.specials.values())
    learned = itertools.compress(tokenizer.backend.vocabulary, (n not in special for n in itertools.count()))
    tokens = pl.Series([token.decode(errors="ignore") for token in learned], dtype=pl.String)
    letters = letters or unicode_scripts.mix(tokens.filter(tokens.str.len_bytes() > 1))
    for script, count in letters.items():
        if script == "Other" or count < _LEAST_SCRIPT_SHARE * sum(letters.values()):
            continue
        own_letters = tokens.str.count_matches(rf"[\p{{L}}&&{unicode_scripts.pattern(script)}]")
        several = tokens.filter(own_letters > 1)
        found = several if len(several) >= _FEWEST_TOKENS else tokens.filter(own_letters > 0)
        if len(found):
            yield script, found.head(min(max(len(found) // 4, _FEWEST_TOKENS), _MOST_TOKENS))
