"""One shard's documents labelled, cleaned and filtered, with the account of it."""

import polars as pl

from fidelbpe.config.cleaning import Normalize
from fidelbpe.corpus import quotes, shards
from fidelbpe.corpus.clean import filters, languages, normalization, quality
from fidelbpe.corpus.dedupe import recurring_lines
from fidelbpe.corpus.shards import Cleaned
from fidelbpe.storage.checkpoints import Checkpoint
from fidelbpe.text import unicode_scripts

_SAMPLED_DOCUMENTS = 200


def cleaned(documents: pl.DataFrame, checkpoint: Checkpoint, *, lang: str | None, settings: Normalize) -> Cleaned:
    """`lang` is the one that the documents' source states."""
    # A document keeps the language that its file gave it. Otherwise it gets its source's, or else a detected one.
    stated_lang = pl.lit(lang, pl.String)
    documents = documents.with_columns(pl.col("lang").fill_null(stated_lang))
    stated_langs = documents["lang"]
    if settings.detects_language and documents["lang"].has_nulls():
        detected = languages.detect(documents["text"])
        documents = documents.with_columns(pl.col("lang").fill_null(detected))

    texts, rule_effects = normalization.normalize_labelled(documents, settings)
    documents = documents.with_columns(text=texts)

    judged = filters.judged(documents, settings, stated_langs=stated_langs)
    kept = filters.kept(judged)
    step = len(kept) // _SAMPLED_DOCUMENTS + 1  # Each sampled document stands for this many.
    sample = kept.gather_every(step)

    would_change = {"dedupe.lines": recurring_lines.estimate_of_framed(kept["text"])}
    if not settings.quality:
        findings = quality.findings(sample["text"], stated_langs=sample["lang"])
        would_change["normalize.quality"] = findings["reason"].count() * step

    # The audit checks a stated language against the text, so stated labels can't be what it counts.
    were_labels_detected = settings.detects_language and not lang
    language_mix = _count_labels(kept["lang"]) if were_labels_detected else _estimate_languages(sample["text"], step)
    return Cleaned(
        shard=shards.store(checkpoint, "documents", kept),
        rejects=checkpoint.put_table("rejects", filters.rejects(judged)),
        dropped=shards.count_reasons(judged),
        drop_examples=quotes.for_each_reason(judged),
        rules=rule_effects,
        scripts=unicode_scripts.letters_by_script(kept["text"]),
        languages=language_mix,
        would_change=would_change,
    )


def _count_labels(labels: pl.Series) -> dict[str, int]:
    counts = labels.value_counts()
    return dict(sorted(counts.rows()))  # Each row is (label, count).


def _estimate_languages(sample: pl.Series, step: int) -> dict[str, int]:
    """The documents in each language, judging by one in every `step` of them."""
    sample_counts = _count_labels(languages.detect(sample))
    return {lang: count * step for lang, count in sample_counts.items()}
