"""Cutting texts around numbers and between groups of digits, as SUPERBPE_PATTERN does.

That pattern looks ahead, which Polars can't do. Only ASCII digits are grouped.
"""

from functools import cache

import numpy as np
import pyarrow as pa

from fidelbpe.bpe.count.chunking import Cuts
from fidelbpe.text import string_arrays, unicode_scripts
from fidelbpe.text.compiled import hot_helper, hot_loop
from fidelbpe.text.string_arrays import CODE_POINT_COUNT, character_length, code_point_at

_DIGITS_IN_A_GROUP = 3
_ZERO = ord("0")
_NINE = ord("9")


def cut(texts: string_arrays.Texts) -> tuple[pa.LargeStringArray, np.ndarray]:
    """From "in 2016 we", the pieces "in ", "2", "016" and " we".

    Returns the pieces, and offsets such that text i has the pieces offsets[i]:offsets[i + 1].
    """
    data, offsets = string_arrays.buffers(texts)
    cuts = Cuts.with_room(parts=len(data), texts=len(offsets) - 1)
    _cut(data, offsets, _numeral_table(), cuts)
    return cuts.parts_of(data), cuts.first_parts


@cache
def _numeral_table() -> np.ndarray:
    is_numeral = np.zeros(CODE_POINT_COUNT, bool)
    for numeral in unicode_scripts.matching(r"\p{N}"):
        is_numeral[ord(numeral)] = True
    return is_numeral


@hot_loop
def _cut(data: np.ndarray, offsets: np.ndarray, is_numeral: np.ndarray, cuts: Cuts) -> None:
    piece_count = 0
    for row in range(len(offsets) - 1):
        start = offsets[row]
        end = offsets[row + 1]
        end_of_digits = start
        was_in_number = False
        position = start
        while position < end:
            is_in_number = is_numeral[code_point_at(data, position)]
            starts_a_piece = position == start or is_in_number != was_in_number
            if _is_digit(data[position]):
                if position >= end_of_digits:  # A run of digits starts here.
                    end_of_digits = _end_of_digits(data, position, end)
                # Groups are counted from the right.
                starts_a_piece |= (end_of_digits - position) % _DIGITS_IN_A_GROUP == 0
            if starts_a_piece:
                cuts.part_offsets[piece_count] = position
                piece_count += 1
            was_in_number = is_in_number
            position += character_length(data[position])
        cuts.first_parts[row + 1] = piece_count
    cuts.part_offsets[piece_count] = len(data)


@hot_helper
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _NINE


@hot_loop
def _end_of_digits(data: np.ndarray, position: int, end: int) -> int:
    while position < end and _is_digit(data[position]):
        position += 1
    return position
