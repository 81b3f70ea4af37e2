"""report.html: one page that needs no network."""

import os
from collections.abc import Mapping, Sequence
from importlib import resources

import jinja2
import polars as pl

from fidelbpe.bpe.learn import token_rules
from fidelbpe.bpe.training import RARE_BELOW
from fidelbpe.corpus import audit
from fidelbpe.corpus.clean.normalization import DESCRIPTIONS
from fidelbpe.evaluation import doubts
from fidelbpe.report import findings, playground, tables
from fidelbpe.storage.versioned import Json
from fidelbpe.text import contacts
from fidelbpe.text.bytelevel import readable
from fidelbpe.tokenizer import Tokenizer
from fidelbpe.tokenizer.backends import Backend

_SENTENCES = 3
_SENTENCE_LENGTH = 110


def render(metrics: Json, tokenizers: Mapping[str, Tokenizer], sample: pl.DataFrame) -> bytes:
    """`tokenizers` has the candidate first, then those to show beside it."""
    candidate, figures = next(iter(tokenizers.values())), metrics["tokenizers"]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"readable": readable, "share": tables.share, "fewer_or_more": tables.fewer_or_more}
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    template, style, script = (
        resources.files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html.jinja", "css", "js")
    )
    sentences = _sentences(sample)
    page = environment.from_string(template).render(
        style=style,
        script=script,
        metrics=metrics,
        findings=findings,
        bars=tables.bars(figures),
        summary=tables.summary(metrics),
        details=tables.details(figures),
        doubtful=doubts.table(metrics["doubtful_tokens"]),
        sources=[audit.overview(metrics["corpus"]), audit.files(metrics["corpus"]), audit.drops(metrics["corpus"])],
        changes=_changes(metrics["corpus"]),
        sentences=[{name: one.tokens(line) for name, one in tokenizers.items()} for line in sentences],
        first_sentence=sentences[0] if sentences else "",
        rare_below=RARE_BELOW,
        data={**_vocabulary(candidate.backend), "model": playground.model_of(candidate.backend)},
    )
    return page.encode()


def _vocabulary(backend: Backend) -> Json:
    tokens, special = list(map(readable, backend.vocabulary)), set(backend.specials.values())
    counts = backend.counts or [None] * backend.size
    return {
        "tokens": tokens,
        "counts": counts,
        "filters": {
            "rare": [
                n for n, count in enumerate(counts) if count is not None and count < RARE_BELOW and n not in special
            ],
            "phrases": [
                n
                for n, token in enumerate(tokens)
                if (" " in token[1:] or "፡" in token[1:]) and token_rules.words_in(token) > 1
            ],
            "doubtful": sorted({number for ids in doubts.ids_by_kind(backend).values() for number in ids}),
        },
    }


def _changes(sources: Sequence[Json]) -> list[Json]:
    """Each cleaning rule's example, as the text before the change, what went, what came, and the text after."""
    changes = []
    for source in sources:
        for rule, found in source["rules"].items():
            lead = os.path.commonprefix([found["before"], found["after"]])
            old, new = (found[side][len(lead) :] for side in ("before", "after"))
            tail = os.path.commonprefix([old[::-1], new[::-1]])[::-1]
            marked = {"lead": lead, "old": old.removesuffix(tail), "new": new.removesuffix(tail), "tail": tail}
            changes.append(
                {"source": source["name"], "rule": DESCRIPTIONS[rule], "documents": found["documents"], **marked}
            )
    return changes


def _sentences(sample: pl.DataFrame) -> Sequence[str]:
    """A few lines of a comfortable length, taken from each group in turn."""
    ranked = sample.with_columns(distance=(pl.col("text").str.len_chars().cast(pl.Int64) - 80).abs() // 25)
    ranked = ranked.sort("distance", maintain_order=True).with_columns(turn=pl.int_range(pl.len()).over("group"))
    return (
        contacts.masked(ranked.sort("turn", "group")["text"].head(_SENTENCES)).str.slice(0, _SENTENCE_LENGTH).to_list()
    )
