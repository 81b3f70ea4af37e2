"""report.html: one page that needs no network. Its template, style and script lie beside this file."""

from collections.abc import Mapping
from importlib import resources

import jinja2
import polars as pl

from fidelbpe.bpe.learn import token_rules
from fidelbpe.config.settings import Config
from fidelbpe.evaluation import doubts, token_counts
from fidelbpe.evaluation.metrics import Metrics
from fidelbpe.report import corpus_examples, corpus_tables, findings, glossary, playground, tables
from fidelbpe.report.findings import Wording
from fidelbpe.storage.versioned import Json
from fidelbpe.text import contacts, hard_to_see
from fidelbpe.text.bytelevel import readable
from fidelbpe.tokenizer import Tokenizer
from fidelbpe.tokenizer.backends import Backend

_GREETING = "ሰላም ለዓለም።"
_SENTENCES_SHOWN = 3
# These three are in characters.
_BEST_SENTENCE_LENGTH = 80
_LENGTH_TOLERANCE = 25
_LONGEST_SENTENCE = 110


def render(
    metrics: Metrics,
    wording: Wording,
    config: Config,
    *,
    ours: Tokenizer,
    others: Mapping[str, Tokenizer],
    sample: pl.DataFrame | None,
) -> bytes:
    """Some sentences of `sample` are shown token by token, under `ours` and under each of `others`.

    The report in a release has no sample, and no examples of cleaning.
    """
    is_full = sample is not None
    sentences = [] if sample is None else _sentences(sample)
    tokenizers = {metrics.name: ours, **others}
    tokenized_sentences = []
    for sentence in sentences:
        tokens_by_tokenizer = {name: tokenizer.tokens(sentence) for name, tokenizer in tokenizers.items()}
        tokenized_sentences.append(tokens_by_tokenizer)

    corpus = metrics.corpus
    corpus_details = [corpus_tables.files(corpus)] if is_full else []
    page = _template().render(
        is_full=is_full,
        style=_asset("page.css"),
        script=_asset("page.js"),
        metrics=metrics,
        wording=wording,
        saving=findings.saving_of(metrics),
        compared_with=findings.compared_with(metrics),
        bars=tables.bars(metrics.tokenizers),
        summary=tables.summary(metrics),
        details=tables.details(metrics.tokenizers),
        doubtful=doubts.table(metrics.doubtful_tokens),
        sources=[corpus_tables.overview(corpus), *corpus_details],
        drops=corpus_examples.drops(corpus, config),
        changes=corpus_examples.cleanings(corpus),
        figures=glossary.FIGURES,
        figure_under=glossary.figure_under,
        sentences=tokenized_sentences,
        first_sentence=sentences[0] if sentences else _GREETING,
        rare_below=token_counts.RARE_BELOW,
        data=_data_for_script(ours.backend),
    )
    return page.encode()


def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "readable": readable,
        "named": hard_to_see.with_invisible_named,
        "share": tables.share,
        "with_commas": "{:,}".format,
        "fewer_or_more": findings.fewer_or_more,
    }
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment.from_string(_asset("page.html.jinja"))


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _data_for_script(backend: Backend) -> Json:
    """The vocabulary to search, the ids that each filter of the search keeps, and the playground's model."""
    tokens = [readable(token) for token in backend.vocabulary]
    assert backend.counts, "a report is of a tokenizer that has just been trained"
    filters = {
        "rare": token_counts.rare_ids(backend),
        "phrases": [token_id for token_id, token in enumerate(tokens) if token_rules.is_phrase(token)],
        "doubtful": _doubtful_ids(backend),
    }
    return {
        "tokens": tokens,
        "counts": backend.counts,
        "filters": filters,
        "names": hard_to_see.names(),
        "model": playground.model_of(backend),
    }


def _doubtful_ids(backend: Backend) -> list[int]:
    doubtful_ids: set[int] = set()
    for ids in doubts.ids_by_kind(backend).values():
        doubtful_ids.update(ids)
    return sorted(doubtful_ids)


def _sentences(sample: pl.DataFrame) -> list[str]:
    """A few lines of a comfortable length, taken from each group in turn."""
    length = pl.col("text").str.len_chars().cast(pl.Int64)
    distance_from_best = (length - _BEST_SENTENCE_LENGTH).abs()
    # In coarse steps, so that lines of about the right length tie and keep the sample's order.
    awkwardness = distance_from_best // _LENGTH_TOLERANCE
    best_first = sample.sort(awkwardness, maintain_order=True)

    # Every group's best line, then every group's second best, and so on.
    rank_in_group = pl.int_range(pl.len()).over("group")
    ranked = best_first.with_columns(rank=rank_in_group)
    in_turn = ranked.sort("rank", "group")

    chosen = in_turn["text"].head(_SENTENCES_SHOWN)
    masked = contacts.masked(chosen)
    return masked.str.slice(0, _LONGEST_SENTENCE).to_list()
