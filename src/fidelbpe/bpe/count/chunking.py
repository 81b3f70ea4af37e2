"""Cut texts into *chunks*: a word with the space before it and any marks around it.

That needs no regex and no copy. The splitting rule then runs once for each distinct chunk, to make its pieces.
The loops here read UTF-8 that Arrow has validated, so a lead byte always has its continuation bytes after it.
"""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fidelbpe.text import geez, string_arrays
from fidelbpe.text.compiled import hot_helper, hot_loop
from fidelbpe.text.string_arrays import character_length

_SPACE = ord(" ")
_TAB = ord("\t")
_CARRIAGE_RETURN = ord("\r")
_LOWERCASE_A = ord("a")
_LOWERCASE_Z = ord("z")
_LOWERCASE_BIT = 0x20
# The lead byte of U+1000 to U+1FFF, which take three bytes and include the main Ethiopic block.
_ETHIOPIC_LEAD = 0xE1
_ETHIOPIC_LENGTH = 3
_FIRST_POINT_OF_LEAD = 0x1000
_POINTS_OF_LEAD = 0x1000
# The only whitespace with that lead is the Ogham space, E1 9A 80.
_OGHAM_SECOND_BYTE = 0x9A
_NO_CUT = -1


def _ethiopic_letter_table() -> np.ndarray:
    is_letter = np.zeros(_POINTS_OF_LEAD, bool)
    for sign in geez.MAIN_BLOCK:
        is_letter[ord(sign) - _FIRST_POINT_OF_LEAD] = sign.isalpha()
    return is_letter


# By the low 12 bits of a character that starts with _ETHIOPIC_LEAD.
_IS_ETHIOPIC_LETTER = _ethiopic_letter_table()


class Cuts(NamedTuple):
    """Where a compiled loop cuts texts into parts."""

    part_offsets: np.ndarray  # The byte at which each part starts, and then the end of the last.
    first_parts: np.ndarray  # The number of each text's first part, and then the number of parts.

    @classmethod
    def with_room(cls, *, parts: int, texts: int) -> Self:
        return cls(np.empty(parts + 1, np.int64), np.zeros(texts + 1, np.int64))

    def parts_of(self, data: np.ndarray) -> pa.LargeStringArray:
        part_count = self.first_parts[-1]
        return string_arrays.from_buffers(data, self.part_offsets[: part_count + 1])


def chunks(texts: string_arrays.Texts, *, whole_runs: bool = False) -> tuple[pa.LargeStringArray, np.ndarray]:
    """Cut before the last whitespace character ahead of each word, as every word rule does: "a  b" → "a ", " b".

    With `whole_runs`, cut before the first: "a", "  b".
    Returns the chunks, and offsets such that text i has the chunks offsets[i]:offsets[i + 1].
    """
    data, offsets = string_arrays.buffers(texts)
    # A chunk has two bytes or more, unless it is the first of its text.
    text_count = len(offsets) - 1
    cuts = Cuts.with_room(parts=len(data) // 2 + text_count, texts=text_count)
    _cut(data, offsets, whole_runs, cuts)
    return cuts.parts_of(data), cuts.first_parts


def are_plain_words(texts: string_arrays.Texts) -> np.ndarray:
    """Which chunks are only ASCII or common Ethiopic letters after at most one space. No word rule cuts those."""
    data, offsets = string_arrays.buffers(texts)
    is_plain = np.empty(len(offsets) - 1, bool)
    _mark_plain_words(data, offsets, is_plain)
    return is_plain


@hot_loop
def _cut(data: np.ndarray, offsets: np.ndarray, whole_runs: bool, cuts: Cuts) -> None:
    chunk_count = 0
    for row in range(len(offsets) - 1):
        start = offsets[row]
        end = offsets[row + 1]
        if start < end:
            cuts.part_offsets[chunk_count] = start
            chunk_count += 1

        # Within a run of whitespace, this is where to cut if text follows.
        pending_cut = _NO_CUT
        position = start
        while position < end:
            if pending_cut == _NO_CUT and _is_surely_not_space(data, position):
                position += _ETHIOPIC_LENGTH
                continue
            if _is_space(data, position):
                if pending_cut == _NO_CUT or not whole_runs:
                    pending_cut = position
            elif pending_cut != _NO_CUT:
                if pending_cut > start:  # The text's start has begun a chunk already.
                    cuts.part_offsets[chunk_count] = pending_cut
                    chunk_count += 1
                pending_cut = _NO_CUT
            position += character_length(data[position])
        cuts.first_parts[row + 1] = chunk_count
    cuts.part_offsets[chunk_count] = len(data)


@hot_helper
def _is_surely_not_space(data: np.ndarray, position: int) -> bool:
    """A shortcut for Ethiopic letters, which are most of the text. It is true only of characters with their lead."""
    # An unsigned index spares Numba its test for a negative one.
    return data[np.uint64(position)] == _ETHIOPIC_LEAD and data[np.uint64(position + 1)] != _OGHAM_SECOND_BYTE


@hot_helper
def _is_space(data: np.ndarray, position: int) -> bool:
    """Whether the character there is Unicode White_Space."""
    lead = data[position]
    if lead <= _SPACE:
        return lead == _SPACE or _TAB <= lead <= _CARRIAGE_RETURN
    if lead == 0xC2:
        second = data[position + 1]
        return second == 0x85 or second == 0xA0  # U+0085 and U+00A0.
    # All other whitespace has three bytes, and starts with E1 9A, E2 80, E2 81 or E3 80.
    if not 0xE1 <= lead <= 0xE3:
        return False
    second = data[position + 1]
    if second > 0x81 and second != _OGHAM_SECOND_BYTE:
        return False
    point = ((lead & 0xF) << 12) | _low_12_bits(data, position)
    # The typographic spaces, then the Ogham space, two separators, and the narrow, mathematical and ideographic spaces.
    return 0x2000 <= point <= 0x200A or point in (0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000)


@hot_helper
def _low_12_bits(data: np.ndarray, position: int) -> int:
    """The low 12 bits of a three-byte character's code point. Its second and third bytes hold six each."""
    return ((data[position + 1] & 0x3F) << 6) | (data[position + 2] & 0x3F)


@hot_loop
def _mark_plain_words(data: np.ndarray, offsets: np.ndarray, is_plain: np.ndarray) -> None:
    """Walk over each chunk's letters. It is plain if they reach its end."""
    for row in range(len(is_plain)):
        position = offsets[row]
        end = offsets[row + 1]
        if data[position] == _SPACE:
            position += 1
        while position < end:
            lead = data[position]
            if lead == _ETHIOPIC_LEAD and _IS_ETHIOPIC_LETTER[_low_12_bits(data, position)]:
                position += _ETHIOPIC_LENGTH
            elif _LOWERCASE_A <= (lead | _LOWERCASE_BIT) <= _LOWERCASE_Z:  # An ASCII letter of either case.
                position += 1
            else:
                break
        is_plain[row] = position == end
