"""How strongly the two tokens of a pair predict each other.

Two tokens that are both common often meet by chance. Merging them saves tokens, but spells one word in several ways,
and a model has to learn each. A pair's *association* is its pointwise mutual information: the logarithm of how many
times more often it occurs than chance would have it.

Every merge changes the association of many pairs. So the tokens' counts are taken only at the start of each *round* of
merges, and within a round a pair's association can only fall.
"""

import math
from typing import NamedTuple

import numpy as np

from fidelbpe.text.compiled import hot_loop

# Few pairs reach the highest. The lowest is above zero, so that a small corpus can still fill its vocabulary.
_LOWEST = 0.01
_HIGHEST = 12.0
_PREDICTABLE_SHARE = 0.1
# A round starts at each size that has only this many leading binary digits, such as 1024, 1152 and 1280.
_DIGITS_OF_A_ROUND = 4


class RoundCounts(NamedTuple):
    """How often each token occurred when the round began, or when it was made if that was later."""

    usage: np.ndarray
    total: float


UNWEIGHTED = RoundCounts(np.zeros(0, np.int64), total=0.0)


def counts_of_round(usage: np.ndarray) -> RoundCounts:
    return RoundCounts(usage.copy(), total=float(usage.sum()))


def start_of_round(vocabulary_length: int) -> int:
    """How many tokens the vocabulary had when the present round began."""
    dropped_digits = max(vocabulary_length.bit_length() - _DIGITS_OF_A_ROUND, 0)
    return vocabulary_length >> dropped_digits << dropped_digits


@hot_loop
def weight(pair: np.record, usage: np.ndarray, total: float) -> float:
    """What the pair's count is multiplied by: at most 1, and just that if there are no counts to go by."""
    if total == 0:
        return 1.0
    count_by_chance = usage[pair.left] / total * usage[pair.right]
    association = math.log(pair.count / count_by_chance)
    bounded = min(max(association, _LOWEST), _HIGHEST)
    # Without the root, the text takes 2% more tokens, and the model is no better.
    return math.sqrt(bounded / _HIGHEST)


def is_predictable(round_counts: RoundCounts, *, left: int, right: int, pair_count: int) -> bool:
    """Whether one of the two tokens is often found with the other."""
    rarer_count = min(round_counts.usage[left], round_counts.usage[right])
    return pair_count >= _PREDICTABLE_SHARE * rarer_count
