"""A corpus as token ids, in the files that pretraining reads."""

import io
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from fidelbpe import storage
from fidelbpe.storage import digests, folders, outputs, versioned
from fidelbpe.storage.urls import join

MANIFEST = "manifest.json"
CARD = "README.md"
SPLITS = ("train", "heldout")

_SHARD_NAME = re.compile(r"(?:train|heldout)-\d{5,}\.(?:parquet|bin|idx)")
_CARD_TEXT = f"Token ids made by fidelbpe. {MANIFEST} has the counts.\n"
# The key `configs` with its indented lines, and our sentence. A card with anything else has been edited.
_OUR_CARD = re.compile(rb"---\nconfigs:\n(?:[- ] .*\n)+---\n\n" + re.escape(_CARD_TEXT.encode()))
_MEGATRON_MARK = b"MMIDIDX\x00\x00"
_MEGATRON_VERSION = 1
_MEGATRON_TYPE_CODES = {"uint8": 1, "uint16": 8, "int32": 4}


@dataclass(frozen=True)
class SplitSize:
    documents: int
    tokens: int


@dataclass(frozen=True)
class SourceShards:
    name: str
    share: float  # Of the training tokens, as the config's weights ask for it.
    splits: dict[str, SplitSize]
    languages: dict[str, dict[str, SplitSize]]  # Each has its splits. Text with no label is `und`.
    shards: dict[str, SplitSize]  # By name, such as train-00000.


@dataclass(frozen=True)
class TokenizerUsed:
    name: str
    sha256: str
    vocab_size: int


@dataclass(frozen=True)
class ShardManifest:
    """The fields are the keys of manifest.json."""

    tokenizer: TokenizerUsed
    start_ids: list[int]
    eos_id: int
    file_format: str
    dtype: str
    splits: dict[str, SplitSize]
    sources: list[SourceShards]
    # For .bin shards, a weight and a shard's name by turns, as Megatron takes them.
    blend: list[str] | None
    heldout_blend: list[str] | None
    files: dict[str, str]  # The digest of each.


def total(sizes: Iterable[SplitSize]) -> SplitSize:
    documents = 0
    tokens = 0
    for size in sizes:
        documents += size.documents
        tokens += size.tokens
    return SplitSize(documents=documents, tokens=tokens)


def blend_of(sources: Sequence[SourceShards], split: str) -> list[str]:
    """A source's share is spread over its shards by their tokens."""
    blend = []
    for source in sources:
        for name, size in source.shards.items():
            if name.startswith(split) and source.share > 0:
                weight = source.share * size.tokens / source.splits[split].tokens
                blend += [f"{weight:.6g}", name]
    return blend


def shard_name(split: str, number: int) -> str:
    return f"{split}-{number:05}"


def dtype_for(file_format: str, vocab_size: int) -> str:
    """Megatron's files get the smallest type that fits. Parquet packs any, and PyTorch has little use for uint16."""
    if file_format == "parquet":
        return "int32"
    if vocab_size <= 2**8:
        return "uint8"
    if vocab_size <= 2**16:
        return "uint16"
    return "int32"


def as_files(
    ids: np.ndarray, lengths: np.ndarray, *, source: str, langs: list[str | None], file_format: str, dtype: str
) -> dict[str, bytes]:
    """The content of a shard, by suffix. `ids` has every document's ids, one after another."""
    little_endian = np.dtype(dtype).newbyteorder("<")
    ids = ids.astype(little_endian)
    offsets = np.concatenate([[0], np.cumsum(lengths)])  # Lengths of 3, 2 give 0, 3, 5.
    if file_format == "parquet":
        return {"parquet": _parquet(ids, offsets, source=source, langs=langs)}
    byte_offsets = offsets[:-1] * ids.itemsize
    return {"bin": ids.tobytes(), "idx": _megatron_index(lengths, byte_offsets, dtype)}


def _parquet(ids: np.ndarray, offsets: np.ndarray, *, source: str, langs: list[str | None]) -> bytes:
    table = pa.table(
        {
            "input_ids": pa.ListArray.from_arrays(offsets, ids),
            "source": pa.repeat(source, len(langs)),
            "lang": pa.array(langs, pa.string()),
        }
    )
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


def is_name_of_ours(name: str) -> bool:
    """Whether a folder of shards may have a file of this name."""
    return name in (MANIFEST, CARD) or bool(_SHARD_NAME.fullmatch(name))


def our_files(folder: str) -> set[str]:
    """What an earlier run or a killed one left in the folder."""
    ours = outputs.half_written_files(folder)
    manifest = versioned.read_if_sound(join(folder, MANIFEST)) or {}
    if "token_shards" not in manifest:
        return ours
    ours.add(MANIFEST)
    for name in storage.names(folder):
        # An unfinished manifest lists no files.
        is_listed = "files" not in manifest or name in manifest["files"]
        if _SHARD_NAME.fullmatch(name) and is_listed:
            ours.add(name)
    card = storage.read_if_there(join(folder, CARD)) or b""
    if _OUR_CARD.fullmatch(card):
        ours.add(CARD)
    return ours


def check_output(folder: str) -> None:
    """The folder may hold what an earlier or a killed run left there, and nothing else."""
    outputs.check_free(folder, ours=our_files(folder))
    folders.check_writable(folder, flag="--output")


def is_written(folder: str, manifest: ShardManifest) -> bool:
    """Whether the folder has these very shards already, and is finished."""
    file_digests = dict(manifest.files)
    for name, data in _descriptions(manifest).items():
        file_digests[name] = digests.sha256(data)
    return our_files(folder) == set(file_digests) and storage.match_digests(folder, file_digests)


@contextmanager
def writing(folder: str, manifest: ShardManifest) -> Iterator[str]:
    """A draft folder to put the manifest's shards in. They then take the place of an earlier run's."""
    ours = our_files(folder)
    outputs.check_free(folder, ours=ours)  # Files may have come since the plan was made.
    # Without a card, `datasets` would read whatever shards are there. This one names a file that never is.
    stand_ins = {
        MANIFEST: versioned.dumps_versioned({"token_shards": "unfinished"}),
        CARD: _dataset_card({"train": "unfinished.parquet"}),
    }
    with outputs.replacing(folder, ours=ours, stand_ins=stand_ins) as draft:
        yield draft
        for name, data in _descriptions(manifest).items():
            storage.write(join(draft, name), data)


def _descriptions(manifest: ShardManifest) -> dict[str, bytes]:
    """The files that go beside the shards."""
    files = {MANIFEST: versioned.dumps_versioned({"token_shards": "finished", **asdict(manifest)})}
    if manifest.file_format == "parquet":
        patterns = {split: f"{split}-*.parquet" for split, size in manifest.splits.items() if size.documents}
        files[CARD] = _dataset_card(patterns)
    return files


def _dataset_card(pattern_by_split: dict[str, str]) -> bytes:
    """A README.md whose header tells `datasets` which files make which split."""
    data_files = [{"split": split, "path": pattern} for split, pattern in pattern_by_split.items()]
    header = yaml.safe_dump({"configs": [{"config_name": "default", "data_files": data_files}]})
    return f"---\n{header}---\n\n{_CARD_TEXT}".encode()
