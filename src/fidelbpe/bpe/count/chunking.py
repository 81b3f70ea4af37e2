"""Cut texts into *chunks*: a word with the space before it and any marks around it.

That needs no regex and no copy. The splitting rule then runs once for each distinct chunk, to make its pieces.
"""

import numpy as np
import pyarrow as pa

from fidelbpe.text import geez, string_arrays
from fidelbpe.text.compiled import hot_helper, hot_loop

# By the low 12 bits of the characters whose first byte is 0xE1.
_IS_LETTER = np.zeros(0x1000, bool)
_IS_LETTER[[ord(sign) - 0x1000 for sign in geez.MAIN_BLOCK if sign.isalpha()]] = True


def chunks(texts: string_arrays.Texts, whole_runs: bool = False) -> tuple[pa.LargeStringArray, np.ndarray]:
    """Cut before the last character of each run of whitespace that text follows, as every word rule does.

    With `whole_runs`, cut before the first one. Returns the chunks and where each text's chunks begin.
    """
    data, offsets = string_arrays.buffers(texts)
    cuts, groups = np.empty(len(data) // 2 + len(offsets) + 1, np.int64), np.zeros(len(offsets), np.int64)
    _cut(data, offsets, whole_runs, cuts, groups)
    return string_arrays.from_buffers(data, cuts[: groups[-1] + 1]), groups


def are_plain_words(texts: string_arrays.Texts) -> np.ndarray:
    """Which chunks are only ASCII or common Ethiopic letters after at most one space. No word rule cuts those."""
    data, offsets = string_arrays.buffers(texts)
    result = np.empty(len(offsets) - 1, bool)
    _mark_plain(data, offsets, result)
    return result


@hot_loop
def _mark_plain(data: np.ndarray, offsets: np.ndarray, result: np.ndarray) -> None:
    for text in range(len(result)):
        at, end = offsets[text] + (data[offsets[text]] == 0x20), offsets[text + 1]
        while at < end:
            if data[at] == 0xE1 and _IS_LETTER[(data[at + 1] & 0x3F) << 6 | data[at + 2] & 0x3F]:
                at += 3
            elif 0x61 <= data[at] | 0x20 <= 0x7A:
                at += 1
            else:
                break
        result[text] = at == end


@hot_helper
def _is_space(data: np.ndarray, at: int) -> bool:
    """Whether the character at `at` is Unicode White_Space."""
    lead = data[at]
    if lead <= 0x20:
        return lead == 0x20 or 0x09 <= lead <= 0x0D
    if lead == 0xC2:
        return data[at + 1] == 0x85 or data[at + 1] == 0xA0
    if not 0xE1 <= lead <= 0xE3 or (data[at + 1] > 0x81 and data[at + 1] != 0x9A):
        return False
    point = (lead & 0xF) << 12 | (data[at + 1] & 0x3F) << 6 | data[at + 2] & 0x3F
    return 0x2000 <= point <= 0x200A or point in (0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000)


@hot_loop
def _cut(data: np.ndarray, offsets: np.ndarray, whole_runs: bool, cuts: np.ndarray, groups: np.ndarray) -> None:
    """`pending` is where to cut if text follows the current run of whitespace, or -1 outside a run."""
    size = 0
    for text in range(len(offsets) - 1):
        at, end, pending = offsets[text], offsets[text + 1], -1
        if at < end:
            cuts[size] = at
            size += 1
        while at < end:
            if pending < 0 and data[np.uint64(at)] == 0xE1 and data[np.uint64(at + 1)] != 0x9A:
                at += 3  # Within an Ethiopic word, which is where most of the time goes.
                continue
            if _is_space(data, at):
                pending = pending if whole_runs and pending >= 0 else at
            elif pending >= 0:
                if pending > offsets[text]:
                    cuts[size] = pending
                    size += 1
                pending = -1
            at += 1 if data[at] < 0x80 else 2 if data[at] < 0xE0 else 3 if data[at] < 0xF0 else 4
        groups[text + 1] = size
    cuts[size] = len(data)
