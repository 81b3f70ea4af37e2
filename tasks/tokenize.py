"""The stage that turns a prepared corpus into token shards."""

from dataclasses import dataclass

from fidelbpe import storage
from fidelbpe.bpe import encoder
from fidelbpe.corpus import shards, token_shards
from fidelbpe.corpus.shards import Split
from fidelbpe.storage.checkpoints import Checkpoint, Ref, Result
from fidelbpe.storage.urls import join
from fidelbpe.tasks.stage_task import checkpointed, effect
from fidelbpe.tokenizer.stored import StoredModel


@dataclass(frozen=True)
class TokenShard:
    files: dict[str, Ref]  # By suffix.
    documents: int
    tokens: int


@dataclass(frozen=True)
class Tokenized(Result):
    sides: dict[str, TokenShard]  # `train`, `heldout` or both.

    def named(self, number: int) -> dict[str, Ref]:
        return {
            f"{side}-{number:05}.{suffix}": ref for side, one in self.sides.items() for suffix, ref in one.files.items()
        }


@checkpointed("tokenize")
def tokenize(checkpoint: Checkpoint, pack: Split, model: StoredModel, eos_id: int, file_format: str) -> Tokenized:
    """Encode one pack's documents, with EOS after each."""
    backend, documents, sides = model.open().backend, shards.in_order(pack), {}
    ids, lengths = token_shards.with_ends(*encoder.encode(backend, documents["text"]), eos_id)
    for side in documents["split"].unique().sort():
        is_own = (documents["split"] == side).to_numpy()
        own_ids, dtype = ids[is_own.repeat(lengths)], token_shards.dtype_for(file_format, backend.size)
        files = token_shards.as_files(own_ids, lengths[is_own], file_format, dtype)
        stored = {suffix: checkpoint.put(f"{side}.{suffix}", data) for suffix, data in files.items()}
        sides[side] = TokenShard(stored, int(is_own.sum()), len(own_ids))
    return Tokenized(sides)


def _already_there(shard: Tokenized, number: int, folder: str) -> Result | None:
    return (
        Result()
        if storage.match_digests(folder, {name: ref.sha256 for name, ref in shard.named(number).items()})
        else None
    )


@effect("tokenize", is_done=_already_there)
def deliver(shard: Tokenized, number: int, folder: str) -> Result:
    """Copy one pack's shards to the output folder."""
    for name, ref in shard.named(number).items():
        storage.write(join(folder, name), ref.read())
    return Result()
