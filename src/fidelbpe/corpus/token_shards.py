"""A corpus as token ids, in the files that pretraining reads."""

import io
import re
import struct
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from fidelbpe import storage
from fidelbpe.errors import InputError
from fidelbpe.storage import versioned
from fidelbpe.storage.urls import join
from fidelbpe.storage.versioned import Json

MANIFEST, CARD = "manifest.json", "README.md"
_SHARD = re.compile(r"(?:train|heldout)-\d{5,}\.(?:parquet|bin|idx)")
_MEGATRON_MARK, _MEGATRON_VERSION = b"MMIDIDX\x00\x00", 1
_MEGATRON_TYPE_CODES = {"uint8": 1, "uint16": 8, "int32": 4}


def dtype_for(file_format: str, vocab_size: int) -> str:
    """Megatron's files get the smallest type that fits. Parquet packs any, and PyTorch has little use for uint16."""
    if file_format == "parquet":
        return "int32"
    return next(name for name in _MEGATRON_TYPE_CODES if vocab_size - 1 <= np.iinfo(name).max)


def with_ends(ids: np.ndarray, lengths: np.ndarray, end: int) -> tuple[np.ndarray, np.ndarray]:
    return np.insert(ids, np.cumsum(lengths), end), lengths + 1


def as_files(ids: np.ndarray, lengths: np.ndarray, file_format: str, dtype: str) -> dict[str, bytes]:
    """The content of a shard, by suffix. Each document is a row, or a sequence."""
    ids, offsets = ids.astype(np.dtype(dtype).newbyteorder("<")), np.concatenate([[0], np.cumsum(lengths)])
    if file_format == "parquet":
        buffer = io.BytesIO()
        pq.write_table(pa.table({"input_ids": pa.ListArray.from_arrays(offsets, ids)}), buffer, compression="zstd")
        return {"parquet": buffer.getvalue()}
    header = struct.pack("<QBQQ", _MEGATRON_VERSION, _MEGATRON_TYPE_CODES[dtype], len(lengths), len(lengths) + 1)
    arrays = (
        lengths.astype("<i4"),
        (offsets[:-1] * ids.itemsize).astype("<i8"),
        np.arange(len(lengths) + 1, dtype="<i8"),
    )
    return {"bin": ids.tobytes(), "idx": b"".join([_MEGATRON_MARK, header, *(array.tobytes() for array in arrays)])}


def check_output(folder: str) -> None:
    """The folder may hold what an earlier or a killed run left there, and nothing else."""
    if storage.kind(folder) == "file":
        raise InputError(f"{folder} is a file. Name a folder with --output.")
    names = [name for name in storage.names(folder) if not name.startswith(".")]
    is_ours = "token_shards" in (versioned.read_if_sound(join(folder, MANIFEST)) or {})
    if names and not (is_ours and all(_SHARD.fullmatch(name) or name in (MANIFEST, CARD) for name in names)):
        raise InputError(f"{folder} has other files in it. Name a new folder with --output.")


def begin(folder: str) -> None:
    """Until `finish`, the manifest says that the shards are not to be trained on."""
    versioned.write(join(folder, MANIFEST), {"token_shards": "unfinished"})


def finish(folder: str, manifest: Json, shards: Mapping[str, str]) -> None:
    """`shards` has the digest of each file. Those of an earlier run that this one lacks are removed."""
    for name in storage.names(folder):
        if (_SHARD.fullmatch(name) and name not in shards) or name == CARD or name.endswith(storage.UNFINISHED):
            storage.remove(join(folder, name))
    if manifest["file_format"] == "parquet":
        # This tells `datasets` which files make which split.
        splits = [
            {"split": side, "path": f"{side}-*.parquet"}
            for side, counts in manifest["splits"].items()
            if counts["documents"]
        ]
        header = yaml.safe_dump({"configs": [{"config_name": "default", "data_files": splits}]})
        storage.write(
            join(folder, CARD), f"---\n{header}---\n\nToken ids made by fidelbpe. {MANIFEST} has the counts.\n".encode()
        )
    versioned.write(join(folder, MANIFEST), {"token_shards": "finished", **manifest, "files": dict(shards)})
