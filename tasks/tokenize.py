"""The stage tokenize: from a prepared corpus to token shards."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from prefect import task

from fidelbpe import storage
from fidelbpe.bpe import encoder
from fidelbpe.corpus import token_shards
from fidelbpe.corpus.shards import Deduplicated
from fidelbpe.corpus.token_shards import SplitSize
from fidelbpe.extension.framing import Framing
from fidelbpe.storage.checkpoints import Ref, Result
from fidelbpe.storage.urls import join
from fidelbpe.tasks.runtime.caching import OPTIONS, Effect, Workspace, checkpointed, effect
from fidelbpe.text.language_codes import UNKNOWN
from fidelbpe.tokenizer.stored import StoredModel

_LOST_SHARE = 0.2


@dataclass(frozen=True)
class TokenShard:
    files: dict[str, Ref]  # By suffix.
    languages: dict[str, SplitSize]

    @property
    def size(self) -> SplitSize:
        return token_shards.total(self.languages.values())


@dataclass(frozen=True)
class Tokenized(Result):
    source: str
    splits: dict[str, TokenShard]  # `train`, `heldout` or both.
    text_tokens: int  # Without the tokens around the documents.
    unknown_tokens: int
    text_bytes: int
    lost_bytes: int  # Of the documents in which many tokens are unknown.

    def files_as(self, number: int) -> dict[str, Ref]:
        """The files by their names in the output folder, such as train-00003.parquet for the batch with number 3."""
        files = {}
        for split, shard in self.splits.items():
            for suffix, file in shard.files.items():
                files[f"{token_shards.shard_name(split, number)}.{suffix}"] = file
        return files


@task(name="tokenize", **OPTIONS)
@checkpointed
def tokenize(
    workspace: Workspace, batch: Deduplicated, *, source: str, model: StoredModel, framing: Framing, file_format: str
) -> Tokenized:
    """Encode one batch's documents, each between its framing ids."""
    backend = model.open().backend
    dtype = token_shards.dtype_for(file_format, framing.vocab_size)
    documents = batch.in_order()
    # `ids` has all the documents' tokens end to end, and `lengths` says how many each document has.
    ids, lengths = encoder.encode(backend, documents["text"])
    text_tokens = len(ids)
    unknown_tokens = encoder.count_unknown(backend, documents["text"], ids)
    document_bytes = documents["text"].str.len_bytes().to_numpy().astype(np.int64)
    lost_bytes = document_bytes[_is_lost(ids, lengths, unknown_id=backend.unknown_id)].sum()
    ids, lengths = _framed(ids, lengths, framing)

    splits = {}
    split_names = documents["split"].unique().sort()  # "heldout", "train" or both.
    for split in split_names:
        is_document_in_split = (documents["split"] == split).to_numpy()
        is_token_in_split = is_document_in_split.repeat(lengths)
        split_ids = ids[is_token_in_split]
        split_lengths = lengths[is_document_in_split]
        langs = documents["lang"].filter(is_document_in_split)
        contents = token_shards.as_files(
            split_ids, split_lengths, source=source, langs=langs.to_list(), file_format=file_format, dtype=dtype
        )
        files = {suffix: workspace.checkpoint.put(f"{split}.{suffix}", data) for suffix, data in contents.items()}
        splits[split] = TokenShard(files, languages=_sizes_by_language(langs, split_lengths))
    return Tokenized(
        source,
        splits,
        text_tokens=text_tokens,
        unknown_tokens=unknown_tokens,
        text_bytes=int(document_bytes.sum()),
        lost_bytes=int(lost_bytes),
    )


def _is_lost(ids: np.ndarray, lengths: np.ndarray, *, unknown_id: int | None) -> np.ndarray:
    """One unknown token can stand for a whole word, so a language can be lost in a small share of the tokens."""
    unknown_positions = np.flatnonzero(ids == unknown_id)
    documents = np.searchsorted(np.cumsum(lengths), unknown_positions, side="right")
    return np.bincount(documents, minlength=len(lengths)) > _LOST_SHARE * lengths


def _sizes_by_language(langs: pl.Series, lengths: np.ndarray) -> dict[str, SplitSize]:
    rows = pl.DataFrame({"lang": langs.fill_null(UNKNOWN), "length": lengths.astype(np.int64)})
    totals = rows.group_by("lang").agg(documents=pl.len(), tokens=pl.col("length").sum()).sort("lang")
    return {lang: SplitSize(documents=documents, tokens=tokens) for lang, documents, tokens in totals.rows()}


def _framed(ids: np.ndarray, lengths: np.ndarray, framing: Framing) -> tuple[np.ndarray, np.ndarray]:
    document_ends = np.cumsum(lengths)
    ids = np.insert(ids, document_ends, framing.eos_id)
    lengths = lengths + 1
    for start_id in reversed(framing.start_ids):
        document_starts = np.cumsum(lengths) - lengths
        ids = np.insert(ids, document_starts, start_id)
        lengths = lengths + 1
    return ids, lengths


@task(name="tokenize-deliver", **OPTIONS)
@effect
def deliver(workspace: Workspace, batch: Tokenized, number: int, *, folder: str) -> Effect:
    """Copy one batch's shards to the output folder."""
    files = batch.files_as(number)
    file_digests = {name: file.sha256 for name, file in files.items()}
    if storage.match_digests(folder, file_digests):
        return Effect(was_done_already=True)
    for name, file in files.items():
        storage.write(join(folder, name), file.read())
    return Effect(was_done_already=False)
