import polars as pl

from fidelbpe.config.cleaning import Normalize
from fidelbpe.corpus import shards
from fidelbpe.corpus.clean import languages, normalization
from fidelbpe.corpus.shards import Cleaned, Shard
from fidelbpe.storage.checkpoints import Checkpoint
from fidelbpe.tasks.stage_task import checkpointed
from fidelbpe.text import unicode_scripts

_SAMPLED_DOCUMENTS = 200


@checkpointed("normalize")
def normalize(checkpoint: Checkpoint, shard: Shard, lang: str | None, settings: Normalize) -> Cleaned:
    """Label, clean and filter one shard. `lang` is the one that its source states."""
    documents = shard.file.table().with_columns(pl.col("lang").fill_null(pl.lit(lang, pl.String)))
    if settings.detects and documents["lang"].has_nulls():
        documents = documents.with_columns(pl.col("lang").fill_null(languages.detect(documents["text"])))
    texts, rules = normalization.normalize_labelled(documents, settings)
    reason = normalization.drop_reason(settings, documents["lang"].drop_nulls().unique().sort().to_list())
    judged = documents.with_columns(text=texts).with_columns(reason=reason)
    kept = judged.filter(pl.col("reason").is_null()).drop("reason")
    rejects = judged.select("id", "reason").drop_nulls()
    return Cleaned(
        shard=shards.stored(checkpoint, "documents", kept),
        rejects=checkpoint.put_table("rejects", rejects),
        dropped=shards.count_reasons(rejects),
        drop_examples=shards.examples_of_drops(judged),
        rules=rules,
        scripts=unicode_scripts.mix(kept["text"]),
        languages=_language_mix(kept, is_labelled=settings.detects and not lang),
    )


def _language_mix(documents: pl.DataFrame, is_labelled: bool) -> dict[str, int]:
    """The documents in each language: by their labels if those were detected, or else judging by a sample."""
    step = 1 if is_labelled else len(documents) // _SAMPLED_DOCUMENTS + 1
    found = documents["lang"] if is_labelled else languages.detect(documents["text"].gather_every(step))
    return {lang: count * step for lang, count in sorted(found.value_counts().rows())}
