"""A corpus as token ids, in the files that pretraining reads."""

import io
import re
import struct
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from fidelbpe import storage
from fidelbpe.errors import InputError
from fidelbpe.storage import versioned
from fidelbpe.storage.urls import join

MANIFEST = "manifest.json"
CARD = "README.md"
SPLITS = ("train", "heldout")

_SHARD_NAME = re.compile(r"(?:train|heldout)-\d{5,}\.(?:parquet|bin|idx)")
_MEGATRON_MARK = b"MMIDIDX\x00\x00"
_MEGATRON_VERSION = 1
_MEGATRON_TYPE_CODES = {"uint8": 1, "uint16": 8, "int32": 4}


@dataclass(frozen=True)
class SplitSize:
    documents: int
    tokens: int


@dataclass(frozen=True)
class TokenizerUsed:
    name: str
    sha256: str
    vocab_size: int


@dataclass(frozen=True)
class ShardManifest:
    """The fields are the keys of manifest.json."""

    tokenizer: TokenizerUsed
    eos_id: int
    file_format: str
    dtype: str
    splits: dict[str, SplitSize]
    files: dict[str, str]  # The digest of each.


def dtype_for(file_format: str, vocab_size: int) -> str:
    """Megatron's files get the smallest type that fits. Parquet packs any, and PyTorch has little use for uint16."""
    if file_format == "parquet":
        return "int32"
    if vocab_size <= 2**8:
        return "uint8"
    if vocab_size <= 2**16:
        return "uint16"
    return "int32"


def as_files(ids: np.ndarray, lengths: np.ndarray, *, file_format: str, dtype: str) -> dict[str, bytes]:
    """The content of a shard, by suffix. `ids` has every document's ids, one after another."""
    little_endian = np.dtype(dtype).newbyteorder("<")
    ids = ids.astype(little_endian)
    offsets = np.concatenate([[0], np.cumsum(lengths)])  # Lengths of 3, 2 give 0, 3, 5.
    if file_format == "parquet":
        return {"parquet": _parquet(ids, offsets)}
    byte_offsets = offsets[:-1] * ids.itemsize
    return {"bin": ids.tobytes(), "idx": _megatron_index(lengths, byte_offsets, dtype)}


def _parquet(ids: np.ndarray, offsets: np.ndarray) -> bytes:
    table = pa.table({"input_ids": pa.ListArray.from_arrays(offsets, ids)})
    buffer = io.BytesIO()
    pq.write_table(table, buffer, compression="zstd")
    return buffer.getvalue()


def _megatron_index(lengths: np.ndarray, byte_offsets: np.ndarray, dtype: str) -> bytes:
    """The content of an .idx file. Megatron lets a document have several sequences, and here each has one."""
    sequence_count = len(lengths)
    document_bounds = np.arange(sequence_count + 1, dtype="<i8")
    type_code = _MEGATRON_TYPE_CODES[dtype]
    header = struct.pack("<QBQQ", _MEGATRON_VERSION, type_code, sequence_count, len(document_bounds))
    parts = [
        _MEGATRON_MARK,
        header,
        lengths.astype("<i4").tobytes(),
        byte_offsets.astype("<i8").tobytes(),
        document_bounds.tobytes(),
    ]
    return b"".join(parts)


def check_output(folder: str) -> None:
    """The folder may hold what an earlier or a killed run left there, and nothing else."""
    if storage.kind(folder) == "file":
        raise InputError(f"{folder} is a file. Name a folder with --output.")
    names = [name for name in storage.names(folder) if not name.startswith(".")]
    if not names:
        return
    manifest = versioned.read_if_sound(join(folder, MANIFEST)) or {}
    has_only_our_names = all(_SHARD_NAME.fullmatch(name) or name in (MANIFEST, CARD) for name in names)
    if "token_shards" not in manifest or not has_only_our_names:
        raise InputError(f"{folder} has other files in it. Name a new folder with --output.")


def begin(folder: str) -> None:
    """Until `finish`, the manifest says that the shards are not to be trained on."""
    versioned.write(join(folder, MANIFEST), {"token_shards": "unfinished"})


def finish(folder: str, manifest: ShardManifest) -> None:
    """Remove what an earlier run left, and say that the shards are whole."""
    for name in storage.names(folder):
        is_old_shard = _SHARD_NAME.fullmatch(name) and name not in manifest.files
        is_old_card = name == CARD
        is_draft = name.endswith(storage.UNFINISHED)
        if is_old_shard or is_old_card or is_draft:
            storage.remove(join(folder, name))
    if manifest.file_format == "parquet":
        storage.write(join(folder, CARD), _dataset_card(manifest.splits).encode())
    versioned.write(join(folder, MANIFEST), {"token_shards": "finished", **asdict(manifest)})


def _dataset_card(splits: dict[str, SplitSize]) -> str:
    """A README.md whose header tells `datasets` which files make which split."""
    data_files = []
    for split, size in splits.items():
        if size.documents:
            data_files.append({"split": split, "path": f"{split}-*.parquet"})
    header = yaml.safe_dump({"configs": [{"config_name": "default", "data_files": data_files}]})
    return f"---\n{header}---\n\nToken ids made by fidelbpe. {MANIFEST} has the counts.\n"
