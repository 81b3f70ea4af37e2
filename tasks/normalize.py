"""The stage normalize: language labels, cleaning rules and filters."""

import polars as pl
from prefect import task

from fidelbpe.config.cleaning import Normalize
from fidelbpe.corpus import shards
from fidelbpe.corpus.clean import languages, normalization
from fidelbpe.corpus.shards import Cleaned, Shard
from fidelbpe.tasks.runtime.caching import OPTIONS, Workspace, checkpointed
from fidelbpe.text import unicode_scripts

_SAMPLED_DOCUMENTS = 200


@task(name="normalize", tags=["normalize"], **OPTIONS)
@checkpointed
def normalize(workspace: Workspace, shard: Shard, *, lang: str | None, settings: Normalize) -> Cleaned:
    """Label, clean and filter one shard. `lang` is the one that its source states."""
    documents = shard.file.table()
    documents = documents.with_columns(pl.col("lang").fill_null(pl.lit(lang, pl.String)))
    if settings.detects_language and documents["lang"].has_nulls():
        detected = languages.detect(documents["text"])
        documents = documents.with_columns(pl.col("lang").fill_null(detected))

    texts, rule_effects = normalization.normalize_labelled(documents, settings)
    documents = documents.with_columns(text=texts)

    labels = documents["lang"].drop_nulls().unique().sort().to_list()
    judged = documents.with_columns(reason=normalization.drop_reason(settings, labels))
    kept = judged.filter(pl.col("reason").is_null()).drop("reason")
    rejects = judged.select("id", "reason").drop_nulls()

    were_labels_detected = settings.detects_language and not lang
    language_mix = _count_labels(kept["lang"]) if were_labels_detected else _estimate_languages(kept["text"])
    return Cleaned(
        shard=shards.store(workspace.checkpoint, "documents", kept),
        rejects=workspace.checkpoint.put_table("rejects", rejects),
        dropped=shards.count_reasons(rejects),
        drop_examples=shards.examples_of_drops(judged),
        rules=rule_effects,
        scripts=unicode_scripts.letters_by_script(kept["text"]),
        languages=language_mix,
    )


def _count_labels(labels: pl.Series) -> dict[str, int]:
    return dict(sorted(labels.value_counts().rows()))


def _estimate_languages(texts: pl.Series) -> dict[str, int]:
    """The documents in each language, judging by a sample."""
    step = len(texts) // _SAMPLED_DOCUMENTS + 1
    in_sample = _count_labels(languages.detect(texts.gather_every(step)))
    return {lang: count * step for lang, count in in_sample.items()}
