"""Finding near copies, by locality-sensitive hashing.

Documents with the same key in a band share a *bucket*. Only documents that share a bucket have their MinHashes
compared. To bound its memory, a task takes only some of the bands, and keeps the MinHashes that it needs on disk.
"""

import math
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from fidelbpe.corpus.dedupe.signatures import BANDS, PERMUTATIONS
from fidelbpe.text.compiled import hot_helper, hot_loop

_DOCUMENTS_PER_TASK = 2_000_000
# In a crowded bucket, a document is compared only with the first member and the latest few, which keeps time linear.
_LATEST_MEMBERS_COMPARED = 8
_NO_BUCKET = -1
_NO_DOCUMENT = -1


class _BucketMembers(NamedTuple):
    """The documents that have joined each bucket so far, as a list that is linked from the latest to the first."""

    first: np.ndarray  # By bucket.
    latest: np.ndarray  # By bucket.
    previous: np.ndarray  # By document and band: the member that joined the same bucket just before.


def band_groups(documents: int) -> list[list[int]]:
    """The bands that each match task takes. A larger corpus gets more tasks, up to one for each band."""
    task_count = min(documents // _DOCUMENTS_PER_TASK + 1, BANDS)
    # The bands are dealt out in turn: two tasks take 0, 2, 4, ... and 1, 3, 5, ...
    return [list(range(task, BANDS, task_count)) for task in range(task_count)]


def buckets_of(keys: np.ndarray, is_first_copy: np.ndarray) -> np.ndarray:
    """Turn each document's key in each band into the number of its bucket, or -1 if no other document has that key.

    A later exact copy gets no bucket. Buckets are numbered on from band to band, so no two bands share one.
    """
    buckets = np.full(keys.shape, _NO_BUCKET, np.int32)
    documents = np.flatnonzero(is_first_copy)
    next_bucket = 0
    for band in range(keys.shape[1]):
        # From here on, a key is known by its position among the band's distinct keys.
        band_keys = keys[documents, band]
        _, key_of_document, uses_of_key = np.unique(band_keys, return_inverse=True, return_counts=True)
        shared_keys = np.flatnonzero(uses_of_key > 1)
        bucket_of_key = np.full(len(uses_of_key), _NO_BUCKET, np.int32)
        bucket_of_key[shared_keys] = next_bucket + np.arange(len(shared_keys))
        buckets[documents, band] = bucket_of_key[key_of_document]
        next_bucket += len(shared_keys)
    return buckets


def near_copies(buckets: np.ndarray, minhashes: Iterable[np.ndarray], threshold: float, protected: int) -> np.ndarray:
    """A row of (copy, original) for each document that shares `threshold` of its MinHash with an earlier document.

    `minhashes` has a row for every document, a batch at a time. The first `protected` documents never count as copies.
    """
    # A suspect is a document that has a bucket in at least one band.
    is_suspect = np.asarray(buckets.max(axis=1) != _NO_BUCKET)
    suspects = np.flatnonzero(is_suspect)
    if len(suspects) == 0:
        return np.empty((0, 2), np.int64)

    protected_suspects = int(np.count_nonzero(suspects < protected))
    # Within this block, the suspects are the only documents, and are numbered from 0.
    with _on_disk(minhashes, is_suspect) as suspect_minhashes:
        originals = _originals(
            buckets[suspects],
            suspect_minhashes,
            least_agreement=math.ceil(threshold * PERMUTATIONS),
            protected=protected_suspects,
        )

    # From the suspects' numbers back to the documents' own.
    is_copy = originals != _NO_DOCUMENT
    copy_numbers = suspects[is_copy]
    original_numbers = suspects[originals[is_copy]]
    return np.column_stack([copy_numbers, original_numbers])


@contextmanager
def _on_disk(minhashes: Iterable[np.ndarray], is_wanted: np.ndarray) -> Iterator[np.ndarray]:
    """The wanted documents' MinHashes, as one array that is mapped from a temporary file."""
    with tempfile.TemporaryFile(prefix="fidelbpe-") as file:
        start = 0
        for batch in minhashes:
            end = start + len(batch)
            wanted_rows = batch[is_wanted[start:end]]
            file.write(wanted_rows.tobytes())
            start = end
        file.flush()
        mapped = np.memmap(file, dtype=np.uint16, mode="r")
        yield np.asarray(mapped).reshape(-1, PERMUTATIONS)


def _originals(buckets: np.ndarray, minhashes: np.ndarray, *, least_agreement: int, protected: int) -> np.ndarray:
    """For each document, the earlier one that it copies, or -1."""
    bucket_count = buckets.max() + 1
    members = _BucketMembers(
        first=np.full(bucket_count, _NO_DOCUMENT, np.int32),
        latest=np.full(bucket_count, _NO_DOCUMENT, np.int32),
        previous=np.full(buckets.shape, _NO_DOCUMENT, np.int32),
    )
    originals = np.full(len(buckets), _NO_DOCUMENT, np.int32)
    _match_in_order(originals, buckets, members, minhashes, least_agreement=least_agreement, protected=protected)
    return originals


@hot_loop
def _match_in_order(
    originals: np.ndarray,
    buckets: np.ndarray,
    members: _BucketMembers,
    minhashes: np.ndarray,
    least_agreement: int,
    protected: int,
) -> None:
    """Fill in `originals`. A copy joins no bucket, so it can't become the original of another document."""
    for document in range(len(buckets)):
        if document >= protected:
            originals[document] = _find_original(document, buckets, members, minhashes, least_agreement)
        if originals[document] == _NO_DOCUMENT:
            _join_buckets(document, buckets, members)


@hot_loop
def _find_original(
    document: int, buckets: np.ndarray, members: _BucketMembers, minhashes: np.ndarray, least_agreement: int
) -> int:
    """A member of one of the document's buckets that is similar enough to it, or -1."""
    for band in range(buckets.shape[1]):
        bucket = buckets[document, band]
        if bucket == _NO_BUCKET or members.first[bucket] == _NO_DOCUMENT:
            continue

        first_member = members.first[bucket]
        if _agreement(minhashes, document, first_member) >= least_agreement:
            return first_member

        member = members.latest[bucket]
        for _ in range(_LATEST_MEMBERS_COMPARED):
            if member == first_member:
                break
            if _agreement(minhashes, document, member) >= least_agreement:
                return member
            member = members.previous[member, band]
    return _NO_DOCUMENT


@hot_helper
def _agreement(minhashes: np.ndarray, document: int, other_document: int) -> int:
    """On how many permutations the two documents have the same value."""
    agreement = 0
    for permutation in range(PERMUTATIONS):
        if minhashes[document, permutation] == minhashes[other_document, permutation]:
            agreement += 1
    return agreement


@hot_helper
def _join_buckets(document: int, buckets: np.ndarray, members: _BucketMembers) -> None:
    for band in range(buckets.shape[1]):
        bucket = buckets[document, band]
        if bucket == _NO_BUCKET:
            continue
        if members.first[bucket] == _NO_DOCUMENT:
            members.first[bucket] = document
        members.previous[document, band] = members.latest[bucket]
        members.latest[bucket] = document
