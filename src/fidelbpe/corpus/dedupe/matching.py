"""Finding near copies. A task holds only its own bands' keys, and keeps the signatures that it needs on disk."""

import tempfile
from collections.abc import Iterable

import numpy as np

from fidelbpe.corpus.dedupe.signatures import BANDS, PERMUTATIONS
from fidelbpe.text.compiled import compiled

_DOCUMENTS_PER_TASK, _MOST_TASKS = 2_000_000, 21
# In a crowded bucket, a document meets only the first that stayed and the last few, which keeps time linear.
_NEIGHBOURS = 8


def band_groups(documents: int) -> list[list[int]]:
    """The bands that each match task takes. A larger corpus gets more tasks."""
    tasks = min(documents // _DOCUMENTS_PER_TASK + 1, _MOST_TASKS)
    return [list(range(first, BANDS, tasks)) for first in range(tasks)]


def buckets_of(keys: np.ndarray, is_first_copy: np.ndarray) -> np.ndarray:
    """Turn each document's key in each band into the number of its bucket, or -1 if it is alone there."""
    buckets, taken, distinct = np.full(keys.shape, -1, np.int32), 0, np.flatnonzero(is_first_copy)
    for band in range(keys.shape[1]):
        _, bucket, sizes = np.unique(keys[distinct, band], return_inverse=True, return_counts=True)
        numbers = np.where(sizes > 1, np.cumsum(sizes > 1) - 1 + taken, -1)
        buckets[distinct, band], taken = numbers[bucket], taken + int((sizes > 1).sum())
    return buckets


def near_copies(buckets: np.ndarray, minhashes: Iterable[np.ndarray], threshold: float, protected: int) -> np.ndarray:
    """Rows of (later, earlier) whose signatures agree enough. The first `protected` documents always stay."""
    is_suspect = np.asarray(buckets.max(axis=1) >= 0)
    suspects = np.flatnonzero(is_suspect)
    if not len(suspects):
        return np.empty((0, 2), np.int64)
    with tempfile.TemporaryFile(prefix="fidelbpe-") as file:
        start = 0
        for pack in minhashes:
            file.write(pack[is_suspect[start : start + len(pack)]].tobytes())
            start += len(pack)
        file.flush()
        signatures = np.asarray(np.memmap(file, np.uint16, "r", shape=(len(suspects), PERMUTATIONS)))
        least_agreement, kept = int(np.ceil(threshold * PERMUTATIONS)), int(np.searchsorted(suspects, protected))
        originals = _originals(buckets[suspects], signatures, least_agreement, kept)
    return np.stack([suspects[originals >= 0], suspects[originals[originals >= 0]]], axis=1)


@compiled
def _originals(buckets: np.ndarray, signatures: np.ndarray, least_agreement: int, protected: int) -> np.ndarray:
    """For each document in turn, the earlier one that it copies, or -1. Only those that stay join their buckets."""
    first, last = np.full((2, buckets.max() + 1), -1, np.int32)
    before, originals = np.full(buckets.shape, -1, np.int32), np.full(len(buckets), -1, np.int32)
    for later in range(len(buckets)):
        for band in range(buckets.shape[1]):
            bucket = buckets[later, band]
            if bucket < 0 or later < protected or originals[later] >= 0:
                continue
            earlier, following = first[bucket], last[bucket]
            for _ in range(_NEIGHBOURS + 1):
                if earlier < 0:
                    break
                agreement = 0
                for number in range(PERMUTATIONS):
                    agreement += signatures[later, number] == signatures[earlier, number]
                if agreement >= least_agreement:
                    originals[later] = earlier
                    break
                earlier = following if following != first[bucket] else -1
                following = before[earlier, band] if earlier >= 0 else -1
        for band in range(buckets.shape[1]):
            bucket = buckets[later, band]
            if bucket >= 0 and originals[later] < 0:
                before[later, band], last[bucket] = last[bucket], later
                first[bucket] = later if first[bucket] < 0 else first[bucket]
    return originals
