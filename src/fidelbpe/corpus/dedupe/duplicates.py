"""Deciding, from fingerprints and pairs of near copies alone, which documents to train on, hold out or drop.

Documents are known by their number, which is their place in the whole corpus.
"""

from enum import IntEnum

import numpy as np

from fidelbpe.text.compiled import compiled

# A larger share is held out of a source's first documents, so that even a small source has some held out.
_FIRST_DOCUMENTS = 200
_SHARE_OF_FIRST_DOCUMENTS = 0.1

# A pair of near copies is one number, with the later document in its high half and the earlier in its low half.
_HALF_BITS = 32
_LOW_HALF = (1 << _HALF_BITS) - 1

# The constants of SplitMix64. Other values would move documents across the held-out split.
_SEED_STEP = 0x9E3779B97F4A7C15
_MIXING_FACTORS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
_MIXING_SHIFT = np.uint64(31)
_BITS_IN_A_FLOAT = 53


class Verdict(IntEnum):
    TRAIN = 0
    HELD_OUT = 1
    EXACT = 2
    NEAR = 3
    EVALUATION = 4


# Why a document was dropped, as the audit words it.
REASONS = {
    Verdict.EXACT: "exact duplicate",
    Verdict.NEAR: "near duplicate",
    Verdict.EVALUATION: "matches an evaluation file",
}


def first_copies(fingerprints: np.ndarray) -> np.ndarray:
    """For each document, the number of the first document with the same fingerprint."""
    # A group is the documents with one fingerprint. Fingerprints of 7, 9, 7 give 0, 1, 0.
    _, first_of_group, group_of_document = np.unique(fingerprints, return_index=True, return_inverse=True)
    return first_of_group[group_of_document]


def packed_pairs(*, later: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Two documents' numbers in each integer, so that sorting orders the pairs by their later document."""
    return (later << _HALF_BITS) | earlier


def verdicts(
    fingerprints: np.ndarray, pairs: np.ndarray, *, evaluation_documents: int, drop_copies: bool
) -> np.ndarray:
    """Each document's verdict, before any is held out.

    The first `evaluation_documents` come from evaluation files. `pairs` are the near copies, and must be sorted.
    """
    verdict_of = np.full(len(fingerprints), Verdict.TRAIN, np.int8)
    verdict_of[:evaluation_documents] = Verdict.EVALUATION
    _drop_near_copies(verdict_of, pairs, evaluation_documents)

    first_copy = first_copies(fingerprints)
    matches_evaluation = verdict_of[first_copy] == Verdict.EVALUATION
    if drop_copies:
        is_later_copy = first_copy != np.arange(len(fingerprints))
        verdict_of[is_later_copy] = Verdict.EXACT
    verdict_of[matches_evaluation] = Verdict.EVALUATION  # This comes last, to overrule EXACT.
    return verdict_of


@compiled
def _drop_near_copies(verdict_of: np.ndarray, pairs: np.ndarray, evaluation_documents: int) -> None:
    """Drop the later document of each pair, but only if the earlier one is kept.

    Otherwise a chain of small edits would drop a document that resembles none of those that are left.
    """
    for pair in pairs:
        later = pair >> _HALF_BITS
        earlier = pair & _LOW_HALF
        if earlier < evaluation_documents:
            verdict_of[later] = Verdict.EVALUATION.value
        elif verdict_of[earlier] == Verdict.TRAIN.value and verdict_of[later] == Verdict.TRAIN.value:
            verdict_of[later] = Verdict.NEAR.value


def hold_out(verdict_of: np.ndarray, fingerprints: np.ndarray, sources: np.ndarray, share: float, seed: int) -> None:
    """Change a seeded share of each source's TRAIN verdicts to HELD_OUT.

    Nothing here depends on what comes after a document, so it stays on its side of the split as text is added.
    """
    if not share:
        return
    is_kept = verdict_of == Verdict.TRAIN
    draw_of = draws(fingerprints, seed)
    is_chosen = is_kept & (draw_of < share)

    for source in np.unique(sources[is_kept]):
        documents = np.flatnonzero(is_kept & (sources == source))
        first_documents = documents[:_FIRST_DOCUMENTS]
        is_chosen[first_documents] |= draw_of[first_documents] < _SHARE_OF_FIRST_DOCUMENTS
        # A source's very first document is never chosen, nor a copy of it, so that there is something to train on.
        differs_from_first = fingerprints[documents] != fingerprints[documents[0]]
        is_chosen[documents] &= differs_from_first

    # Where exact copies are kept, they all go to the same side. Otherwise training would see held-out text.
    has_chosen_copy = np.isin(fingerprints, fingerprints[is_chosen])
    verdict_of[is_kept & has_chosen_copy] = Verdict.HELD_OUT


def draws(fingerprints: np.ndarray, seed: int) -> np.ndarray:
    """For each document, a random number in [0, 1) that stays the same as the corpus around it grows."""
    offset = (seed * _SEED_STEP) % 2**64
    state = fingerprints + np.uint64(offset)
    for factor in _MIXING_FACTORS:
        state ^= state >> _MIXING_SHIFT
        state *= np.uint64(factor)
    # The top bits, as many as a float holds exactly, make the fraction.
    state >>= np.uint64(64 - _BITS_IN_A_FLOAT)
    return state / 2.0**_BITS_IN_A_FLOAT
