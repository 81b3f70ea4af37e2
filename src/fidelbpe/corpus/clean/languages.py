"""Telling the languages of Ge'ez script apart, by naive Bayes on n-grams of one to four letters.

Each n-gram is hashed to a bucket. The *profile*, languages.npz, has each bucket's log-likelihood in each language.
`benchmarks/languages.py` learns it, and docs/normalization.md has its credits.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from fidelbpe.corpus.clean import common_words
from fidelbpe.text import geez, string_arrays
from fidelbpe.text.compiled import compiled, hot_helper
from fidelbpe.text.language_codes import UNKNOWN

PROFILED = ("amh", "tir", "gez", "tig")
PROFILE = Path(__file__).with_suffix(".npz")
BUCKETS = 1 << 19
# A log-likelihood is stored as one byte, which counts these steps.
STEPS_PER_NAT = 16
LONGEST_NGRAM = 4

_CHARACTERS_READ = 600
_FEWEST_ETHIOPIC_LETTERS = 4
# An Ethiopic letter is a syllable, so it says as much as two letters of an alphabet.
_OTHER_LETTERS_PER_ETHIOPIC = 2
# How far the best language must be ahead. N-grams overlap, so each letter's evidence is counted several times.
_LEAST_LEAD = 2 * STEPS_PER_NAT

# There is no open Blin text to learn from, but of these languages it alone writes the sound ŋ.
# A text is Blin if more than one of its letters in 200 has that sound.
_BLIN = "byn"
_BLIN_LETTER = "[ጘ-ጟⶓ-ⶖ]"
_LETTERS_PER_BLIN_LETTER = 200

_ANSWERS = (*PROFILED, UNKNOWN, _BLIN)

# An n-gram is one number, made of a 9-bit symbol for each letter or word boundary. No symbol is 0.
_SYMBOL_BITS = 9
_BOUNDARY = 0x181
_HASH_FACTOR = 0x2545F4914F6CDD1D
_HASH_SHIFT = 40


class _LanguageScores(NamedTuple):
    """Each array has a row for each text."""

    by_language: np.ndarray
    ethiopic_letters: np.ndarray
    other_letters: np.ndarray


def detect(texts: pl.Series) -> pl.Series:
    """Each text's language, or `und` if it is too short, too close to call, in another script or in none of ours."""
    openings = texts.str.head(_CHARACTERS_READ)
    points, offsets = string_arrays.code_points(openings)
    scores = _score_each(points, offsets, _profile())

    is_long_enough = scores.ethiopic_letters >= _FEWEST_ETHIOPIC_LETTERS
    is_mostly_ethiopic = scores.ethiopic_letters * _OTHER_LETTERS_PER_ETHIOPIC >= scores.other_letters
    can_be_judged = is_long_enough & is_mostly_ethiopic

    ascending = np.sort(scores.by_language, axis=1)
    lead_over_second = ascending[:, -1] - ascending[:, -2]
    is_clear = lead_over_second >= _LEAST_LEAD

    # Naive Bayes knows only which language is nearest, however far that is.
    is_none_of_ours = common_words.are_too_few(common_words.count(points, offsets))

    blin_letters = openings.str.count_matches(_BLIN_LETTER).to_numpy()
    is_blin = blin_letters * _LETTERS_PER_BLIN_LETTER > scores.ethiopic_letters

    # Each answer is a position in `_ANSWERS`, and each line overrules those above it.
    answers = scores.by_language.argmax(axis=1)
    answers[~is_clear | is_none_of_ours] = _ANSWERS.index(UNKNOWN)
    answers[is_blin] = _ANSWERS.index(_BLIN)
    answers[~can_be_judged] = _ANSWERS.index(UNKNOWN)
    return pl.Series("lang", _ANSWERS).gather(answers)


@cache
def _profile() -> np.ndarray:
    """The weights, with a row for each bucket, so that an n-gram's weights in all languages lie together in memory."""
    with np.load(PROFILE) as stored:
        return np.ascontiguousarray(stored["weights"].T)


@compiled
def _score_each(points: np.ndarray, offsets: np.ndarray, profile: np.ndarray) -> _LanguageScores:
    text_count = len(offsets) - 1
    language_count = profile.shape[1]
    by_language = np.zeros((text_count, language_count), np.int32)
    ethiopic_letters = np.zeros(text_count, np.int32)
    other_letters = np.zeros(text_count, np.int32)
    # Room for one text's n-grams: one of each length ends at each character, and at the boundary after the last.
    buckets = np.empty(LONGEST_NGRAM * (_CHARACTERS_READ + 1), np.int32)

    for text in range(text_count):
        text_points = points[offsets[text] : offsets[text + 1]]
        for point in text_points:
            if _is_ethiopic_letter(point):
                ethiopic_letters[text] += 1
            elif _is_other_letter(point):
                other_letters[text] += 1

        ngram_count = hash_ngrams(text_points, buckets)
        for bucket in buckets[:ngram_count]:
            for language in range(language_count):
                by_language[text, language] += profile[bucket, language]
    return _LanguageScores(by_language, ethiopic_letters, other_letters)


@hot_helper
def hash_ngrams(points: np.ndarray, buckets: np.ndarray) -> int:
    """Write the bucket of each of a text's n-grams to `buckets`, and return how many there are.

    The text's start and end are word boundaries, and so is each stretch of anything but Ethiopic letters.
    """
    count = 0
    window = np.int64(_BOUNDARY)  # The latest symbols, with the newest in the lowest bits.
    for position in range(len(points) + 1):  # The extra position is the boundary at the text's end.
        if position < len(points) and _is_ethiopic_letter(points[position]):
            symbol = points[position] - geez.FIRST_LETTER + 1
            shortest = 1
        elif _last_symbols(window, 1) == _BOUNDARY:
            continue  # Several boundaries in a row count as one.
        else:
            symbol = _BOUNDARY
            shortest = 2  # A boundary alone says nothing about the language.

        window = _last_symbols((window << _SYMBOL_BITS) | symbol, LONGEST_NGRAM)
        for length in range(shortest, LONGEST_NGRAM + 1):
            # Near the text's start, the window holds too few symbols for the longer n-grams.
            oldest_symbols = window >> (_SYMBOL_BITS * (length - 1))
            has_enough_symbols = oldest_symbols != 0
            if has_enough_symbols:
                ngram = _last_symbols(window, length)
                buckets[count] = ((ngram * _HASH_FACTOR) >> _HASH_SHIFT) % BUCKETS
                count += 1
    return count


@hot_helper
def _last_symbols(window: int, length: int) -> int:
    mask = (1 << (_SYMBOL_BITS * length)) - 1
    return window & mask


@hot_helper
def _is_ethiopic_letter(point: int) -> bool:
    return geez.FIRST_LETTER <= point <= geez.LAST_LETTER


@hot_helper
def _is_other_letter(point: int) -> bool:
    """A rough test by ranges, which is enough to tell which script most of a text is in."""
    if point < 0x80:
        return 0x41 <= point <= 0x5A or 0x61 <= point <= 0x7A  # A to Z, or a to z.
    if point < geez.FIRST_LETTER:
        return point >= 0xC0  # Accented Latin, Greek, Cyrillic, Arabic, the scripts of India and more.
    return 0x3040 <= point < 0xD7B0  # Japanese, Chinese and Korean.
