import polars as pl

from fidelbpe.config.cleaning import Normalize
from fidelbpe.corpus import normalization, shards
from fidelbpe.corpus.shards import Cleaned, Shard
from fidelbpe.storage.checkpoints import Checkpoint
from fidelbpe.tasks.stage_task import checkpointed
from fidelbpe.text import unicode_scripts


@checkpointed("normalize")
def normalize(checkpoint: Checkpoint, shard: Shard, settings: Normalize) -> Cleaned:
    """Clean and filter one shard."""
    documents = shard.file.table()
    texts, rules = normalization.normalize(documents["text"], settings)
    judged = documents.with_columns(text=texts).with_columns(reason=normalization.drop_reason(settings))
    kept = judged.filter(pl.col("reason").is_null()).drop("reason")
    rejects = judged.select("id", "reason").drop_nulls()
    return Cleaned(
        shard=shards.stored(checkpoint, "documents", kept),
        rejects=checkpoint.put_table("rejects", rejects),
        dropped=shards.count_reasons(rejects),
        rules=rules,
        scripts=unicode_scripts.mix(kept["text"]),
    )
