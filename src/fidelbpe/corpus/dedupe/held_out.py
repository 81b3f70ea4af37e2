"""Choosing the documents to hold out from training.

Each document has a *draw*, a random number that its words and the seed fix. It is held out if that is under the share
that was asked for. So it stays on its side as text is added, and the order of the files makes no difference.
"""

import numpy as np
import polars as pl

# That share of a small source is too little to measure on, so a larger one is taken from the *opening* of its files.
_DOCUMENTS_IN_AN_OPENING = 200
SHARE_OF_OPENINGS = 0.1
# A source with more documents than this in its openings is not small.
_MOST_OPENING_DOCUMENTS = 2000

# The constants of SplitMix64. Other values would move documents across the held-out split.
_SEED_STEP = 0x9E3779B97F4A7C15
_MIXING_FACTORS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
_MIXING_SHIFT = np.uint64(31)
_BITS_IN_A_FLOAT = 53


def choose(
    fingerprints: np.ndarray, *, is_kept: np.ndarray, sources: np.ndarray, files: np.ndarray, share: float, seed: int
) -> np.ndarray:
    """For each document, whether it is held out. `sources` and `files` have a number for where each is from."""
    if not share:
        return np.zeros(len(fingerprints), bool)
    draw_of = draws(fingerprints, seed)
    is_chosen = draw_of < share
    is_in_an_opening = _places_in_files(files) < _DOCUMENTS_IN_AN_OPENING
    kept_sources = np.unique(sources[is_kept])

    # Dropped copies take part, since the order of the files decides which copy is kept.
    for source in kept_sources:
        opening_documents = np.flatnonzero(is_in_an_opening & (sources == source))
        distinct_count = len(np.unique(fingerprints[opening_documents]))
        if distinct_count <= _MOST_OPENING_DOCUMENTS:
            is_chosen[opening_documents] |= draw_of[opening_documents] < SHARE_OF_OPENINGS
    # All the copies of a document go to the same side. Otherwise training would see held-out text.
    is_held_out = is_kept & np.isin(fingerprints, fingerprints[is_chosen])

    # A tiny source may be chosen whole. Its highest draw then stays, so that there is something to train on.
    for source in kept_sources:
        is_in_source = is_kept & (sources == source)
        if is_held_out[is_in_source].all():
            highest_draw = draw_of[is_in_source].max()
            is_held_out[draw_of == highest_draw] = False
    return is_held_out


def _places_in_files(files: np.ndarray) -> np.ndarray:
    """How many documents of its file come before each document. Files of 7, 7, 9, 9, 9 give 0, 1, 0, 1, 2."""
    documents = pl.DataFrame({"file": files})
    places = documents.select(pl.int_range(pl.len(), dtype=pl.UInt32).over("file"))
    return places.to_series().to_numpy()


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
