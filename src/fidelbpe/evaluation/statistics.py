"""The statistics behind the metrics."""

import numpy as np

from fidelbpe.storage.versioned import Json

_RENYI_ORDER = 2.5
_FOLDS = 5
_DISCOUNT = 0.75
_RESAMPLES = 1000
_MAX_CLUSTERS = 500


def renyi_efficiency(ids: np.ndarray, vocab_size: int) -> float:
    """How evenly the vocabulary is used, from 0 to 1."""
    shares = np.bincount(ids) / max(len(ids), 1)
    return float(np.log((shares**_RENYI_ORDER).sum() or 1) / (1 - _RENYI_ORDER) / np.log(max(vocab_size, 2)))


def bigram_bits(ids: np.ndarray, lengths: np.ndarray, vocab_size: int) -> np.ndarray | None:
    """The bits of each line under a bigram model fitted to the other four fifths of the lines."""
    if len(lengths) < _FOLDS or not len(ids):
        return None
    start = max(vocab_size, int(ids.max()) + 1)
    line = np.repeat(np.arange(len(lengths)), lengths)
    previous = np.where(np.diff(line, prepend=-1) > 0, start, np.roll(ids, 1))
    pairs, pair = np.unique(previous * (start + 1) + ids, return_inverse=True)
    bits = np.zeros(len(ids))
    for fold in range(_FOLDS):
        test = line * _FOLDS // len(lengths) == fold
        pair_counts = np.bincount(pair[~test], minlength=len(pairs))
        seen = np.bincount(previous[~test], minlength=start + 1)[previous[test]]
        kinds = np.bincount(pairs[pair_counts > 0] // (start + 1), minlength=start + 1)[previous[test]]
        unigram = (np.bincount(ids[~test], minlength=start)[ids[test]] + 0.5) / ((~test).sum() + 0.5 * start)
        smoothed = (np.maximum(pair_counts[pair[test]] - _DISCOUNT, 0) + _DISCOUNT * kinds * unigram) / np.maximum(
            seen, 1
        )
        bits[test] = -np.log2(np.where(seen > 0, smoothed, unigram))
    return np.bincount(line, bits, len(lengths))


def difference(ours: np.ndarray, theirs: np.ndarray, documents: np.ndarray) -> Json:
    """sum(ours) / sum(theirs) - 1, with a 95% paired bootstrap interval over documents."""
    cluster = np.unique(documents, return_inverse=True)[1] % _MAX_CLUSTERS
    mine, other = np.bincount(cluster, ours), np.bincount(cluster, theirs)
    picks = np.random.default_rng(0).integers(len(mine), size=(_RESAMPLES, len(mine)))
    low, high = np.quantile(mine[picks].sum(1) / np.maximum(other[picks].sum(1), 1) - 1, [0.025, 0.975])
    return {"estimate": float(mine.sum() / max(other.sum(), 1) - 1), "low": float(low), "high": float(high)}


def change(difference: Json | None) -> str:
    if not difference:
        return ""
    return f"{difference['estimate']:+.1%} ({difference['low']:+.1%} to {difference['high']:+.1%})"
