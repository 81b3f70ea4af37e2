"""The statistics behind the metrics."""

from dataclasses import dataclass

import numpy as np

_RENYI_ORDER = 2.5
_FOLDS = 5
_DISCOUNT = 0.75
_PSEUDOCOUNT = 0.5
_RESAMPLES = 1000
_MOST_CLUSTERS = 500


@dataclass(frozen=True)
class Difference:
    """One total against another, as a share of the other, with its 95% interval."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.estimate:+.1%} ({self.low:+.1%} to {self.high:+.1%})"


def difference(ours: np.ndarray, theirs: np.ndarray, documents: np.ndarray) -> Difference:
    """sum(ours) / sum(theirs) - 1, with a paired bootstrap interval. Each array has a value for each line.

    The lines of a document are alike, so they are resampled together. Past 500, documents share a cluster.
    """
    _, document_numbers = np.unique(documents, return_inverse=True)
    cluster_of_line = document_numbers % _MOST_CLUSTERS
    our_totals = np.bincount(cluster_of_line, weights=ours)
    their_totals = np.bincount(cluster_of_line, weights=theirs)
    estimate = our_totals.sum() / max(their_totals.sum(), 1) - 1

    clusters = len(our_totals)
    resamples = np.random.default_rng(0).integers(clusters, size=(_RESAMPLES, clusters))
    our_resampled = our_totals[resamples].sum(axis=1)
    their_resampled = their_totals[resamples].sum(axis=1)
    estimates = our_resampled / np.maximum(their_resampled, 1) - 1
    low, high = np.quantile(estimates, [0.025, 0.975])
    return Difference(estimate=float(estimate), low=float(low), high=float(high))


def renyi_efficiency(ids: np.ndarray, vocab_size: int) -> float:
    """How evenly the vocabulary is used, from 0 to 1."""
    shares = np.bincount(ids) / max(len(ids), 1)
    concentration = (shares**_RENYI_ORDER).sum() or 1
    entropy = np.log(concentration) / (1 - _RENYI_ORDER)
    highest_entropy = np.log(max(vocab_size, 2))
    return float(entropy / highest_entropy)


def bigram_bits(ids: np.ndarray, lengths: np.ndarray, vocab_size: int) -> np.ndarray | None:
    """The bits of each line under a bigram model fitted to the other four fifths of the lines."""
    line_count = len(lengths)
    if line_count < _FOLDS or not len(ids):
        return None
    line_of_token = np.repeat(np.arange(line_count), lengths)
    starts_line = np.diff(line_of_token, prepend=-1) > 0
    fold_of_token = line_of_token * _FOLDS // line_count

    bigrams = _Bigrams(ids, starts_line, vocab_size)
    bits = np.zeros(len(ids))
    for fold in range(_FOLDS):
        is_tested = fold_of_token == fold
        bits[is_tested] = -np.log2(bigrams.probabilities(is_tested))
    return np.bincount(line_of_token, weights=bits, minlength=line_count)


class _Bigrams:
    """Each token of a text with its *context*: the token before it, or an id of its own for the start of a line."""

    def __init__(self, ids: np.ndarray, starts_line: np.ndarray, vocab_size: int) -> None:
        self._ids = ids
        self._id_count = max(vocab_size, int(ids.max()) + 1)
        self._context_count = self._id_count + 1
        line_start = self._id_count
        self._contexts = np.where(starts_line, line_start, np.roll(ids, 1))
        pairs, self._pair_of_token = np.unique(self._contexts * self._context_count + ids, return_inverse=True)
        self._context_of_pair = pairs // self._context_count

    def probabilities(self, is_tested: np.ndarray) -> np.ndarray:
        """Of the tested tokens, given the others: absolute discounting, which backs off to smoothed unigrams."""
        is_fitted = ~is_tested
        id_counts = np.bincount(self._ids[is_fitted], minlength=self._id_count)
        pair_counts = np.bincount(self._pair_of_token[is_fitted], minlength=len(self._context_of_pair))
        context_counts = np.bincount(self._contexts[is_fitted], minlength=self._context_count)
        distinct_followers = np.bincount(self._context_of_pair[pair_counts > 0], minlength=self._context_count)

        ids = self._ids[is_tested]
        pairs = self._pair_of_token[is_tested]
        contexts = self._contexts[is_tested]
        unigram = (id_counts[ids] + _PSEUDOCOUNT) / (is_fitted.sum() + _PSEUDOCOUNT * self._id_count)
        discounted = np.maximum(pair_counts[pairs] - _DISCOUNT, 0)
        handed_back = _DISCOUNT * distinct_followers[contexts] * unigram
        times_seen = context_counts[contexts]
        bigram = (discounted + handed_back) / np.maximum(times_seen, 1)
        return np.where(times_seen > 0, bigram, unigram)
