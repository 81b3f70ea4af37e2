"""Comparing a candidate with an earlier release, on the fairest text that can be had.

A tokenizer does better on text that it was trained on, by about its vocabulary size over the number of tokens in
that text. So text that neither has seen comes first. Where only text that the earlier one has seen is left, the
candidate gets an *allowance* of that much on top of the margin.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fidelbpe.corpus.dedupe import signatures
from fidelbpe.evaluation import statistics
from fidelbpe.evaluation.metrics import TextComparison
from fidelbpe.text import unicode_scripts
from fidelbpe.tokenizer import Tokenizer

# docs/evaluation.md gives the measurements behind these four.
_MEMORY_FACTOR = 1.25
_MOST_FOR_MEMORY = 0.5
_FOR_LOSSY = 0.5
_FOR_OWN_TOKENS = 0.25

_ENOUGH_DOCUMENTS = 10
_LEAST_SCRIPT_SHARE = 0.02
_FEWEST_TOKENS = 50
_MOST_TOKENS = 1000


@dataclass(frozen=True)
class TokenizerPair:
    candidate: Tokenizer
    earlier: Tokenizer
    # The bytes of text that each was trained on, or 0 if that is not known.
    candidate_bytes: int
    earlier_bytes: int


def was_seen(sample: pl.DataFrame, fingerprints: pl.Series, sketches: pl.Series | None) -> pl.Series:
    """Which lines were trained on: as such, with their document, or in a near copy of it."""
    known = fingerprints.implode()
    line_fingerprints = pl.Series(signatures.fingerprints(sample["text"]))
    is_seen = sample["document"].is_in(known) | line_fingerprints.is_in(known)
    if sketches is None:
        return is_seen

    documents = sample.group_by("document", maintain_order=True).agg(pl.col("text").str.join("\n"))
    is_known_sketch = np.isin(signatures.sketches(documents["text"]), sketches.to_numpy())
    known_sketches = pl.Series(is_known_sketch.sum(axis=1))
    near_copies = documents["document"].filter(known_sketches > 0)
    return is_seen | sample["document"].is_in(near_copies.implode())


def on_text(pair: TokenizerPair, lines: pl.DataFrame) -> TextComparison:
    """`lines` are of a sample, with the further columns `candidate_saw` and `earlier_saw`."""
    lines = _fairest(lines)
    compared = _compare(pair, lines)

    text_bytes = int(lines["text"].str.len_bytes().sum())
    bytes_per_token = text_bytes / max(compared.previous_tokens, 1)
    earlier_memory = _memory(pair.earlier.vocab_size, pair.earlier_bytes, bytes_per_token)
    candidate_memory = _memory(pair.earlier.vocab_size, pair.candidate_bytes, bytes_per_token)
    advantage_on_line = lines["earlier_saw"] * earlier_memory - lines["candidate_saw"] * candidate_memory
    advantage = float(advantage_on_line.clip(0).to_numpy().mean())
    return replace(compared, allowance=compared.allowance + advantage)


def on_own_tokens(pair: TokenizerPair, letters: Mapping[str, int]) -> dict[str, TextComparison]:
    """With no text of the earlier release left, its first tokens in each of its scripts show what it was for.

    `letters` counts the scripts of the earlier release's corpus, if that is known.
    """
    comparisons = {}
    for script, tokens in _first_tokens(pair.earlier, letters).items():
        lines = pl.DataFrame({"text": tokens}).with_row_index("document")
        compared = _compare(pair, lines)
        bytes_per_token = int(tokens.str.len_bytes().sum()) / len(tokens)
        advantage = _FOR_OWN_TOKENS + _memory(pair.earlier.vocab_size, pair.earlier_bytes, bytes_per_token)
        comparisons[f"the first {script} tokens"] = replace(compared, allowance=compared.allowance + advantage)
    return comparisons


def _fairest(lines: pl.DataFrame) -> pl.DataFrame:
    """The lines that are new to both, or else those that are new to the earlier one, if there are enough."""
    half_the_documents = (lines["document"].n_unique() + 1) // 2
    enough = min(_ENOUGH_DOCUMENTS, half_the_documents)
    new_to_earlier = lines.filter(~pl.col("earlier_saw"))
    new_to_both = new_to_earlier.filter(~pl.col("candidate_saw"))
    for choice in (new_to_both, new_to_earlier):
        if choice["document"].n_unique() >= enough:
            return choice
    return lines


def _memory(vocab_size: int, trained_bytes: int, bytes_per_token: float) -> float:
    """The share of tokens that a vocabulary of this size saves on its own training text."""
    if not trained_bytes:
        return 0
    return min(_MEMORY_FACTOR * vocab_size * bytes_per_token / trained_bytes, _MOST_FOR_MEMORY)


@dataclass(frozen=True)
class _Cost:
    tokens: np.ndarray  # In each line.
    lost_characters: float  # The share of visible characters that are unknown.
    changed_lines: float  # The share of lines that don't decode to themselves.


def _compare(pair: TokenizerPair, lines: pl.DataFrame) -> TextComparison:
    ours = _cost(pair.candidate, lines["text"])
    theirs = _cost(pair.earlier, lines["text"])
    # Dropping spaces, case or rare letters saves tokens, and so does having no ids for bytes.
    if pair.candidate.backend.has_all_bytes and not pair.earlier.backend.has_all_bytes:
        lossier_by = 1.0
    else:
        lossier_by = max(theirs.changed_lines - ours.changed_lines, 0)
    return TextComparison(
        lines=len(lines),
        tokens=int(ours.tokens.sum()),
        previous_tokens=int(theirs.tokens.sum()),
        lost_characters=ours.lost_characters,
        previous_lost_characters=theirs.lost_characters,
        difference=statistics.difference(ours.tokens, theirs.tokens, lines["document"].to_numpy()),
        allowance=_FOR_LOSSY * lossier_by,
    )


def _cost(tokenizer: Tokenizer, texts: pl.Series) -> _Cost:
    unknown_id = tokenizer.unk_id
    lengths = []
    decoded_lines = []
    for ids in tokenizer.encode_batch(texts):
        known_ids = [token_id for token_id in ids if token_id != unknown_id]
        lengths.append(len(ids))
        decoded_lines.append(tokenizer.backend.decode(known_ids))
    decoded = pl.Series(decoded_lines, dtype=pl.String)

    visible = int(texts.str.count_matches(r"\S").sum())
    still_visible = int(decoded.str.count_matches(r"\S").sum())
    return _Cost(
        tokens=np.array(lengths, np.int64),
        lost_characters=max(visible - still_visible, 0) / max(visible, 1),
        changed_lines=int((decoded != texts).sum()) / len(texts),
    )


def _first_tokens(tokenizer: Tokenizer, letters: Mapping[str, int]) -> dict[str, pl.Series]:
    """The first quarter of the tokens in each main script. Tokens are numbered as learned, the most frequent first."""
    tokens = _learned_tokens(tokenizer)
    if not letters:
        letters = unicode_scripts.letters_by_script(tokens.filter(tokens.str.len_bytes() > 1))
    least_letters = _LEAST_SCRIPT_SHARE * sum(letters.values())

    first_tokens = {}
    for script, count in letters.items():
        if script == "Other" or count < least_letters:
            continue
        letters_in_token = tokens.str.count_matches(rf"[\p{{L}}&&{unicode_scripts.pattern(script)}]")
        in_script = tokens.filter(letters_in_token > 1)
        if len(in_script) < _FEWEST_TOKENS:
            in_script = tokens.filter(letters_in_token > 0)
        if len(in_script):
            quarter = max(len(in_script) // 4, _FEWEST_TOKENS)
            first_tokens[script] = in_script.head(min(quarter, _MOST_TOKENS))
    return first_tokens


def _learned_tokens(tokenizer: Tokenizer) -> pl.Series:
    special_ids = set(tokenizer.backend.specials.values())
    tokens = []
    for token_id, token in enumerate(tokenizer.backend.vocabulary):
        if token_id not in special_ids:
            tokens.append(token.decode(errors="ignore"))
    return pl.Series(tokens, dtype=pl.String)
