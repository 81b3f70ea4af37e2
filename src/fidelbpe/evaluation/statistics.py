"""The statistics behind the metrics."""

from dataclasses import dataclass

import numpy as np

_RENYI_ORDER = 2.5

# The bigram model.
_FOLDS = 5
_DISCOUNT = 0.75  # Taken off the count of each pair that was seen, to leave a chance for the unseen ones.
_PSEUDOCOUNT = 0.5  # Added to the count of each id, so that none is impossible.

# The bootstrap.
_RESAMPLES = 1000
_INTERVAL_QUANTILES = (0.025, 0.975)
_MOST_CLUSTERS = 500
# Resampling fewer gives a range that is far too narrow, and of no width at all for one document.
_FEWEST_DOCUMENTS = 10


@dataclass(frozen=True)
class Difference:
    """One total against another, as a share of the other, with its 95% interval."""

    estimate: float
    low: float
    high: float
    documents: int | None = None  # That it rests on. Releases up to 0.2.0 didn't say.

    @property
    def has_too_few_documents(self) -> bool:
        return self.documents is not None and self.documents < _FEWEST_DOCUMENTS

    def doubt(self) -> str | None:
        """Why the difference may not be real, if there is a reason."""
        if self.has_too_few_documents:
            noun = "document" if self.documents == 1 else "documents"
            return f"measured on only {self.documents} {noun}"
        if self.low <= 0 <= self.high:
            return "within chance"
        return None

    def __str__(self) -> str:
        if self.has_too_few_documents:
            return f"{self.estimate:+.1%} ({self.doubt()})"
        return f"{self.estimate:+.1%} ({self.low:+.1%} to {self.high:+.1%})"


def difference(ours: np.ndarray, theirs: np.ndarray, documents: np.ndarray) -> Difference:
    """sum(ours) / sum(theirs) - 1, with a paired bootstrap interval. Each array has a value for each line."""
    # The lines of a document are alike, so they are resampled together, as a cluster.
    # The documents are numbered from 0, and if there are too many, several share a cluster.
    distinct_documents, document_number_of_line = np.unique(documents, return_inverse=True)
    cluster_of_line = document_number_of_line % _MOST_CLUSTERS
    our_totals = np.bincount(cluster_of_line, weights=ours)
    their_totals = np.bincount(cluster_of_line, weights=theirs)
    estimate = our_totals.sum() / max(their_totals.sum(), 1) - 1

    # Each row is one resample: as many clusters as there are, drawn with replacement.
    cluster_count = len(our_totals)
    generator = np.random.default_rng(seed=0)
    resamples = generator.integers(cluster_count, size=(_RESAMPLES, cluster_count))
    our_resampled = our_totals[resamples].sum(axis=1)
    their_resampled = their_totals[resamples].sum(axis=1)
    estimates = our_resampled / np.maximum(their_resampled, 1) - 1
    low, high = np.quantile(estimates, _INTERVAL_QUANTILES)
    return Difference(estimate=float(estimate), low=float(low), high=float(high), documents=len(distinct_documents))


def renyi_efficiency(ids: np.ndarray, vocab_size: int) -> float:
    """How evenly the vocabulary is used, from 0 to 1."""
    shares = np.bincount(ids) / max(len(ids), 1)
    concentration = (shares**_RENYI_ORDER).sum()
    if concentration == 0:  # There are no tokens, and 0 has no logarithm.
        concentration = 1
    entropy = np.log(concentration) / (1 - _RENYI_ORDER)
    highest_entropy = np.log(max(vocab_size, 2))  # It is divided by, and log(1) is 0.
    return float(entropy / highest_entropy)


def bigram_bits(ids: np.ndarray, lengths: np.ndarray, vocab_size: int) -> np.ndarray | None:
    """The bits of each line under a bigram model fitted to the other four fifths of the lines.

    `ids` are those of all the lines, end to end, and `lengths` says how many each line has.
    """
    line_count = len(lengths)
    if line_count < _FOLDS or not len(ids):
        return None
    line_of_token = np.repeat(np.arange(line_count), lengths)  # Lengths 2, 3 → 0, 0, 1, 1, 1.
    starts_line = np.diff(line_of_token, prepend=-1) > 0  # Wherever that number goes up.
    fold_of_token = line_of_token * _FOLDS // line_count  # The first fifth of the lines is fold 0, and so on.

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
        line_start_id = self._id_count
        self._context_count = self._id_count + 1
        previous_ids = np.roll(ids, 1)
        self._contexts = np.where(starts_line, line_start_id, previous_ids)

        # Pack each (context, id) into one integer, so that `unique` can number the distinct pairs.
        packed_pairs = self._contexts * self._context_count + ids
        distinct_pairs, self._pair_of_token = np.unique(packed_pairs, return_inverse=True)
        self._context_of_pair = distinct_pairs // self._context_count

    def probabilities(self, is_tested: np.ndarray) -> np.ndarray:
        """Each tested token's probability, under a model fitted to the untested ones.

        The model is absolute discounting: each seen pair gives up a little of its count, and what a context's pairs
        give up is shared among all ids by their frequency.
        """
        is_fitted = ~is_tested
        id_counts = np.bincount(self._ids[is_fitted], minlength=self._id_count)
        pair_counts = np.bincount(self._pair_of_token[is_fitted], minlength=len(self._context_of_pair))
        context_counts = np.bincount(self._contexts[is_fitted], minlength=self._context_count)
        # For each context, how many different ids were seen after it.
        contexts_of_seen_pairs = self._context_of_pair[pair_counts > 0]
        distinct_followers = np.bincount(contexts_of_seen_pairs, minlength=self._context_count)

        ids = self._ids[is_tested]
        pairs = self._pair_of_token[is_tested]
        contexts = self._contexts[is_tested]
        smoothed_total = is_fitted.sum() + _PSEUDOCOUNT * self._id_count
        unigram = (id_counts[ids] + _PSEUDOCOUNT) / smoothed_total
        discounted = np.maximum(pair_counts[pairs] - _DISCOUNT, 0)
        handed_back = _DISCOUNT * distinct_followers[contexts] * unigram
        times_context_seen = context_counts[contexts]
        bigram = (discounted + handed_back) / np.maximum(times_context_seen, 1)
        return np.where(times_context_seen > 0, bigram, unigram)
