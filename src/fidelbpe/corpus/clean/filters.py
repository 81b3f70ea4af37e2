"""Which clean documents are dropped, and why."""

import polars as pl

from fidelbpe.config.cleaning import Normalize
from fidelbpe.corpus.clean import quality
from fidelbpe.text import language_codes, unicode_scripts


def judged(documents: pl.DataFrame, settings: Normalize, *, stated_langs: pl.Series) -> pl.DataFrame:
    """The documents with the `reason` to drop each, or null, and the `figure` that is past that reason's limit.

    `stated_langs` has the labels that came with the documents, and null for those that were detected.
    """
    labels = sorted(documents["lang"].drop_nulls().unique())
    judged_plainly = documents.with_columns(reason=_plain_reason(settings, labels))
    if not settings.quality:
        return judged_plainly.with_columns(figure=pl.lit(None, pl.String))

    # Junk is often in no language too, and what kind of junk it is says more.
    findings = quality.findings(documents["text"], stated_langs=stated_langs)
    reasons = findings["reason"].fill_null(judged_plainly["reason"])
    return documents.with_columns(reason=reasons, figure=findings["figure"])


def kept(judged_documents: pl.DataFrame) -> pl.DataFrame:
    return judged_documents.filter(pl.col("reason").is_null()).drop("reason", "figure")


def rejects(judged_documents: pl.DataFrame) -> pl.DataFrame:
    reason_with_figure = pl.format("{} ({})", "reason", "figure")  # Null where there is no figure.
    return judged_documents.select("id", reason=pl.coalesce(reason_with_figure, "reason")).drop_nulls()


def _plain_reason(settings: Normalize, labels: list[str]) -> pl.Expr:
    """`labels` are the values of the column `lang`."""
    text = pl.col("text").str
    filters = {
        "empty after cleaning": ~text.contains(r"\S"),
        "too short": text.len_chars() < settings.min_length,
    }
    if settings.languages:
        wanted = [language_codes.canonical(lang) for lang in settings.languages]
        for lang in labels:
            if language_codes.canonical(lang) not in wanted:
                filters[f"in another language ({lang})"] = pl.col("lang") == lang
    if settings.max_length:
        filters["too long"] = text.len_chars() > settings.max_length
    if settings.min_script_share:
        script = unicode_scripts.pattern(settings.script)
        letters_in_script = text.count_matches(rf"[\p{{L}}&&{script}]")
        letters = text.count_matches(r"\p{L}").clip(lower_bound=1)  # A text may have none to divide by.
        script_share = letters_in_script / letters
        filters[f"too little {settings.script}"] = script_share < settings.min_script_share

    # Each is null where its filter doesn't apply, so `coalesce` gives the first that does.
    reasons = [pl.when(applies).then(pl.lit(reason)) for reason, applies in filters.items()]
    return pl.coalesce(reasons)
