"""The figures of several tokenizers on the same sample. Differences are the first one's against each other."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fidelbpe.evaluation import statistics
from fidelbpe.storage.checkpoints import Ref, Result
from fidelbpe.storage.versioned import Json
from fidelbpe.text import bytelevel, contacts, geez
from fidelbpe.tokenizer import Tokenizer

_WORD = r"[^\s፡]*[\p{L}\p{N}][^\s፡]*"
_SHOWN_FAILURES = 3


@dataclass(frozen=True)
class Measured(Result):
    figures: Ref  # What `compare` returns, as JSON.


@dataclass(frozen=True)
class _Encoded:
    tokenizer: Tokenizer
    lengths: np.ndarray
    ids: np.ndarray
    decoded: pl.Series
    is_partial: np.ndarray


def compare(
    tokenizers: Sequence[Tokenizer],
    sample: pl.DataFrame,
    views: Sequence[Sequence[int]],
    parallel: Sequence[int] = (),
) -> list[Json]:
    """Each view is a set of the sample's groups. A view without text has None for its figures.

    `parallel` lists groups that translate each other line by line, the reference first.
    """
    results: list[Json] = []
    masks = [sample["group"].is_in(list(view)).to_numpy() for view in views]
    first_costs: list[dict[str, np.ndarray | None]] = []
    for tokenizer in tokenizers:
        vocabulary = tokenizer.backend.vocabulary
        encoded = _encode(tokenizer, vocabulary, sample["text"].to_list())
        figures = []
        for view, mask in enumerate(masks):
            found, costs = _figures(encoded, sample, mask) if mask.any() else (None, {})
            if not results:
                first_costs.append(costs)
            elif found:
                found["difference"] = _differences(first_costs[view], costs, sample["document"].to_numpy()[mask])
            if found and len(views[view]) == 1 and views[view][0] in parallel:
                found["cost_against_reference"] = _cost(encoded, sample, views[view][0], parallel[0])
            figures.append(found)
        results.append(_profile(tokenizer, vocabulary) | {"texts": figures})
    return results


def _encode(tokenizer: Tokenizer, vocabulary: list[bytes], lines: list[str]) -> _Encoded:
    batch = tokenizer.encode_batch(lines)
    ids = np.fromiter(itertools.chain.from_iterable(batch), np.int64)
    decoded = pl.Series([tokenizer.backend.decode(line) for line in batch], dtype=pl.String)
    partial_ids = [number for number, token in enumerate(vocabulary) if bytelevel.is_partial(token)]
    return _Encoded(tokenizer, np.array(list(map(len, batch))), ids, decoded, np.isin(ids, partial_ids))


def _profile(tokenizer: Tokenizer, vocabulary: list[bytes]) -> Json:
    covered = set(vocabulary).intersection(character.encode() for character in geez.MAIN_BLOCK)
    return {
        "vocab_size": tokenizer.vocab_size,
        "ethiopic_coverage": len(covered) / len(geez.MAIN_BLOCK),
        "unreachable_tokens": tokenizer.backend.unreachable(),
    }


def _figures(encoded: _Encoded, sample: pl.DataFrame, mask: np.ndarray) -> tuple[Json, dict[str, np.ndarray | None]]:
    """The figures on some of the lines, and what each of those lines costs."""
    texts, decoded, lengths = sample["text"].filter(mask), encoded.decoded.filter(mask), encoded.lengths[mask]
    in_view, size = np.repeat(mask, encoded.lengths), encoded.tokenizer.vocab_size
    ids = encoded.ids[in_view]
    tokens, byte_count = max(len(ids), 1), int(texts.str.len_bytes().sum())
    failed = (texts != decoded).arg_true()
    bits = statistics.bigram_bits(ids, lengths, size)
    figures = {
        "lines": len(texts),
        "bytes": byte_count,
        "tokens": len(ids),
        "reconstruction": 1 - len(failed) / len(texts),
        "failures": [_failure(texts[row], decoded[row]) for row in failed[:_SHOWN_FAILURES]],
        "characters_per_token": int(texts.str.len_chars().sum()) / tokens,
        "bytes_per_token": byte_count / tokens,
        "tokens_per_word": len(ids) / max(int(texts.str.count_matches(_WORD).sum()), 1),
        "unknown_rate": float(np.sum(ids == encoded.tokenizer.unk_id)) / tokens,
        "partial_character_share": float(encoded.is_partial[in_view].sum()) / tokens,
        "vocabulary_used": len(np.unique(ids)) / size,
        "renyi_efficiency": statistics.renyi_efficiency(ids, size),
        "bigram_bits_per_byte": None if bits is None else float(bits.sum()) / byte_count,
    }
    return figures, {"tokens": lengths, "bits": bits}


def _differences(
    ours: dict[str, np.ndarray | None], theirs: dict[str, np.ndarray | None], documents: np.ndarray
) -> Json:
    pairs = {name: (ours[name], theirs[name]) for name in ours}
    return {
        name: statistics.difference(a, b, documents)
        for name, (a, b) in pairs.items()
        if a is not None and b is not None
    }


def _cost(encoded: _Encoded, sample: pl.DataFrame, group: int, reference: int) -> float:
    ours, theirs = (encoded.lengths[(sample["group"] == number).to_numpy()] for number in (group, reference))
    shared = min(len(ours), len(theirs))
    return float(ours[:shared].sum() / max(theirs[:shared].sum(), 1))


def parallel_groups(documents: dict[int, int], reference: int | None) -> list[int]:
    """The reference, then the groups with as many documents as it has."""
    if reference is None:
        return []
    return [reference, *(group for group, count in documents.items() if count == documents[reference])]


def named(results: list[Json], tokenizers: Sequence[Json], views: Sequence[str]) -> list[Json]:
    """Put names to what `compare` numbered. Checkpoints hold no names, so that renaming recomputes nothing."""
    return [
        labels | result | {"texts": {name: found for name, found in zip(views, result["texts"], strict=True) if found}}
        for labels, result in zip(tokenizers, results, strict=True)
    ]


def _failure(text: str, decoded: str) -> Json:
    text, decoded = contacts.masked(pl.Series([text, decoded]))
    start = max(len(os.path.commonprefix([text, decoded])) - 20, 0)
    return {"text": text[start : start + 50], "decoded": decoded[start : start + 50]}
