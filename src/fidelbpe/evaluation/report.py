"""report.html: one page that needs no network."""

from collections.abc import Mapping, Sequence
from importlib import resources

import jinja2
import polars as pl

from fidelbpe.corpus import audit
from fidelbpe.evaluation import charts, tables
from fidelbpe.storage.versioned import Json
from fidelbpe.text.bytelevel import readable
from fidelbpe.tokenizer import Tokenizer

_SENTENCES = 4
_SENTENCE_LENGTH = 110


def render(metrics: Json, tokenizers: Mapping[str, Tokenizer], sample: pl.DataFrame) -> bytes:
    """`tokenizers` has the candidate first, then those to show beside it."""
    candidate, figures = next(iter(tokenizers.values())), metrics["tokenizers"]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"readable": readable, "share": tables.share, "change": tables.change}
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    template = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    text = next(iter(figures[0]["texts"]))
    page = environment.from_string(template).render(
        metrics=metrics,
        text=text,
        main=figures[0]["texts"][text],
        baseline=next((one for one in figures if one["role"] in ("baseline", "base")), None),
        charts=[chart for chart in (charts.compression(figures), charts.sizes(figures)) if chart],
        summary=tables.summary(metrics),
        details=tables.details(figures),
        audit=audit.tables(metrics["corpus"]),
        sentences=[{name: one.tokens(line) for name, one in tokenizers.items()} for line in _sentences(sample)],
        vocabulary=[readable(candidate.backend.token(number)) for number in range(candidate.vocab_size)],
    )
    return page.encode()


def _sentences(sample: pl.DataFrame) -> Sequence[str]:
    """A few lines of a comfortable length, taken from each group in turn."""
    ranked = sample.with_columns(distance=(pl.col("text").str.len_chars().cast(pl.Int64) - 80).abs() // 25)
    ranked = ranked.sort("distance", maintain_order=True).with_columns(turn=pl.int_range(pl.len()).over("group"))
    return ranked.sort("turn", "group")["text"].head(_SENTENCES).str.slice(0, _SENTENCE_LENGTH).to_list()
