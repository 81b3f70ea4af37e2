"""What the terminal shows after a run: the verdict first, and no more than a screen. The report has the rest."""

import os
import shlex
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich import filesize
from rich.console import Console

from fidelbpe.cli import terminal
from fidelbpe.corpus import audit
from fidelbpe.corpus.audit import SourceAudit
from fidelbpe.evaluation.metrics import Metrics
from fidelbpe.release.decision import Publish
from fidelbpe.report import corpus_tables, tables
from fidelbpe.storage.urls import is_url
from fidelbpe.text.bytelevel import readable
from fidelbpe.text.markdown import Table
from fidelbpe.tokenizer.backends import JSON_FILE
from fidelbpe.weights import model_card
from fidelbpe.weights.model_card import Adaptation

if TYPE_CHECKING:
    from fidelbpe.flows.adapt import Adapted
    from fidelbpe.flows.prepare import Prepared
    from fidelbpe.flows.publish import Outcome
    from fidelbpe.flows.tokenize import ShardsWritten

_MOST_ROWS = 6
_WIDTH = 80


def show_training(screen: Console, outcome: "Outcome") -> None:
    publication = outcome.publication
    metrics = publication.metrics
    wording = publication.wording
    is_published = isinstance(publication.decision, Publish)
    screen.print()
    terminal.say(screen, wording.headline, "bold green" if is_published else "bold")
    width = min(screen.width, _WIDTH)
    screen.print(textwrap.fill(readable(wording.verdict), width))
    terminal.show(screen, _figures(metrics))
    screen.print()
    for note in metrics.notes:
        terminal.say(screen, note, "yellow")
    _show_crawl_advice(screen, metrics.corpus)
    _show_labelled(screen, _about_the_run(outcome))
    _show_labelled(screen, _about_single_languages(outcome))
    if publication.points_to_another:
        terminal.say(screen, f"The lines below are about {metrics.name} {outcome.latest_version}, which stays.")
    _show_labelled(screen, _about_the_release(outcome))


def _show_labelled(screen: Console, lines: Sequence[tuple[str, str]]) -> None:
    for label, value in lines:
        if value:
            terminal.say(screen, f"{label:9}{value}")


def _show_crawl_advice(screen: Console, sources: Sequence[SourceAudit]) -> None:
    advice = audit.crawl_advice(sources)
    if advice:
        terminal.say(screen, advice, "yellow")


def _figures(metrics: Metrics) -> list[Table]:
    """The tables that are worth showing."""
    scoreboard = metrics.tokenizers
    shown = []
    by_text = tables.brief(scoreboard)
    if len(by_text.rows) > _MOST_ROWS:
        title = f"{by_text.title}, the first {_MOST_ROWS} of {len(by_text.rows)}"
        shown.append(Table(title, by_text.header, by_text.rows[:_MOST_ROWS]))
    elif len(by_text.rows) > 1:  # A table with one text would only repeat the verdict.
        shown.append(by_text)
    shown += [tables.sizes(scoreboard, metrics.model_size), tables.recipes(scoreboard, metrics.recipe)]
    return [table for table in shown if table.rows]


def _about_the_run(outcome: "Outcome") -> list[tuple[str, str]]:
    """Each line's label and value. The value is empty where there is nothing to say."""
    metrics = outcome.publication.metrics
    doubtful = [f"{kind} ({tokens.count:,})" for kind, tokens in metrics.doubtful_tokens.items()]
    cached = [stage for stage, account in outcome.stages.items() if account.cached]
    if len(cached) == len(outcome.stages):
        cached = ["every stage"]
    return [
        ("Corpus", _corpus_in_brief(metrics.corpus)),
        ("Doubtful", ", ".join(doubtful)),
        ("Cached", ", ".join(cached)),
    ]


def _about_single_languages(outcome: "Outcome") -> list[tuple[str, str]]:
    """Under `per_language`, each of the other tokenizers is published or held by itself."""
    lines = []
    for publication in outcome.publications[:-1]:
        lines.append(("Also", publication.wording.headline))
        lines.append(("", _shortened(publication.folder)))
    return lines


def _about_the_release(outcome: "Outcome") -> list[tuple[str, str]]:
    folder = _shortened(outcome.publication.folder)
    lines = [("Release", folder)]
    lines += [("Also at", destination) for destination in outcome.uploaded]
    lines.append(("Report", _shortened(outcome.publication.report)))
    lines.append(("Try it", f"fidelbpe inspect {shlex.quote(folder)} 'ሰላም ለዓለም።'"))
    lines.append(("Load it", f"fidelbpe.load({folder!r})"))
    # It takes only a folder on this disk, and can't follow latest.json to one.
    if os.path.isfile(os.path.join(folder, JSON_FILE)):
        lines.append(("or", f"AutoTokenizer.from_pretrained({folder!r})"))
    return lines


def _corpus_in_brief(sources: Sequence[SourceAudit]) -> str:
    read = sum(source.documents_in for source in sources)
    kept = sum(source.documents_out for source in sources)
    held_out = sum(source.held_out for source in sources)
    size = filesize.decimal(sum(source.bytes_out for source in sources))
    return f"kept {kept:,} of {read:,} documents ({size}), and held out {held_out:,}"


def _shortened(location: str) -> str:
    """A path as it is or relative to the working folder, whichever is shorter."""
    if is_url(location):
        return location
    return min(location, os.path.relpath(location), key=len)


def show_adapting(screen: Console, adapted: "Adapted") -> None:
    if adapted.tokenizer:
        terminal.show(screen, [tables.brief(adapted.tokenizer.publication.metrics.tokenizers)])
    show_model(screen, adapted.model, output=adapted.output)


def show_model(screen: Console, model: Adaptation, *, output: str) -> None:
    _show_result(screen, model_card.tables(model), model_card.headline(model, output=output))
    for sentence in model_card.warnings(model):
        terminal.say(screen, sentence, "yellow")


def show_preparing(screen: Console, prepared: "Prepared") -> None:
    shown = corpus_tables.summary(prepared.corpus)
    _show_result(screen, shown, f"Wrote {prepared.documents:,} documents to {prepared.output}")
    _show_crawl_advice(screen, prepared.corpus)


def show_tokenizing(screen: Console, written: "ShardsWritten") -> None:
    sentence = corpus_tables.shards_in_brief(written.sources, folder=written.output)
    _show_result(screen, [corpus_tables.token_shards(written.sources)], sentence)
    _show_crawl_advice(screen, written.corpus)


def _show_result(screen: Console, shown: list[Table], sentence: str) -> None:
    terminal.show(screen, shown)
    screen.print()
    terminal.say(screen, sentence, "bold green")
