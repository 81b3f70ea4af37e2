"""tokenizer.fbpe: a BPE tokenizer.json with its merges stored as ids. docs/releases.md has the layout.

Of the vocabulary, only the *atoms* are stored: the tokens that no merge makes. The merges rebuild the rest.
"""

import hashlib
import itertools
import json
import lzma
import struct
from collections.abc import Iterable, Sequence

from fidelbpe.errors import InputError
from fidelbpe.storage.versioned import Json
from fidelbpe.tokenizer.forms.form import CannotHold, Export, Files, Form

FILE = "tokenizer.fbpe"
VERSION = 1
_MAGIC = b"FBPE"
_PREFIX = struct.Struct("<4sB32s")  # The magic, the version, and the SHA-256 of the body that follows.
_BYTES_PER_ID = 3
_ID_LIMIT = 256**_BYTES_PER_ID
_MAX_UNPACKED_MB = 256
_MAX_UNPACKED_BYTES = _MAX_UNPACKED_MB * 1_000_000
_XZ_FILTER = {"id": lzma.FILTER_LZMA2, "preset": 9 | lzma.PRESET_EXTREME, "dict_size": 1024 * 1024, "lc": 0, "pb": 0}


# Packing


def pack(tokenizer_json: Json) -> bytes:
    model = dict(tokenizer_json["model"])
    vocab = model.pop("vocab")
    merges = model.pop("merges")
    merged_tokens = {left + right for left, right in merges}
    atoms = {token: token_id for token, token_id in vocab.items() if token not in merged_tokens}
    left_ids = [vocab[left] for left, _ in merges]
    right_ids = [vocab[right] for _, right in merges]
    header = {"tokenizer": tokenizer_json | {"model": model}, "atoms": atoms, "merges": len(merges)}

    # Merges with equal counts come in order of their left ids, so the steps between those often compress better.
    body_with_steps = _body(header | {"steps": True}, lefts=_steps_between(left_ids), rights=right_ids)
    body_with_ids = _body(header | {"steps": False}, lefts=left_ids, rights=right_ids)
    body = min(body_with_steps, body_with_ids, key=len)
    checksum = hashlib.sha256(body).digest()
    return _PREFIX.pack(_MAGIC, VERSION, checksum) + body


def _steps_between(ids: Sequence[int]) -> list[int]:
    """Each id's difference from the one before: 5, 7, 7 → 5, 2, 0. A negative difference wraps around."""
    pairs = itertools.pairwise([0, *ids])
    return [(current - previous) % _ID_LIMIT for previous, current in pairs]


def _body(header: Json, *, lefts: Sequence[int], rights: Sequence[int]) -> bytes:
    header_line = json.dumps(header, ensure_ascii=False, separators=(",", ":")) + "\n"
    payload = header_line.encode() + _to_planes(lefts) + _to_planes(rights)
    return lzma.compress(payload, check=lzma.CHECK_NONE, filters=[_XZ_FILTER])


def _to_planes(numbers: Sequence[int]) -> bytes:
    """All the top bytes, then the middle bytes, then the low bytes. xz predicts these better than whole numbers."""
    top_plane = bytes((number >> 16) & 0xFF for number in numbers)
    middle_plane = bytes((number >> 8) & 0xFF for number in numbers)
    # Low bytes are more alike among numbers that share their other two bytes, so they are grouped by those.
    grouped_numbers = sorted(numbers, key=_upper_bytes)
    low_plane = bytes(number & 0xFF for number in grouped_numbers)
    return top_plane + middle_plane + low_plane


def _upper_bytes(number: int) -> int:
    return number >> 8


# Unpacking


def unpack(data: bytes) -> str:
    """The tokenizer.json, as text."""
    return json.dumps(_unpacked_document(data))


def _unpacked_document(data: bytes) -> Json:
    body = _checked_body(data)
    payload = lzma.LZMADecompressor().decompress(body, max_length=_MAX_UNPACKED_BYTES)
    header_line, _, planes = payload.partition(b"\n")
    header = json.loads(header_line)

    merge_count = header["merges"]
    right_start = _BYTES_PER_ID * merge_count
    left_ids = _from_planes(planes[:right_start], merge_count)
    right_ids = _from_planes(planes[right_start:], merge_count)
    if header["steps"]:
        # What was stored is the steps between the ids, so they are added up: 5, 2, 0 → 5, 7, 7.
        left_ids = [total % _ID_LIMIT for total in itertools.accumulate(left_ids)]

    document = header["tokenizer"]
    id_pairs = zip(left_ids, right_ids, strict=True)
    document["model"] |= _vocab_and_merges(header["atoms"], id_pairs)
    return document


def _checked_body(data: bytes) -> bytes:
    if not data.startswith(_MAGIC) or len(data) < _PREFIX.size:
        raise InputError("it is damaged, or is not a packed tokenizer.")
    _, version, checksum = _PREFIX.unpack_from(data)
    if version != VERSION:
        raise InputError(f"it is damaged, or has format version {version}, which needs a newer fidelbpe.")
    body = data[_PREFIX.size :]
    if hashlib.sha256(body).digest() != checksum:
        raise InputError("it is damaged: its checksum doesn't match.")
    return body


def _from_planes(planes: bytes, count: int) -> list[int]:
    """The reverse of `_to_planes`."""
    top_plane = planes[:count]
    middle_plane = planes[count : 2 * count]
    low_plane = planes[2 * count : 3 * count]
    numbers = [(top << 16) | (middle << 8) for top, middle in zip(top_plane, middle_plane, strict=True)]
    # Sorting by these two bytes gives the order in which the low bytes were written.
    grouped_positions = sorted(range(count), key=lambda position: numbers[position])
    for position, low in zip(grouped_positions, low_plane, strict=True):
        numbers[position] |= low
    return numbers


def _vocab_and_merges(atoms: dict[str, int], id_pairs: Iterable[tuple[int, int]]) -> Json:
    """Replay the merges. The token that each one makes takes the lowest id that is still free."""
    token_by_id = {token_id: token for token, token_id in atoms.items()}
    merges = []
    free_id = 0
    total_length = 0
    for left_id, right_id in id_pairs:
        left = token_by_id[left_id]
        right = token_by_id[right_id]
        # Each merge can double a token's length, so a tiny file could ask for any amount of memory.
        total_length += len(left) + len(right)
        if total_length > _MAX_UNPACKED_BYTES:
            raise InputError(f"its tokens are over the limit of {_MAX_UNPACKED_MB} MB.")
        while free_id in token_by_id:
            free_id += 1
        token_by_id[free_id] = left + right
        merges.append([left, right])
    vocab = {token: token_id for token_id, token in token_by_id.items()}
    return {"vocab": vocab, "merges": merges}


# The form


def _write(export: Export) -> Files:
    document = export.bpe().document
    vocab = document["model"]["vocab"]
    merges = document["model"]["merges"]
    merged_ids = [vocab[left + right] for left, right in merges]
    ids_ascend = all(earlier < later for earlier, later in itertools.pairwise(merged_ids))
    if not ids_ascend:
        raise CannotHold("it needs each merge to make a new token, in the order of their ids")
    return {FILE: pack(document)}


def _is_a_copy(files: Files, export: Export) -> bool:
    return _unpacked_document(files[FILE]) == export.bpe().document


FORM = Form(names=(FILE,), write=_write, is_a_copy=_is_a_copy)
