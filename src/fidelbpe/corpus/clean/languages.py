"""Telling the languages of Ge'ez script apart, by naive Bayes on runs of one to four letters.

languages.npz is the profile. `benchmarks/languages.py` learns it, and docs/normalization.md has its credits.
"""

from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from fidelbpe.text import string_arrays
from fidelbpe.text.compiled import compiled, hot_helper
from fidelbpe.text.language_codes import UNKNOWN

PROFILED = ("amh", "tir", "gez", "tig")
PROFILE = Path(__file__).with_suffix(".npz")
BUCKETS = 1 << 19
STEPS_PER_NAT = 16  # The profile holds each run's log-likelihood as one byte.
_LONGEST_RUN = 4
_LETTERS_READ = 600
_FEWEST_LETTERS = 4
# The runs overlap, so each letter's evidence is counted several times.
_LEAST_LEAD = 2 * STEPS_PER_NAT
# There is no open Blin text to learn from, but of these languages it alone writes the sound ŋ.
_BLIN_LETTER = "[ጘ-ጟⶓ-ⶖ]"
_GAP = 0x180


def detect(texts: pl.Series) -> pl.Series:
    """Each text's language, or `und` if it is too short, too close to call or mostly in another script."""
    starts = texts.str.head(_LETTERS_READ)
    scores, letters, others = _scores(*string_arrays.code_points(starts), _profile())
    ranked = np.sort(scores, axis=1)
    is_ethiopic = (letters >= _FEWEST_LETTERS) & (2 * letters >= others)
    best = np.where(is_ethiopic & (ranked[:, -1] - ranked[:, -2] >= _LEAST_LEAD), scores.argmax(axis=1), len(PROFILED))
    is_blin = is_ethiopic & (starts.str.count_matches(_BLIN_LETTER).to_numpy() * 200 > letters)
    return pl.Series("lang", [*PROFILED, UNKNOWN, "byn"]).gather(np.where(is_blin, len(PROFILED) + 1, best))


def run_counts(texts: pl.Series) -> np.ndarray:
    """How often each bucket's runs occur, for learning a profile."""
    points, offsets = string_arrays.code_points(texts)
    return np.bincount(_all_runs(points, offsets), minlength=BUCKETS)


@cache
def _profile() -> np.ndarray:
    with np.load(PROFILE) as stored:
        return np.ascontiguousarray(stored["weights"].T)


@hot_helper
def _runs(points: np.ndarray, buckets: np.ndarray) -> int:
    """Write the bucket of each run, and return how many there are. Whatever is no Ethiopic letter parts words."""
    recent, size = np.int64(_GAP + 1), 0
    for at in range(len(points) + 1):
        symbol = points[at] - 0x1200 if at < len(points) and 0x1200 <= points[at] <= 0x135A else _GAP
        if symbol == _GAP and recent & 0x1FF == _GAP + 1:
            continue
        recent = (recent << 9 | symbol + 1) & (1 << 9 * _LONGEST_RUN) - 1
        for length in range(1 + (symbol == _GAP), _LONGEST_RUN + 1):
            if recent >> 9 * (length - 1):
                buckets[size] = ((recent & (1 << 9 * length) - 1) * 0x2545F4914F6CDD1D >> 40) & BUCKETS - 1
                size += 1
    return size


@compiled
def _scores(points: np.ndarray, offsets: np.ndarray, profile: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each text's score in each language, its Ethiopic letters, and its letters of other scripts."""
    scores = np.zeros((len(offsets) - 1, profile.shape[1]), np.int32)
    letters, others = np.zeros(len(scores), np.int32), np.zeros(len(scores), np.int32)
    buckets = np.empty(_LONGEST_RUN * (_LETTERS_READ + 1), np.int32)
    for text in range(len(scores)):
        own = points[offsets[text] : offsets[text + 1]]
        for point in own:
            letters[text] += 0x1200 <= point <= 0x135A
            others[text] += 0x61 <= point | 0x20 <= 0x7A or 0xC0 <= point < 0x1200 or 0x3040 <= point < 0xD7B0
        for bucket in buckets[: _runs(own, buckets)]:
            for language in range(profile.shape[1]):
                scores[text, language] += profile[bucket, language]
    return scores, letters, others


@compiled
def _all_runs(points: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    buckets, size = np.empty(_LONGEST_RUN * (len(points) + len(offsets)), np.int32), 0
    for text in range(len(offsets) - 1):
        size += _runs(points[offsets[text] : offsets[text + 1]], buckets[size:])
    return buckets[:size]
