"""What a run shows in the Prefect UI: its name, its log, progress bars and artifacts."""

import functools
import logging
import re
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import quote

from prefect import Flow, artifacts, flow, get_run_logger
from prefect.exceptions import MissingContextError
from prefect.runtime import flow_run
from prefect.variables import Variable

from fidelbpe.config.settings import Config
from fidelbpe.corpus import audit
from fidelbpe.corpus.prepared import Corpus
from fidelbpe.corpus.token_shards import ShardManifest
from fidelbpe.errors import FidelError
from fidelbpe.evaluation.metrics import Scoreboard
from fidelbpe.flows.publish import Outcome
from fidelbpe.release import provenance, training_config
from fidelbpe.release.publishing import Publication, RefusalError
from fidelbpe.report import corpus_tables, findings, tables
from fidelbpe.storage import credentials, digests
from fidelbpe.storage.urls import basename, is_url
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks.runtime import progress
from fidelbpe.tasks.runtime.progress import Advanced, Started
from fidelbpe.tasks.runtime.runners import has_server
from fidelbpe.text import geez, markdown
from fidelbpe.text.bytelevel import readable
from fidelbpe.text.markdown import Table
from fidelbpe.weights import model_card
from fidelbpe.weights.model_card import Adaptation

T = TypeVar("T")

# The Prefect variable in which `fidelbpe serve` puts the address of its web server for reports.
REPORTS_VARIABLE = "fidelbpe_reports"
# Prefect names a run like "brave-otter" unless a person names it.
_MADE_UP_NAME = re.compile("[a-z]+-[a-z]+")
_SECONDS_BETWEEN_UPDATES = 2
_BAR_LENGTH = 30


def run_name() -> str:
    """What a run is about and when it was due, unless a person has named it."""
    if flow_run.name and not _MADE_UP_NAME.fullmatch(flow_run.name):
        return flow_run.name
    subject = readable(_subject(flow_run.parameters))
    end_of_id = str(flow_run.id)[-4:]  # It tells apart two runs that are due in the same minute.
    return f"{subject} {flow_run.scheduled_start_time:%Y-%m-%d %H:%M} {end_of_id}"


def _subject(parameters: Json) -> str:
    """A run is named before it starts, so its config has not been read yet."""
    if parameters.get("name"):
        return parameters["name"]
    if parameters.get("model"):
        return f"tokenize {_file_name(parameters['model'])}"
    if parameters.get("base"):
        suffix = "trimmed" if flow_run.flow_name == "trim-model" else "adapted"
        return f"{_file_name(parameters['base'])}-{suffix}"
    if parameters.get("config"):
        return _file_name(parameters["config"])
    return "tokenizer"


def _file_name(location: str) -> str:
    try:
        return basename(credentials.stripped(location))
    except FidelError:
        # The run itself will say what is wrong with it.
        return "tokenizer"


def record_as_run(
    work: Callable[[], T], *, deployed: Flow[..., Any], parameters: Json, planning_log: Iterable[logging.LogRecord]
) -> T:
    """Do a command's work as a run of a flow. The server keeps `parameters`, with which a deployment repeats it.

    The command has made its plan already, so the flow's own function, which would make it again, is not called.
    """

    # `wraps` lends it the deployed flow's signature, so Prefect takes and records the same parameters.
    @flow(name=deployed.name, flow_run_name=run_name, persist_result=False)
    @functools.wraps(deployed.fn)
    def do_the_work(*_: Any, **__: Any) -> T:
        # Planning came before there was a run to log to.
        for record in planning_log:
            _to_run_log(record)
        with reporting():
            return work()

    return do_the_work(**parameters)


@contextmanager
def reporting() -> Iterator[None]:
    """Send our log to the run's log, give each long step a progress bar, and say once why a run failed."""
    if not has_server():
        yield
        return
    our_log = logging.getLogger("fidelbpe")
    with progress.redirecting(our_log, _to_run_log), progress.watching(_ProgressBars().show):
        try:
            yield
        except FidelError as error:
            # Line by line, since `readable` escapes control characters and the line breaks must stay.
            lines = [readable(line) for line in str(error).split("\n")]
            get_run_logger().error("\n".join(lines))
            if isinstance(error, RefusalError):
                for refusal in error.refusals:
                    _show_refusal(refusal)
            raise


def _to_run_log(record: logging.LogRecord) -> None:
    # A thread outside any task, such as one that hashes the inputs, has no run to log to.
    with suppress(MissingContextError):
        get_run_logger().log(record.levelno, readable(record.getMessage()))


class _ProgressBars:
    """Each update is a request to the server. So a quick step gets no bar, and a long one is updated now and then."""

    def __init__(self) -> None:
        self._last_update: dict[str, float] = {}
        self._artifact_ids: dict[str, Any] = {}

    def show(self, event: Started | Advanced) -> None:
        if isinstance(event, Started):
            return
        step = event.step
        if event.done >= event.total:
            self._last_update.pop(step, None)
            if step in self._artifact_ids:
                artifacts.update_progress_artifact(self._artifact_ids.pop(step), 100, description=step)
            return

        now = time.monotonic()
        # A step's first event only starts its clock.
        last_update = self._last_update.setdefault(step, now)
        if now - last_update <= _SECONDS_BETWEEN_UPDATES:
            return
        self._last_update[step] = now
        percent = 100 * event.done / event.total
        if step in self._artifact_ids:
            artifacts.update_progress_artifact(self._artifact_ids[step], percent, description=step)
        else:
            self._artifact_ids[step] = artifacts.create_progress_artifact(percent, description=step)


def show_corpus(corpus: Corpus, config: Config, *, config_file: str | None) -> None:
    """Show the audit in the UI. If the config file is a release's, also log whether the data has changed since."""
    if config_file:
        inputs = provenance.inputs_of(corpus.sources)
        training_config.say_whether_data_is_the_same(config_file, inputs, out=config.out)
    if has_server():
        audits = audit.of_sources(corpus.sources)
        advice = audit.crawl_advice(audits)
        _show_tables(
            corpus_tables.summary(audits),
            key=_key(config.name, "audit"),
            description="What was read, cleaned and dropped",
            opening=[markdown.escape(advice)] if advice else [],
        )


def show_outcome(outcome: Outcome) -> None:
    if not has_server():
        return
    publication = outcome.publication
    rows = [("Outcome", publication.wording.headline)]
    rows += outcome.releases.items()  # A row of (name, folder) for each tokenizer of the run.
    rows += [("Also at", destination) for destination in outcome.uploaded]
    _show_publication(publication, version=outcome.version, rows=rows)


def show_adaptation(adaptation: Adaptation, *, name: str) -> None:
    if has_server():
        warnings = [markdown.escape(sentence) for sentence in model_card.warnings(adaptation)]
        description = f"The model has {model_card.what_changed(adaptation)}"
        _show_tables(model_card.tables(adaptation), key=_key(name, "model"), description=description, opening=warnings)


def show_shards(manifest: ShardManifest, *, folder: str, name: str) -> None:
    if not has_server():
        return
    sentence = corpus_tables.shards_in_brief(manifest.sources, folder=folder)
    content = [corpus_tables.token_shards(manifest.sources)]
    _show_tables(content, key=_key(name, "shards"), description=sentence, opening=[markdown.escape(sentence)])
    get_run_logger().info(readable(sentence))


def _show_refusal(refusal: Publication) -> None:
    rows = [("Outcome", refusal.wording.headline)]
    rows += [("Failed", failure) for failure in refusal.metrics.gate_failures]
    _show_publication(refusal, version="refused", rows=rows)


def _show_publication(publication: Publication, *, version: str, rows: list[tuple[str, str]]) -> None:
    """Make three artifacts (metrics, chart, release) and log a line. `rows` are the first of the release's table."""
    metrics = publication.metrics
    name = metrics.name
    description = f"{version}: {findings.caption(metrics)}"
    figures = tables.summary(metrics) + tables.details(metrics.tokenizers)
    _show_tables(figures, key=_key(name, "metrics"), description=description)
    _show_tables([_chart(metrics.tokenizers)], key=_key(name, "chart"), description=description)

    verdict = publication.wording.verdict
    report = publication.report
    link = _link_to(report)
    opening = [markdown.escape(verdict)]
    if link:
        opening.append(f"[Open the report]({link})")
    notes = [("Note", note) for note in metrics.notes]
    blank_header = ("", "")
    release = Table("Release", blank_header, [*rows, ("Report", report), *notes])
    _show_tables([release], key=_key(name, "release"), description=description, opening=opening)

    line = f"{name} {version}: {verdict} It is in {publication.folder}. Its report is {link or report}"
    get_run_logger().info(readable(line))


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
