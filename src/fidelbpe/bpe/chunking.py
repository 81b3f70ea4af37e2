"""Cut texts at whitespace without copying them, so that slower work is done once per distinct chunk."""

import numpy as np
import pyarrow as pa
from numba import njit

from fidelbpe import strings


def chunks(texts: strings.Texts, whole_runs: bool = False) -> tuple[pa.LargeStringArray, np.ndarray]:
    """Cut before the last character of each run of whitespace that text follows, as every word rule does.

    With `whole_runs`, cut before the first one. Returns the chunks and where each text's chunks begin.
    """
    data, offsets = strings.buffers(texts)
    cuts, groups = _cut(data, offsets, whole_runs)
    return strings.from_buffers(data, cuts), groups


@njit(cache=True, nogil=True, inline="always")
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


@njit(cache=True, nogil=True)
def _cut(data: np.ndarray, offsets: np.ndarray, whole_runs: bool) -> tuple[np.ndarray, np.ndarray]:
    """`pending` is where to cut if text follows the current run of whitespace, or -1 outside a run."""
    cuts = np.empty(len(data) // 2 + len(offsets) + 1, np.int64)
    groups = np.zeros(len(offsets), np.int64)
    size = 0
    for text in range(len(offsets) - 1):
        at, end, pending = offsets[text], offsets[text + 1], -1
        if at < end:
            cuts[size] = at
            size += 1
        while at < end:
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
    return cuts[: size + 1], groups
