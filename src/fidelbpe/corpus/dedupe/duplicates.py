"""Deciding, from signatures alone, which documents to train on, hold out or drop."""

from enum import IntEnum

import numpy as np

from fidelbpe.text.compiled import compiled

# A source's first documents give a larger share, so that even a small one has some held out.
_FIRST_DOCUMENTS, _SHARE_OF_FIRST = 200, 0.1


class Verdict(IntEnum):
    TRAIN = 0
    HELD_OUT = 1
    EXACT = 2
    NEAR = 3
    EVALUATION = 4


REASONS = {
    Verdict.EXACT: "exact duplicate",
    Verdict.NEAR: "near duplicate",
    Verdict.EVALUATION: "matches an evaluation file",
}


def first_copies(fingerprints: np.ndarray) -> np.ndarray:
    """For each document, the number of the first one with its key."""
    _, first, inverse = np.unique(fingerprints, return_index=True, return_inverse=True)
    return first[inverse]


def verdicts(fingerprints: np.ndarray, pairs: np.ndarray, evaluation_documents: int, drop_copies: bool) -> np.ndarray:
    """The first `evaluation_documents` come from evaluation files. `pairs` must be sorted."""
    result = np.zeros(len(fingerprints), np.int8)
    result[:evaluation_documents] = Verdict.EVALUATION
    _drop_near(result, pairs, evaluation_documents)
    first = first_copies(fingerprints)
    is_copy = first != np.arange(len(first))
    matches_evaluation = result[first] == Verdict.EVALUATION
    if drop_copies:
        result[is_copy] = Verdict.EXACT
    result[matches_evaluation] = Verdict.EVALUATION
    return result


def draws(fingerprints: np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) that stays with a document as the corpus around it grows."""
    state = fingerprints + np.uint64(seed * 0x9E3779B97F4A7C15 % 2**64)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        state = (state ^ state >> np.uint64(31)) * np.uint64(factor)
    return (state >> np.uint64(11)) * 2.0**-53


def hold_out(result: np.ndarray, fingerprints: np.ndarray, sources: np.ndarray, share: float, seed: int) -> None:
    """Mark a seeded share of each source's surviving documents, and any copies that were left in.

    Nothing here depends on what comes after a document, so it stays on its side as text is added.
    """
    if not share:
        return
    drawn, survives = draws(fingerprints, seed), result == Verdict.TRAIN
    chosen = survives & (drawn < share)
    for source in np.unique(sources[survives]):
        members = np.flatnonzero(survives & (sources == source))
        chosen[members[:_FIRST_DOCUMENTS]] |= drawn[members[:_FIRST_DOCUMENTS]] < _SHARE_OF_FIRST
        # There must be something to train on.
        chosen[members] &= fingerprints[members] != fingerprints[members[0]]
    result[survives & np.isin(fingerprints, fingerprints[chosen])] = Verdict.HELD_OUT


@compiled
def _drop_near(result: np.ndarray, pairs: np.ndarray, evaluation_documents: int) -> None:
    """Only a document that stays can push another out, so a chain of small edits joins no strangers."""
    for pair in pairs:
        later, earlier = pair >> 32, pair & 0xFFFFFFFF
        if earlier < evaluation_documents:
            result[later] = Verdict.EVALUATION.value
        elif result[earlier] == result[later] == Verdict.TRAIN.value:
            result[later] = Verdict.NEAR.value
