"""Deciding, from keys and pairs of near copies alone, which documents to drop.

Documents are known by their number, which is their place in the whole corpus.
"""

from enum import IntEnum

import numpy as np

from fidelbpe.text.compiled import compiled

# A shorter evaluation line, such as a greeting, turns up in other documents by chance.
SHORTEST_QUOTED_LINE = 40
# A pair of near copies is one number, with the later document in its high half and the earlier in its low half.
_HALF_BITS = 32
_LOW_HALF = (1 << _HALF_BITS) - 1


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


def first_copies(keys: np.ndarray) -> np.ndarray:
    """For each document, the number of the first document with the same key."""
    # A group is the documents with one key. Keys of 7, 9, 7 give 0, 1, 0.
    _, first_of_group, group_of_document = np.unique(keys, return_index=True, return_inverse=True)
    return first_of_group[group_of_document]


def packed_pairs(*, later: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Two documents' numbers in each integer, so that sorting orders the pairs by their later document."""
    return (later << _HALF_BITS) | earlier


def verdicts(first_copy: np.ndarray, pairs: np.ndarray, *, evaluation_documents: int, drop_copies: bool) -> np.ndarray:
    """Each document's verdict, before any is held out.

    `first_copy` is from `first_copies`. `pairs` are the near copies, and must be sorted.
    The first `evaluation_documents` come from evaluation files.
    """
    verdict_of = np.full(len(first_copy), Verdict.TRAIN, np.int8)
    verdict_of[:evaluation_documents] = Verdict.EVALUATION
    _drop_near_copies(verdict_of, pairs, evaluation_documents)

    matches_evaluation = verdict_of[first_copy] == Verdict.EVALUATION
    if drop_copies:
        is_later_copy = first_copy != np.arange(len(first_copy))
        verdict_of[is_later_copy] = Verdict.EXACT
    verdict_of[matches_evaluation] = Verdict.EVALUATION  # This comes last, to overrule EXACT.
    return verdict_of


def beside_kept_copies(first_copy: np.ndarray, pairs: np.ndarray, verdict_of: np.ndarray) -> dict[Verdict, np.ndarray]:
    """For EXACT and NEAR, rows of (a document with that verdict, a copy of it that stays)."""
    documents = np.arange(len(first_copy))
    candidates = {
        Verdict.EXACT: (documents, first_copy),
        Verdict.NEAR: (pairs >> _HALF_BITS, pairs & _LOW_HALF),
    }
    stays = (verdict_of == Verdict.TRAIN) | (verdict_of == Verdict.HELD_OUT)
    found = {}
    for verdict, (later, earlier) in candidates.items():
        is_a_case = (verdict_of[later] == verdict) & stays[earlier]
        found[verdict] = np.column_stack([later[is_a_case], earlier[is_a_case]])
    return found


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
