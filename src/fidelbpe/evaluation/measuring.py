"""Measuring several tokenizers on the same sample. The first is ours, and is compared with each of the others."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from fidelbpe.evaluation import statistics
from fidelbpe.evaluation.metrics import Differences, Role, RoundTripFailure, TextMetrics, TokenizerMetrics
from fidelbpe.storage import versioned
from fidelbpe.storage.checkpoints import Checkpoint, Ref, Result
from fidelbpe.text import bytelevel, contacts, geez, prefixes
from fidelbpe.tokenizer import Tokenizer

# A word lies between spaces or Ethiopic wordspaces (፡), and has at least one letter or digit.
_WORD = r"[^\s፡]*[\p{L}\p{N}][^\s፡]*"
_SHOWN_FAILURES = 3
# A failure is quoted from this many characters before its first difference, and to this length.
_FAILURE_CONTEXT = 20
_FAILURE_LENGTH = 50


@dataclass(frozen=True)
class Measurement:
    """One tokenizer's figures, with no names. Checkpoints hold these, so that renaming recomputes nothing."""

    vocab_size: int
    ethiopic_coverage: float
    unreachable_tokens: int | None
    texts: list[TextMetrics | None]  # The figures for each view of the sample, or None for a view with no lines.

    def named(self, name: str, role: Role, *, views: Sequence[str], rare_tokens: int | None) -> TokenizerMetrics:
        """`name` is the tokenizer's, and `views` are the views' names. A view with no lines is left out."""
        figures_by_view = {}
        for view, figures in zip(views, self.texts, strict=True):
            if figures:
                figures_by_view[view] = figures
        return TokenizerMetrics(
            name=name,
            role=role,
            rare_tokens=rare_tokens,
            vocab_size=self.vocab_size,
            ethiopic_coverage=self.ethiopic_coverage,
            unreachable_tokens=self.unreachable_tokens,
            texts=figures_by_view,
        )


@dataclass(frozen=True)
class StoredMeasurements(Result):
    file: Ref  # Its digest is part of a release's identity.

    def read(self) -> list[Measurement]:
        return TypeAdapter(list[Measurement]).validate_json(self.file.read())


def store(checkpoint: Checkpoint, measurements: Sequence[Measurement]) -> StoredMeasurements:
    documents = []
    for measurement in measurements:
        figures_as_json = [figures.to_json() if figures else None for figures in measurement.texts]
        documents.append(asdict(measurement) | {"texts": figures_as_json})
    file = checkpoint.put("metrics.json", versioned.dumps(documents))
    return StoredMeasurements(file)


@dataclass(frozen=True)
class Translations:
    """The groups of a sample that translate the `reference` group line by line, itself included."""

    reference: int
    groups: list[int]


def translations_of(reference: int | None, document_counts: Mapping[int, int]) -> Translations | None:
    """A file counts as a translation if it has as many documents as the reference. Files go by their group numbers."""
    if reference is None:
        return None
    groups = [group for group, count in document_counts.items() if count == document_counts[reference]]
    return Translations(reference, groups)


@dataclass(frozen=True)
class _Encoding:
    """Some lines of the sample, as one tokenizer encodes them."""

    lines: pl.DataFrame  # The sample's columns, and `decoded`.
    lengths: np.ndarray  # How many tokens each line has.
    ids: np.ndarray  # Those of all the lines, end to end.
    is_partial: np.ndarray  # Whether each of `ids` holds only some of a character's bytes.

    def of_groups(self, groups: Sequence[int]) -> "_Encoding":
        keeps_line = self.lines["group"].is_in(list(groups)).to_numpy()
        keeps_token = np.repeat(keeps_line, self.lengths)  # Each line's flag, once for each of its tokens.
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
    our_costs_by_view: dict[int, _LineCosts] = {}
    for position, tokenizer in enumerate(tokenizers):
        is_ours = position == 0  # It comes first, so its costs are known when the others are compared with it.
        vocabulary = tokenizer.backend.vocabulary
        encoding = _encode(tokenizer, vocabulary, sample)

        figures_of_views: list[TextMetrics | None] = []
        for view_number, groups in enumerate(views):
            view = encoding.of_groups(groups)
            if view.lines.is_empty():
                figures_of_views.append(None)
                continue
            bits = statistics.bigram_bits(view.ids, view.lengths, tokenizer.vocab_size)
            costs = _LineCosts(tokens=view.lengths, bits=bits)
            figures = _figures(tokenizer, view, bits)
            if is_ours:
                our_costs_by_view[view_number] = costs
            else:
                documents = view.lines["document"].to_numpy()
                differences = _differences(our_costs_by_view[view_number], costs, documents)
                figures = replace(figures, difference=differences)
            if translations and _is_one_translation(groups, translations):
                reference = encoding.of_groups([translations.reference])
                figures = replace(figures, cost_against_reference=_cost_against(view, reference))
            figures_of_views.append(figures)

        measurement = Measurement(
            vocab_size=tokenizer.vocab_size,
            ethiopic_coverage=_ethiopic_coverage(vocabulary),
            unreachable_tokens=tokenizer.backend.unreachable(),
            texts=figures_of_views,
        )
        measurements.append(measurement)
    return measurements


def _is_one_translation(groups: Sequence[int], translations: Translations) -> bool:
    return len(groups) == 1 and groups[0] in translations.groups


def _encode(tokenizer: Tokenizer, vocabulary: list[bytes], sample: pl.DataFrame) -> _Encoding:
    ids_of_lines = tokenizer.encode_batch(sample["text"].to_list())
    decoded = [tokenizer.backend.decode(line_ids) for line_ids in ids_of_lines]
    lengths = [len(line_ids) for line_ids in ids_of_lines]
    ids = np.fromiter(itertools.chain.from_iterable(ids_of_lines), np.int64)
    partial_ids = [token_id for token_id, token in enumerate(vocabulary) if bytelevel.is_partial(token)]
    return _Encoding(
        lines=sample.with_columns(decoded=pl.Series(decoded, dtype=pl.String)),
        lengths=np.array(lengths, np.int64),
        ids=ids,
        is_partial=np.isin(ids, partial_ids),
    )


def _ethiopic_coverage(vocabulary: list[bytes]) -> float:
    """The share of Ethiopic characters that have a token of their own."""
    characters = {character.encode() for character in geez.MAIN_BLOCK}
    covered = characters.intersection(vocabulary)
    return len(covered) / len(geez.MAIN_BLOCK)


def _figures(tokenizer: Tokenizer, view: _Encoding, bits: np.ndarray | None) -> TextMetrics:
    lines = view.lines["text"]
    byte_count = int(lines.str.len_bytes().sum())
    character_count = int(lines.str.len_chars().sum())
    word_count = int(lines.str.count_matches(_WORD).sum())
    token_count = len(view.ids)
    tokens_or_one = max(token_count, 1)  # To divide by.
    unknown_count = float(np.sum(view.ids == tokenizer.unk_id))

    changed = view.lines.filter(pl.col("text") != pl.col("decoded"))
    first_changed = changed.select("text", "decoded").head(_SHOWN_FAILURES)
    return TextMetrics(
        lines=len(lines),
        bytes=byte_count,
        tokens=token_count,
        reconstruction=1 - len(changed) / len(lines),
        failures=[_failure(text, decoded) for text, decoded in first_changed.rows()],
        characters_per_token=character_count / tokens_or_one,
        bytes_per_token=byte_count / tokens_or_one,
        tokens_per_word=token_count / max(word_count, 1),
        unknown_rate=unknown_count / tokens_or_one,
        partial_character_share=float(view.is_partial.sum()) / tokens_or_one,
        vocabulary_used=len(np.unique(view.ids)) / tokenizer.vocab_size,
        renyi_efficiency=statistics.renyi_efficiency(view.ids, tokenizer.vocab_size),
        bigram_bits_per_byte=None if bits is None else float(bits.sum()) / byte_count,
    )


def _failure(text: str, decoded: str) -> RoundTripFailure:
    """A line and what it decoded to, cut to where they first differ. A report quotes them, so contacts are masked."""
    text, decoded = contacts.masked(pl.Series([text, decoded]))
    first_difference = len(prefixes.shared(text, decoded))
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
    """How many tokens the translation takes for each token of the reference."""
    # The sample is bounded in bytes, so it may have more lines of one file than of the other.
    shared_lines = min(len(translation.lengths), len(reference.lengths))
    tokens = translation.lengths[:shared_lines].sum()
    reference_tokens = reference.lengths[:shared_lines].sum()
    return float(tokens / max(reference_tokens, 1))
