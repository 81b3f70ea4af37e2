import polars as pl

from fidelbpe import scripts
from fidelbpe.config import Normalize
from fidelbpe.corpus import normalization, shards
from fidelbpe.jsonfile import Json
from fidelbpe.store import Job, Writer
from fidelbpe.tasks.checkpointing import checkpointed


@checkpointed("normalize", version=1)
def normalize(job: Job, out: Writer) -> Json:
    """Clean and filter one shard."""
    settings, documents = Normalize(**job.settings), shards.read(job.inputs["documents"])
    texts, rules = normalization.normalize(documents["text"], settings)
    judged = documents.with_columns(text=texts).with_columns(reason=normalization.drop_reason(settings))
    kept = judged.filter(pl.col("reason").is_null()).drop("reason")
    rejects = judged.select("id", "reason").drop_nulls()
    out.put_table(shards.DOCUMENTS, kept)
    out.put_table(shards.REJECTS, rejects)
    return {
        "documents": len(kept),
        "bytes": shards.text_bytes(kept),
        "dropped": shards.count_reasons(rejects),
        "rules": rules,
        "scripts": scripts.mix(kept["text"]),
    }
