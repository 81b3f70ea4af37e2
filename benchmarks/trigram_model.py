"""A trigram model with Kneser-Ney smoothing. `language_model.py` tries it as a cheap stand-in for a transformer."""

import numpy as np

_ORDER = 3
_DISCOUNT = 0.8


class TrigramModel:
    """An *n-gram* is n ids packed into one number. Its *context* is all of them but the last."""

    def __init__(self, ids: np.ndarray, vocab_size: int) -> None:
        self._vocab_size = vocab_size
        # By length: the distinct n-grams in order, and their counts.
        self._tables = {_ORDER: np.unique(self._ngrams(ids, _ORDER), return_counts=True)}
        for length in range(_ORDER - 1, 0, -1):
            # A shorter n-gram counts once for each id that it has come after.
            longer_ngrams, _ = self._tables[length + 1]
            self._tables[length] = np.unique(longer_ngrams % vocab_size**length, return_counts=True)

    def bits(self, ids: np.ndarray) -> float:
        """What it needs for every id but the first."""
        probabilities = np.full(len(ids), 1 / self._vocab_size)
        for length in range(1, _ORDER + 1):
            probabilities = self._refined(probabilities, self._ngrams(ids, length), length)
        return -np.log2(probabilities[1:]).sum()

    def _refined(self, shorter_probabilities: np.ndarray, ngrams: np.ndarray, length: int) -> np.ndarray:
        """Each known n-gram gives up a little of its count, which is shared out as the shorter ones would."""
        known, counts = self._tables[length]
        known_contexts, starts, follower_counts = np.unique(
            known // self._vocab_size, return_index=True, return_counts=True
        )
        contexts = ngrams // self._vocab_size
        totals = _looked_up(contexts, keys=known_contexts, values=np.add.reduceat(counts, starts))
        given_up = _DISCOUNT * _looked_up(contexts, keys=known_contexts, values=follower_counts)
        kept = np.maximum(_looked_up(ngrams, keys=known, values=counts) - _DISCOUNT, 0)
        probabilities = (kept + given_up * shorter_probabilities) / np.maximum(totals, 1)
        return np.where(totals > 0, probabilities, shorter_probabilities)

    def _ngrams(self, ids: np.ndarray, length: int) -> np.ndarray:
        """The n-gram that ends with each id."""
        padded = np.pad(ids.astype(np.int64), (length - 1, 0), mode="edge")
        windows = np.lib.stride_tricks.sliding_window_view(padded, length)
        place_values = self._vocab_size ** np.arange(length)[::-1]
        return windows @ place_values


def _looked_up(wanted: np.ndarray, *, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The value for each wanted key, or 0 if it is not among the sorted keys."""
    rows = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[rows] == wanted, values[rows], 0)
