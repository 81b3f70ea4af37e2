"""tokenizer.fbpe: a BPE tokenizer.json with its merges stored as ids. docs/releases.md has the layout."""

import hashlib
import itertools
import json
import lzma
import struct
from collections.abc import Iterator, Sequence
from typing import Any

from fidelbpe.errors import InputError
from fidelbpe.tokenizer.forms.form import CannotHold, Export, Files, Form

FILE = "tokenizer.fbpe"
VERSION = 1
_MAGIC = b"FBPE"
_PREFIX = struct.Struct("<4sB32s")
_PLANES = 3
_ID_LIMIT = 1 << 8 * _PLANES
_MAX_UNPACKED_BYTES = 256_000_000
_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 9 | lzma.PRESET_EXTREME, "dict_size": 1 << 20, "lc": 0, "pb": 0}]


def pack(tokenizer_json: dict[str, Any]) -> bytes:
    document = tokenizer_json | {"model": dict(tokenizer_json["model"])}
    ids, merges = document["model"].pop("vocab"), document["model"].pop("merges")
    merged = {left + right for left, right in merges}
    atoms = {token: number for token, number in ids.items() if token not in merged}
    lefts, rights = [ids[left] for left, _ in merges], [ids[right] for _, right in merges]
    # Merges with equal counts come in order of their left id, which makes the steps small.
    steps = [(left - previous) % _ID_LIMIT for previous, left in itertools.pairwise([0, *lefts])]
    candidates = []
    for is_stepped in (True, False):
        header = {"tokenizer": document, "atoms": atoms, "merges": len(merges), "steps": is_stepped}
        text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
        payload = text + b"\n" + _planes(steps if is_stepped else lefts) + _planes(rights)
        candidates.append(lzma.compress(payload, check=lzma.CHECK_NONE, filters=_FILTERS))
    body = min(candidates, key=len)
    return _PREFIX.pack(_MAGIC, VERSION, hashlib.sha256(body).digest()) + body


def unpack(data: bytes) -> str:
    """The tokenizer.json, as text."""
    return json.dumps(_unpacked(data))


def _unpacked(data: bytes) -> dict[str, Any]:
    if not data.startswith(_MAGIC) or len(data) < _PREFIX.size:
        raise InputError("it is damaged, or is not a packed tokenizer.")
    _, version, checksum = _PREFIX.unpack_from(data)
    if version != VERSION:
        raise InputError(f"it is damaged, or has format version {version}, which needs a newer fidelbpe.")
    if hashlib.sha256(data[_PREFIX.size :]).digest() != checksum:
        raise InputError("it is damaged: its checksum doesn't match.")
    text, _, planes = lzma.LZMADecompressor().decompress(data[_PREFIX.size :], _MAX_UNPACKED_BYTES).partition(b"\n")
    header = json.loads(text)
    count = header["merges"]
    lefts, rights = _numbers(planes[: _PLANES * count], count), _numbers(planes[_PLANES * count :], count)
    if header["steps"]:
        lefts = [total % _ID_LIMIT for total in itertools.accumulate(lefts)]
    header["tokenizer"]["model"] |= _model(header["atoms"], zip(lefts, rights, strict=True))
    return header["tokenizer"]


def _model(atoms: dict[str, int], pairs: Iterator[tuple[int, int]]) -> dict[str, Any]:
    """Each merge takes the lowest id that is still free."""
    tokens = {number: token for token, number in atoms.items()}
    free = (number for number in itertools.count() if number not in tokens)
    merges, size = [], 0
    for left, right in pairs:
        if (size := size + len(tokens[left]) + len(tokens[right])) > _MAX_UNPACKED_BYTES:
            raise InputError(f"its tokens are over the limit of {_MAX_UNPACKED_BYTES // 10**6} MB.")
        merges.append([tokens[left], tokens[right]])
        tokens[next(free)] = tokens[left] + tokens[right]
    return {"vocab": {token: number for number, token in tokens.items()}, "merges": merges}


def _planes(numbers: Sequence[int]) -> bytes:
    """Top bytes, middle bytes, then low bytes grouped by the rest of their number, which xz predicts better."""
    top, middle = (bytes(number >> shift & 0xFF for number in numbers) for shift in (16, 8))
    return top + middle + bytes(number & 0xFF for number in sorted(numbers, key=lambda number: number >> 8))


def _numbers(planes: bytes, count: int) -> list[int]:
    top, middle, low = (planes[plane * count : (plane + 1) * count] for plane in range(_PLANES))
    numbers = [high << 16 | next_byte << 8 for high, next_byte in zip(top, middle, strict=True)]
    for at, byte in zip(sorted(range(count), key=numbers.__getitem__), low, strict=True):
        numbers[at] |= byte
    return numbers


def _write(export: Export) -> Files:
    document = export.bpe().document
    made = [document["model"]["vocab"][left + right] for left, right in document["model"]["merges"]]
    if any(earlier >= later for earlier, later in itertools.pairwise(made)):
        raise CannotHold("it needs each merge to make a new token, in the order of their ids")
    return {FILE: pack(document)}


def _is_a_copy(files: Files, export: Export) -> bool:
    return _unpacked(files[FILE]) == export.bpe().document


FORM = Form((FILE,), _write, is_a_copy=_is_a_copy)
