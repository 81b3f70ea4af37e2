"""A run's results in the Prefect UI, as artifacts and as lines of its log."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import quote

from prefect import artifacts, get_run_logger
from prefect.variables import Variable

from fidelbpe.config.settings import Config
from fidelbpe.corpus import audit
from fidelbpe.corpus.prepared import Corpus
from fidelbpe.corpus.token_shards import ShardManifest
from fidelbpe.errors import GateError, with_parameters
from fidelbpe.evaluation.metrics import Scoreboard
from fidelbpe.flows.publish import Outcome
from fidelbpe.release import provenance, training_config
from fidelbpe.release.publishing import Publication, RefusalError
from fidelbpe.report import corpus_tables, findings, tables
from fidelbpe.report.findings import Wording
from fidelbpe.storage import digests
from fidelbpe.storage.urls import is_url
from fidelbpe.tasks.runtime.ledger import StageAccount
from fidelbpe.tasks.runtime.run import Run
from fidelbpe.tasks.runtime.runners import has_server
from fidelbpe.text import geez, markdown
from fidelbpe.text.bytelevel import readable
from fidelbpe.text.markdown import Table
from fidelbpe.weights import model_card
from fidelbpe.weights.model_card import Adaptation

# The Prefect variable in which `fidelbpe serve` puts the address of its web server for reports.
REPORTS_VARIABLE = "fidelbpe_reports"
_BAR_LENGTH = 30
_NO_HEADER = ("", "")


@contextmanager
def showing_stages(run: Run, *, topic: str) -> Iterator[None]:
    """Once the work is done, or refused by a gate, say how long each stage took.

    A *topic* starts the keys of a run's artifacts. The UI lists those with one key as versions of each other.
    """
    try:
        yield
    except GateError:
        _show_stages(run.ledger.stages(), topic=topic)
        raise
    _show_stages(run.ledger.stages(), topic=topic)


def _show_stages(stages: dict[str, StageAccount], *, topic: str) -> None:
    if not has_server():
        return
    rows = []
    for stage, account in stages.items():
        get_run_logger().info(f"Stage {stage} {account.in_words()}.")
        time_taken = "cached" if account.cached else f"{account.seconds:.1f} s"
        rows.append((stage, time_taken, f"{account.tasks:,}", f"{account.cached_tasks:,}"))
    table = Table("Stages", ("Stage", "Time", "Tasks", "Cached tasks"), rows)
    _show_tables([table], key=_key(topic, "stages"), description="How long each stage took. Stages overlap.")


def show_corpus(corpus: Corpus, config: Config, *, config_file: str | None, topic: str) -> None:
    """Show the audit in the UI. If the config file is a release's, also log whether the data has changed since."""
    if config_file:
        inputs = provenance.inputs_of(corpus.sources)
        training_config.say_whether_data_is_the_same(config_file, inputs, out=config.out)
    if has_server():
        audits = audit.of_sources(corpus.sources)
        advice = audit.crawl_advice(audits)
        _show_tables(
            corpus_tables.summary(audits),
            key=_key(topic, "audit"),
            description="What was read, cleaned and dropped",
            opening=[markdown.escape(advice)] if advice else [],
        )


def show_outcome(outcome: Outcome) -> None:
    if not has_server():
        return
    for publication in outcome.publications:
        _show_publication(publication)


def show_refusals(error: RefusalError) -> None:
    for refusal in error.refusals:
        _show_publication(refusal, afterword=error.afterword)


def show_adaptation(adaptation: Adaptation, *, output: str, topic: str) -> None:
    if not has_server():
        return
    sentences = [model_card.headline(adaptation, output=output), *model_card.warnings(adaptation)]
    opening = [markdown.escape(sentence) for sentence in sentences]
    _show_tables(model_card.tables(adaptation), key=_key(topic, "model"), description=sentences[0], opening=opening)
    get_run_logger().info(readable(" ".join(sentences)))


def show_shards(manifest: ShardManifest, *, folder: str, topic: str) -> None:
    if not has_server():
        return
    sentence = corpus_tables.shards_in_brief(manifest.sources, folder=folder)
    content = [corpus_tables.token_shards(manifest.sources)]
    _show_tables(content, key=_key(topic, "shards"), description=sentence, opening=[markdown.escape(sentence)])
    get_run_logger().info(readable(sentence))


def _show_publication(publication: Publication, *, afterword: str | None = None) -> None:
    """Make three artifacts (metrics, chart, release), and log a line. Each starts with what became of the tokenizer."""
    metrics = publication.metrics
    wording = publication.wording
    name = metrics.name
    description = f"{wording.label}: {findings.caption(metrics)}"
    headline = [markdown.escape(wording.headline)]
    figures = tables.summary(metrics) + tables.details(metrics.tokenizers)
    _show_tables(figures, key=_key(name, "metrics"), description=description, opening=headline)
    _show_tables([_chart(metrics.tokenizers)], key=_key(name, "chart"), description=description, opening=headline)

    link = _link_to(publication.report)
    opening = [*headline, *_paragraphs_on_refusal(wording, afterword), markdown.escape(wording.verdict)]
    if link:
        opening.append(f"[Open the report{_of_whom(publication)}]({link})")
    _show_tables([_places(publication)], key=_key(name, "release"), description=description, opening=opening)

    if publication.points_to_another:
        where = f"The release that stays is in {publication.folder}."
    else:
        where = f"It is in {publication.folder}."
    # A refusal's error has the headline, and is logged next.
    start = f"The refused {name}:" if wording.refusal else wording.headline
    get_run_logger().info(readable(f"{start} {wording.verdict} {where} Its report is {link or publication.report}"))


def _of_whom(publication: Publication) -> str:
    return " of the release that stays" if publication.points_to_another else ""


def _paragraphs_on_refusal(wording: Wording, afterword: str | None) -> list[str]:
    if wording.refusal is None:
        return []
    paragraphs = []
    for title, sentences in wording.refusal.sections():
        bullets = [f"- {markdown.escape(sentence)}" for sentence in sentences]
        paragraphs += [f"### {markdown.escape(title)}", "\n".join(bullets)]
    if wording.refusal.overrides:
        # These are our own words, with no text of the user's.
        paragraphs.append(with_parameters(wording.refusal.how_to_override()))
    if afterword:
        paragraphs.append(markdown.escape(afterword))
    return paragraphs


def _places(publication: Publication) -> Table:
    of_whom = _of_whom(publication)
    rows = [(f"Folder{of_whom}", publication.folder), (f"Report{of_whom}", publication.report)]
    rows += [("Also at", upload.destination.label) for upload in publication.uploads]
    rows += [("Note", note) for note in publication.metrics.notes]
    return Table("Where it is", _NO_HEADER, rows)


def _chart(scoreboard: Scoreboard) -> Table:
    rows = []
    for text_name, bars in tables.bars(scoreboard).items():
        for bar in bars:
            blocks = "█" * round(_BAR_LENGTH * bar.length)  # `bar.length` is from 0 to 1.
            rows.append((text_name, bar.name, f"{blocks} {bar.value:.2f}"))
    return Table("Characters per token", ("Text", "Tokenizer", "More is cheaper"), rows)


def _link_to(report: str) -> str | None:
    """A page can't link to a file, so `fidelbpe serve` serves the reports on this machine's disk."""
    if is_url(report):
        return None
    server = Variable.get(REPORTS_VARIABLE)
    if not server:
        return None
    return f"{server}/{quote(report.lstrip('/'))}"


def _show_tables(content: Iterable[Table], *, key: str, description: str, opening: Sequence[str] = ()) -> None:
    parts = list(opening)
    parts += [markdown.table(table) for table in content]
    artifacts.create_markdown_artifact("\n\n".join(parts), key=key, description=markdown.escape(description))


def _key(name: str, kind: str) -> str:
    """An artifact's key takes only lower-case ASCII letters, digits and dashes: My_BPE gives "my-bpe-chart"."""
    # Ge'ez is spelled in Latin letters, and NFKD parts é into e and an accent, so that the e is kept.
    latin = unicodedata.normalize("NFKD", geez.romanized(name)).lower()
    spelled = re.sub("[^a-z0-9]+", "-", latin).strip("-")
    if name.isascii() and spelled:
        return f"{spelled}-{kind}"
    # Two names may have lost the letters that told them apart.
    digest = digests.fingerprint(name)[:4]
    return f"{spelled or 'tokenizer'}-{digest}-{kind}"
