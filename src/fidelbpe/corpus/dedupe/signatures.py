"""What duplicates are judged on: a text's *key* for exact copies, and its MinHash for near ones.

Both are made from the *folded* text, which has lost the punctuation of its sentences and has one letter for those that
sound alike. It keeps signs, operators, brackets and decimal points. *Strict* folding joins only the letters that sound
alike in both Amharic and Tigrinya, since ሓደ and ሃደ are two words in Tigrinya. *Loose* folding joins all of Amharic's.
It is for the MinHash of a text that is longer than a word or two.

A text's *fingerprint* stands for its words alone, with no punctuation at all. It decides whether the text is held out,
and later runs know by it what a release has seen, so no fingerprint may ever change.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from fidelbpe.text import geez, string_arrays
from fidelbpe.text.compiled import compiled, hot_helper, hot_loop

# A MinHash has a value for each permutation, and is cut into bands of a few values each.
PERMUTATIONS = 128
_VALUES_PER_BAND = 6
BANDS = PERMUTATIONS // _VALUES_PER_BAND
SKETCH_BANDS = 8
_SHINGLE_LENGTH = 5

_SHORTEST_LOOSE_TEXT = 20
# In Amharic, the first and fourth orders also sound the same in the rows of ሀ and አ.
_FOURTH_TO_FIRST_ORDER = {"ሃ": "ሀ", "ኣ": "አ"}
_BASIC_PLANE = range(0x10000)
_SURROGATES = range(0xD800, 0xE000)
_SPACE = ord(" ")
_DROPPED = -1
# These belong to a sentence at the edge of a word, and to a number or a formula inside one, as in 1.5 or a!=b.
_ASCII_MARKS = r"""[.,:;!?'"]"""
# These always belong to a sentence: quotation marks, and the stops and commas of other scripts.
_OTHER_MARKS = r"[\p{Initial_Punctuation}\p{Final_Punctuation}\p{Terminal_Punctuation}፠„‚…¿¡&&\P{ASCII}]"
_SPACES = r"[\p{Separator}\p{Control}]"
_MARK = -2  # In a table, for the _ASCII_MARKS.
_LAST_ASCII = 0x7F
_EQUALS_SIGN = ord("=")
_EXCLAMATION_MARK = ord("!")
_DOUBLE_QUOTE = ord('"')
_SINGLE_QUOTE = ord("'")
_ZERO = ord("0")
_NINE = ord("9")

# 2⁶⁴ divided by the golden ratio. The top bits of a product with it depend on every bit of the other factor.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXING_SHIFT = np.uint64(29)
_TO_TOP_32_BITS = np.uint64(32)
_TO_TOP_16_BITS = np.uint64(48)
_LARGEST_32_BITS = 0xFFFFFFFF


class _FoldedTexts(NamedTuple):
    """The code points of text i are points[offsets[i]:offsets[i + 1]]."""

    points: np.ndarray
    offsets: np.ndarray


class _Permutations(NamedTuple):
    """Permutation i takes a 32-bit number x to x * factors[i] + addends[i]."""

    factors: np.ndarray
    addends: np.ndarray


def keys(texts: pl.Series) -> np.ndarray:
    """For each text, 64 bits that are equal for texts that are equal after strict folding."""
    strict = _strict_table()
    return _hash_each(_folded(texts, short_table=strict, long_table=strict))


def fingerprints(texts: pl.Series) -> np.ndarray:
    """For each text, 64 bits that are equal for texts with the same words."""
    table = _words_table()
    return _hash_each(_folded(texts, short_table=table, long_table=table))


def line_fingerprints(texts: pl.Series, min_characters: int) -> pl.DataFrame:
    """The `fingerprint` of each line that is long enough, with its document's `row`."""
    lines_by_document = texts.str.split("\n").to_frame("text")
    numbered = lines_by_document.with_row_index("row")
    lines = numbered.explode("text")  # (0, ["a", "b"]) → (0, "a"), (0, "b")
    long_lines = lines.filter(pl.col("text").str.len_chars() >= min_characters)
    fingerprint_of_line = pl.Series(fingerprints(long_lines["text"]))
    return long_lines.select("row", fingerprint=fingerprint_of_line)


def minhashes(texts: pl.Series, bands: int) -> np.ndarray:
    """A row for each text, with as much of its MinHash as that many bands need."""
    # The last few values belong to no band, but they count when two whole MinHashes are compared.
    length = PERMUTATIONS if bands == BANDS else bands * _VALUES_PER_BAND
    folded = _folded(texts, short_table=_strict_table(), long_table=_loose_table())
    return _minhash_each(folded, _permutations(length))


def band_keys(minhash: np.ndarray) -> np.ndarray:
    """A number for each text and band, which is equal for texts that agree on the whole band."""
    bands = minhash.shape[1] // _VALUES_PER_BAND
    end_of_bands = bands * _VALUES_PER_BAND
    keys = np.zeros((len(minhash), bands), np.uint64)
    for place_in_band in range(_VALUES_PER_BAND):
        # One value from every band at once: columns 0, 6, 12, ..., then 1, 7, 13, ...
        keys += minhash[:, place_in_band:end_of_bands:_VALUES_PER_BAND]
        keys *= _GOLDEN
    return (keys >> _TO_TOP_32_BITS).astype(np.uint32)


def sketches(texts: pl.Series) -> np.ndarray:
    """Each text's first few band keys. A near copy is likely to share at least one of them."""
    return band_keys(minhashes(texts, SKETCH_BANDS))


def _folded(texts: pl.Series, *, short_table: np.ndarray, long_table: np.ndarray) -> _FoldedTexts:
    """Fold the texts of a word or two by one table, and the rest by the other."""
    points, offsets = string_arrays.code_points(texts)
    folded = _FoldedTexts(np.empty_like(points), np.zeros_like(offsets))
    _fold_each(points, offsets, short_table, long_table, folded)
    return folded


@cache
def _strict_table() -> np.ndarray:
    table = _sentence_table()
    _fold_letters(table, geez.HOMOPHONES["tigrinya"])
    return table


@cache
def _loose_table() -> np.ndarray:
    table = _sentence_table()
    homophones = geez.HOMOPHONES["amharic"] | _FOURTH_TO_FIRST_ORDER
    # ሓ → ሃ → ሀ
    plainest_letters = {letter: _FOURTH_TO_FIRST_ORDER.get(plain, plain) for letter, plain in homophones.items()}
    _fold_letters(table, plainest_letters)
    return table


@cache
def _words_table() -> np.ndarray:
    table = _spacing_table()
    table[_matching(r"\p{Punctuation}")] = _SPACE
    _fold_letters(table, geez.HOMOPHONES["tigrinya"])
    return table


def _sentence_table() -> np.ndarray:
    table = _spacing_table()
    table[_matching(_OTHER_MARKS)] = _SPACE
    table[_matching(_ASCII_MARKS)] = _MARK
    table[_matching(r"\p{Dash_Punctuation}")] = ord("-")  # Any dash may be a minus sign.
    return table


def _spacing_table() -> np.ndarray:
    """What each code point of the Basic Multilingual Plane is folded to, with all that is visible left as it is."""
    table = np.arange(len(_BASIC_PLANE), dtype=np.int32)
    table[_matching(_SPACES)] = _SPACE
    table[_matching(r"\p{Format}")] = _DROPPED
    return table


def _fold_letters(table: np.ndarray, plain_letters: dict[str, str]) -> None:
    for letter, plain_letter in plain_letters.items():
        table[ord(letter)] = ord(plain_letter)


def _matching(pattern: str) -> np.ndarray:
    """For each code point of the Basic Multilingual Plane, whether it matches."""
    return _basic_characters().str.contains(pattern).to_numpy()


@cache
def _basic_characters() -> pl.Series:
    # A surrogate can't be put in a string column, and so can't turn up in a text either.
    return pl.Series([" " if point in _SURROGATES else chr(point) for point in _BASIC_PLANE])


def _permutations(count: int) -> _Permutations:
    """The same permutations in every run, made from the hashes of "0", "1", "2" and so on."""
    names = pl.Series([str(number) for number in range(count)])
    seeds = string_arrays.hashes(names)
    low_halves = seeds.astype(np.uint32)
    high_halves = (seeds >> _TO_TOP_32_BITS).astype(np.uint32)
    odd_factors = low_halves | 1  # An even factor would take two numbers to the same one.
    return _Permutations(factors=odd_factors, addends=high_halves)


@hot_loop
def _fold_each(
    points: np.ndarray, offsets: np.ndarray, short_table: np.ndarray, long_table: np.ndarray, folded: _FoldedTexts
) -> None:
    """Write each text as folded words that are parted by single spaces."""
    folded_points, folded_offsets = folded
    end = 0
    for text in range(len(offsets) - 1):
        text_points = points[offsets[text] : offsets[text + 1]]
        table = long_table if len(text_points) >= _SHORTEST_LOOSE_TEXT else short_table
        start = end
        # A space is written only with the letter after it, so that none leads, trails or repeats.
        owes_space = False
        is_an_equation = _has_equals_sign(text_points)
        for position, point in enumerate(text_points):
            folded_point = table[point] if point < len(table) else point
            if folded_point == _MARK:
                is_kept = is_an_equation or _is_in_a_formula(text_points, position, table)
                folded_point = point if is_kept else _SPACE
            if folded_point == _SPACE:
                owes_space = end > start
            elif folded_point != _DROPPED:
                if owes_space:
                    folded_points[end] = _SPACE
                    end += 1
                    owes_space = False
                folded_points[end] = folded_point
                end += 1

        # A text of nothing but punctuation stays as it is. Otherwise all such texts would be copies of each other.
        if end == start:
            for point in text_points:
                folded_points[end] = point
                end += 1
        folded_offsets[text + 1] = end


@hot_helper
def _has_equals_sign(points: np.ndarray) -> bool:
    """Then any mark may be an operator, as in y = n! and z = a ? b : c."""
    for point in points:  # noqa: SIM110  Numba can't compile a generator here.
        if point == _EQUALS_SIGN:
            return True
    return False


@hot_helper
def _is_in_a_formula(points: np.ndarray, position: int, table: np.ndarray) -> bool:
    """Whether the mark there is like those in 1.5, .5, 3:4, a!=b and 5!, and not like those in `"Yes," he said.`"""
    mark = points[position]
    before = points[position - 1] if position > 0 else _SPACE
    after = points[position + 1] if position + 1 < len(points) else _SPACE
    if mark == _EXCLAMATION_MARK and _ZERO <= before <= _NINE:
        return True
    if mark in (_DOUBLE_QUOTE, _SINGLE_QUOTE):
        return False
    # Ge'ez script is often typed with no space after a mark.
    if geez.FIRST_LETTER <= before <= geez.LAST_LETTER and after > _LAST_ASCII:
        return False
    return after >= len(table) or table[after] > _SPACE


@compiled
def _hash_each(texts: _FoldedTexts) -> np.ndarray:
    hashes = np.empty(len(texts.offsets) - 1, np.uint64)
    for text in range(len(hashes)):
        hashes[text] = _hash(texts.points, texts.offsets[text], texts.offsets[text + 1])
    return hashes


@compiled
def _minhash_each(texts: _FoldedTexts, permutations: _Permutations) -> np.ndarray:
    """Each text's MinHash: for each permutation, the least value of any of its shingles, hashed to 16 bits.

    A *shingle* is a run of five characters: "abcdef" has "abcde" and "bcdef".
    """
    points, offsets = texts
    factors, addends = permutations
    minhash = np.empty((len(offsets) - 1, len(factors)), np.uint16)
    least = np.empty(len(factors), np.uint32)
    for text in range(len(minhash)):
        start = offsets[text]
        end = offsets[text + 1]
        # A text that is shorter than a shingle is one shingle.
        last_shingle_start = max(end - _SHINGLE_LENGTH, start)

        least[:] = _LARGEST_32_BITS
        for shingle_start in range(start, last_shingle_start + 1):
            shingle_end = min(shingle_start + _SHINGLE_LENGTH, end)
            shingle = np.uint32(_hash(points, shingle_start, shingle_end) >> _TO_TOP_32_BITS)
            for permutation in range(len(factors)):
                permuted = np.uint32(shingle * factors[permutation] + addends[permutation])
                least[permutation] = min(least[permutation], permuted)

        for permutation in range(len(factors)):
            mixed = np.uint64(least[permutation]) * _GOLDEN
            minhash[text, permutation] = mixed >> _TO_TOP_16_BITS
    return minhash


@hot_helper
def _hash(points: np.ndarray, start: int, end: int) -> np.uint64:
    state = _GOLDEN
    for position in range(start, end):
        state ^= np.uint64(points[position])
        state *= _GOLDEN
        state ^= state >> _MIXING_SHIFT
    return state * _GOLDEN
