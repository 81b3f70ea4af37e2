"""Comparing a candidate with an earlier release, on the fairest text that can be had.

A tokenizer does better on text that it was trained on, by about its vocabulary size over the number of tokens in
that text. So text that neither has seen comes first. Where only text that the earlier one has seen is left, the
candidate gets an *allowance* of that much on top of the margin.
"""

import math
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
_SEEN_TEXT_FACTOR = 1.25
_MAX_SEEN_TEXT_SAVING = 0.5
_LOSSY_ALLOWANCE = 0.5
_OWN_TOKENS_ALLOWANCE = 0.25

_ENOUGH_DOCUMENTS = 10
# A script is a main one if it has this share of the letters.
_LEAST_SCRIPT_SHARE = 0.02
# The bounds on how many of a release's own tokens, in one script, stand in for its text.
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
    """For each line of the sample, whether the training text had that line, its document, or a near copy of that.

    `fingerprints` and `sketches` are the training text's.
    """
    known = fingerprints.implode()  # `is_in` takes its values as one list.
    line_fingerprints = pl.Series(signatures.fingerprints(sample["text"]))
    is_seen = sample["document"].is_in(known) | line_fingerprints.is_in(known)
    if sketches is None:
        return is_seen

    # Put each document together again from its lines.
    whole_text = pl.col("text").str.join("\n")
    documents = sample.group_by("document", maintain_order=True).agg(whole_text)

    # A document's sketch is a row of a few keys. Sharing any key with the training text makes it a near copy.
    keys = signatures.sketches(documents["text"])
    is_known_key = np.isin(keys, sketches.to_numpy())
    known_key_counts = pl.Series(is_known_key.sum(axis=1))
    near_copies = documents["document"].filter(known_key_counts > 0)
    is_in_near_copy = sample["document"].is_in(near_copies.implode())
    return is_seen | is_in_near_copy


def on_text(pair: TokenizerPair, lines: pl.DataFrame) -> TextComparison:
    """Compare on a sample's lines. Their columns `candidate_saw` and `earlier_saw` say who was trained on each."""
    lines = _fairest(lines)
    compared = _compare(pair, lines)

    text_bytes = int(lines["text"].str.len_bytes().sum())
    bytes_per_token = text_bytes / max(compared.previous_tokens, 1)
    # The two savings are worked out for one vocabulary size, so they differ only by the amount of training text.
    vocab_size = pair.earlier.vocab_size
    earlier_saving = _saving_on_seen_text(vocab_size, pair.earlier_bytes, bytes_per_token)
    candidate_saving = _saving_on_seen_text(vocab_size, pair.candidate_bytes, bytes_per_token)

    # Each tokenizer has its saving on the lines that it saw, and 0 on the others.
    earlier_saving_by_line = lines["earlier_saw"] * earlier_saving
    candidate_saving_by_line = lines["candidate_saw"] * candidate_saving
    advantage_by_line = (earlier_saving_by_line - candidate_saving_by_line).clip(lower_bound=0)
    advantage = float(advantage_by_line.to_numpy().mean())
    return replace(compared, allowance=compared.allowance + advantage)


def on_own_tokens(pair: TokenizerPair, letters: Mapping[str, int]) -> dict[str, TextComparison]:
    """Compare on the earlier release's most frequent tokens, which stand in for its text when none of that is left.

    `letters` says how many letters of each script the earlier release's corpus had. It is empty if that is not known.
    """
    comparisons = {}
    for script, tokens in _first_tokens(pair.earlier, letters).items():
        lines = pl.DataFrame({"text": tokens}).with_row_index("document")  # Each token is a document of one line.
        compared = _compare(pair, lines)
        text_bytes = int(tokens.str.len_bytes().sum())
        bytes_per_token = text_bytes / len(tokens)
        earlier_saving = _saving_on_seen_text(pair.earlier.vocab_size, pair.earlier_bytes, bytes_per_token)
        advantage = _OWN_TOKENS_ALLOWANCE + earlier_saving
        comparisons[f"the first {script} tokens"] = replace(compared, allowance=compared.allowance + advantage)
    return comparisons


def _fairest(lines: pl.DataFrame) -> pl.DataFrame:
    """The lines that are new to both, or else those that are new to the earlier one, if there are enough."""
    half_the_documents = math.ceil(lines["document"].n_unique() / 2)
    enough = min(_ENOUGH_DOCUMENTS, half_the_documents)
    new_to_earlier = lines.filter(~pl.col("earlier_saw"))
    new_to_both = new_to_earlier.filter(~pl.col("candidate_saw"))
    for choice in (new_to_both, new_to_earlier):
        if choice["document"].n_unique() >= enough:
            return choice
    return lines


def _saving_on_seen_text(vocab_size: int, trained_bytes: int, bytes_per_token: float) -> float:
    """The share of tokens that a vocabulary of this size saves on its own training text."""
    if not trained_bytes:
        return 0
    # The vocabulary's size over the training text's tokens, which number `trained_bytes / bytes_per_token`.
    saving = _SEEN_TEXT_FACTOR * vocab_size * bytes_per_token / trained_bytes
    return min(saving, _MAX_SEEN_TEXT_SAVING)


@dataclass(frozen=True)
class _Cost:
    tokens: np.ndarray  # How many each line takes.
    lost_characters: float  # The share of visible characters that are unknown.
    changed_lines: float  # The share of lines that don't decode to themselves.


def _compare(pair: TokenizerPair, lines: pl.DataFrame) -> TextComparison:
    ours = _cost(pair.candidate, lines["text"])
    theirs = _cost(pair.earlier, lines["text"])
    # Dropping spaces, case or rare letters saves tokens, and so does having no ids for bytes.
    # `lossier_by` is how much more the earlier release does that, from 0 (no more) to 1 (on every line).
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
        allowance=_LOSSY_ALLOWANCE * lossier_by,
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

    # Unknown tokens were left out of the decoding, so the characters that they stood for are missing from it.
    visible = int(texts.str.count_matches(r"\S").sum())
    still_visible = int(decoded.str.count_matches(r"\S").sum())
    changed_count = int((decoded != texts).sum())
    return _Cost(
        tokens=np.array(lengths, np.int64),
        lost_characters=max(visible - still_visible, 0) / max(visible, 1),
        changed_lines=changed_count / len(texts),
    )


def _first_tokens(tokenizer: Tokenizer, letters: Mapping[str, int]) -> dict[str, pl.Series]:
    """The first quarter of the tokens in each main script. Tokens are numbered as learned, the most frequent first."""
    tokens = _learned_tokens(tokenizer)
    if not letters:
        # Count the tokens' letters instead. Single bytes say nothing, since a vocabulary has them whatever its corpus.
        longer_tokens = tokens.filter(tokens.str.len_bytes() > 1)
        letters = unicode_scripts.letters_by_script(longer_tokens)
    least_letters = _LEAST_SCRIPT_SHARE * sum(letters.values())

    first_tokens = {}
    for script, count in letters.items():
        if script == "Other" or count < least_letters:
            continue
        letter_of_script = rf"[\p{{L}}&&{unicode_scripts.pattern(script)}]"
        letters_in_token = tokens.str.count_matches(letter_of_script)
        # Single letters are taken too only if there are few longer tokens.
        in_script = tokens.filter(letters_in_token > 1)
        if len(in_script) < _FEWEST_TOKENS:
            in_script = tokens.filter(letters_in_token > 0)
        if len(in_script):
            quarter = len(in_script) // 4
            wanted = min(max(quarter, _FEWEST_TOKENS), _MOST_TOKENS)
            first_tokens[script] = in_script.head(wanted)
    return first_tokens


def _learned_tokens(tokenizer: Tokenizer) -> pl.Series:
    special_ids = set(tokenizer.backend.specials.values())
    tokens = []
    for token_id, token in enumerate(tokenizer.backend.vocabulary):
        if token_id not in special_ids:
            tokens.append(token.decode(errors="ignore"))
    return pl.Series(tokens, dtype=pl.String)
