"""Measuring several tokenizers on the same sample. The first is ours, and is compared with each of the others."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from fidelbpe.evaluation import statistics
from fidelbpe.evaluation.metrics import Differences, Role, RoundTripFailure, TextMetrics, TokenizerMetrics
from fidelbpe.storage import versioned
from fidelbpe.storage.checkpoints import Checkpoint, Ref, Result
from fidelbpe.text import bytelevel, contacts, geez
from fidelbpe.tokenizer import Tokenizer

_WORD = r"[^\s፡]*[\p{L}\p{N}][^\s፡]*"
_SHOWN_FAILURES = 3
_FAILURE_CONTEXT = 20
_FAILURE_LENGTH = 50


@dataclass(frozen=True)
class Measurement:
    """One tokenizer's figures, with no names. Checkpoints hold these, so that renaming recomputes nothing."""

    vocab_size: int
    ethiopic_coverage: float
    unreachable_tokens: int | None
    texts: list[TextMetrics | None]  # For each view of the sample. None if it has no text.

    def named(self, name: str, role: Role, *, views: Sequence[str], rare_tokens: int | None) -> TokenizerMetrics:
        named_texts = zip(views, self.texts, strict=True)
        return TokenizerMetrics(
            name=name,
            role=role,
            rare_tokens=rare_tokens,
            vocab_size=self.vocab_size,
            ethiopic_coverage=self.ethiopic_coverage,
            unreachable_tokens=self.unreachable_tokens,
            texts={view: figures for view, figures in named_texts if figures},
        )


@dataclass(frozen=True)
class StoredMeasurements(Result):
    file: Ref  # Its digest is part of a release's identity.

    def read(self) -> list[Measurement]:
        return TypeAdapter(list[Measurement]).validate_json(self.file.read())


def store(checkpoint: Checkpoint, measurements: Sequence[Measurement]) -> StoredMeasurements:
    documents = []
    for measurement in measurements:
        texts = [figures.to_json() if figures else None for figures in measurement.texts]
        documents.append(asdict(measurement) | {"texts": texts})
    return StoredMeasurements(checkpoint.put("metrics.json", versioned.dumps(documents)))


@dataclass(frozen=True)
class Translations:
    """The groups of a sample that translate the `reference` group line by line, itself included."""

    reference: int
    groups: list[int]


def translations_of(reference: int | None, documents: Mapping[int, int]) -> Translations | None:
    """A file counts as a translation if it has as many documents as the reference. `documents` is by group."""
    if reference is None:
        return None
    groups = [group for group, count in documents.items() if count == documents[reference]]
    return Translations(reference, groups)


@dataclass(frozen=True)
class _Encoding:
    """Some lines of the sample, as one tokenizer encodes them."""

    lines: pl.DataFrame  # The sample's columns, and `decoded`.
    lengths: np.ndarray  # The tokens in each line.
    ids: np.ndarray
    is_partial: np.ndarray  # Whether each of `ids` holds only some of a character's bytes.

    def of_groups(self, groups: Sequence[int]) -> "_Encoding":
        keeps_line = self.lines["group"].is_in(list(groups)).to_numpy()
        keeps_token = np.repeat(keeps_line, self.lengths)
        return _Encoding(
            lines=self.lines.filter(keeps_line),
            lengths=self.lengths[keeps_line],
            ids=self.ids[keeps_token],
            is_partial=self.is_partial[keeps_token],
        )


@dataclass(frozen=True)
class _LineCosts:
    """What each line of a view costs one tokenizer."""

    tokens: np.ndarray
    bits: np.ndarray | None


def measure(
    tokenizers: Sequence[Tokenizer],
    sample: pl.DataFrame,
    *,
    views: Sequence[Sequence[int]],
    translations: Translations | None,
) -> list[Measurement]:
    """Each view is a set of the sample's groups that gets figures of its own."""
    measurements: list[Measurement] = []
    our_costs: dict[int, _LineCosts] = {}
    for tokenizer in tokenizers:
        is_ours = not measurements
        vocabulary = tokenizer.backend.vocabulary
        encoding = _encode(tokenizer, vocabulary, sample)

        texts: list[TextMetrics | None] = []
        for number, groups in enumerate(views):
            view = encoding.of_groups(groups)
            if view.lines.is_empty():
                texts.append(None)
                continue
            bits = statistics.bigram_bits(view.ids, view.lengths, tokenizer.vocab_size)
            costs = _LineCosts(tokens=view.lengths, bits=bits)
            figures = _figures(tokenizer, view, bits)
            if is_ours:
                our_costs[number] = costs
            else:
                documents = view.lines["document"].to_numpy()
                figures = replace(figures, difference=_differences(our_costs[number], costs, documents))
            if translations and len(groups) == 1 and groups[0] in translations.groups:
                reference = encoding.of_groups([translations.reference])
                figures = replace(figures, cost_against_reference=_cost_against(view, reference))
            texts.append(figures)

        measurement = Measurement(
            vocab_size=tokenizer.vocab_size,
            ethiopic_coverage=_ethiopic_coverage(vocabulary),
            unreachable_tokens=tokenizer.backend.unreachable(),
            texts=texts,
        )
        measurements.append(measurement)
    return measurements


def _encode(tokenizer: Tokenizer, vocabulary: list[bytes], sample: pl.DataFrame) -> _Encoding:
    ids_of_lines = tokenizer.encode_batch(sample["text"].to_list())
    decoded = [tokenizer.backend.decode(ids) for ids in ids_of_lines]
    lengths = [len(ids) for ids in ids_of_lines]
    ids = np.fromiter(itertools.chain.from_iterable(ids_of_lines), np.int64)
    partial_ids = [token_id for token_id, token in enumerate(vocabulary) if bytelevel.is_partial(token)]
    return _Encoding(
        lines=sample.with_columns(decoded=pl.Series(decoded, dtype=pl.String)),
        lengths=np.array(lengths, np.int64),
        ids=ids,
        is_partial=np.isin(ids, partial_ids),
    )


def _ethiopic_coverage(vocabulary: list[bytes]) -> float:
    characters = {character.encode() for character in geez.MAIN_BLOCK}
    covered = characters.intersection(vocabulary)
    return len(covered) / len(geez.MAIN_BLOCK)


def _figures(tokenizer: Tokenizer, view: _Encoding, bits: np.ndarray | None) -> TextMetrics:
    texts = view.lines["text"]
    byte_count = int(texts.str.len_bytes().sum())
    characters = int(texts.str.len_chars().sum())
    words = int(texts.str.count_matches(_WORD).sum())
    tokens = len(view.ids)
    tokens_or_one = max(tokens, 1)
    unknown_tokens = float(np.sum(view.ids == tokenizer.unk_id))

    changed = view.lines.filter(pl.col("text") != pl.col("decoded"))
    first_changed = changed.select("text", "decoded").head(_SHOWN_FAILURES)
    return TextMetrics(
        lines=len(texts),
        bytes=byte_count,
        tokens=tokens,
        reconstruction=1 - len(changed) / len(texts),
        failures=[_failure(text, decoded) for text, decoded in first_changed.rows()],
        characters_per_token=characters / tokens_or_one,
        bytes_per_token=byte_count / tokens_or_one,
        tokens_per_word=tokens / max(words, 1),
        unknown_rate=unknown_tokens / tokens_or_one,
        partial_character_share=float(view.is_partial.sum()) / tokens_or_one,
        vocabulary_used=len(np.unique(view.ids)) / tokenizer.vocab_size,
        renyi_efficiency=statistics.renyi_efficiency(view.ids, tokenizer.vocab_size),
        bigram_bits_per_byte=None if bits is None else float(bits.sum()) / byte_count,
    )


def _failure(text: str, decoded: str) -> RoundTripFailure:
    """Both, around the first place where they differ. A release quotes them, so contacts are masked."""
    text, decoded = contacts.masked(pl.Series([text, decoded]))
    first_difference = len(os.path.commonprefix([text, decoded]))
    start = max(first_difference - _FAILURE_CONTEXT, 0)
    end = start + _FAILURE_LENGTH
    return RoundTripFailure(text=text[start:end], decoded=decoded[start:end])


def _differences(ours: _LineCosts, theirs: _LineCosts, documents: np.ndarray) -> Differences:
    tokens = statistics.difference(ours.tokens, theirs.tokens, documents)
    if ours.bits is None or theirs.bits is None:
        return Differences(tokens)
    bits = statistics.difference(ours.bits, theirs.bits, documents)
    return Differences(tokens, bits)


def _cost_against(translation: _Encoding, reference: _Encoding) -> float:
    """The sample is bounded in bytes, so it may have more lines of one file than of the other."""
    shared_lines = min(len(translation.lengths), len(reference.lengths))
    tokens = translation.lengths[:shared_lines].sum()
    reference_tokens = reference.lengths[:shared_lines].sum()
    return float(tokens / max(reference_tokens, 1))
