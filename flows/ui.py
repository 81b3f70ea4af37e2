"""What a run shows in the Prefect UI: logs, progress and artifacts."""

import logging
import re
import time
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

import coolname.data
from prefect import artifacts, get_run_logger
from prefect.context import FlowRunContext
from prefect.exceptions import MissingContextError
from prefect.runtime import flow_run
from prefect.variables import Variable

from fidelbpe.corpus import audit
from fidelbpe.errors import FidelError, GateError
from fidelbpe.flows.corpus import Corpus
from fidelbpe.flows.releasing import Outcome
from fidelbpe.release import provenance
from fidelbpe.release.served import METRICS_FILE, REPORT_FILE
from fidelbpe.report import findings, tables
from fidelbpe.storage import digests, versioned
from fidelbpe.storage.urls import is_url, join
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks import progress
from fidelbpe.text import geez, markdown
from fidelbpe.text.bytelevel import readable
from fidelbpe.text.markdown import Table
from fidelbpe.weights import model_card

REPORTS_VARIABLE = "fidelbpe_reports"
_LONG_STEP_SECONDS = 2
_BAR_LENGTH = 30


@contextmanager
def reporting() -> Iterator[None]:
    """Send our log to the run's log, and give each step that proves long a progress bar."""
    if not FlowRunContext.get():
        yield
        return
    started: dict[str, float] = {}
    bars: dict[str, Any] = {}

    def forward(record: logging.LogRecord) -> None:
        with suppress(MissingContextError):
            get_run_logger().log(record.levelno, readable(record.getMessage()))

    def show_progress(step: str, done: int, total: int) -> None:
        now = time.monotonic()
        is_due = now - started.setdefault(step, now) > _LONG_STEP_SECONDS
        if step in bars and (is_due or done >= total):
            artifacts.update_progress_artifact(bars[step], min(100 * done / total, 100), step)
        elif is_due and done < total:
            bars[step] = artifacts.create_progress_artifact(100 * done / total, description=step)
        if is_due:
            started[step] = now
        if done >= total:
            bars.pop(step, None)
            started.pop(step, None)

    with progress.handling(logging.getLogger("fidelbpe"), forward), progress.listening(show_progress):
        try:
            yield
        except FidelError as error:
            get_run_logger().error("\n".join(map(readable, str(error).split("\n"))))
            for folder in error.candidates if isinstance(error, GateError) else ():
                _show_refused(folder)
            raise


def name_run(subject: str) -> None:
    """Replace a name that Prefect made up, such as brave-otter. One that a person typed stays."""
    context = FlowRunContext.get()
    if not (context and context.flow_run):
        return
    made_up = {word for kind in coolname.data.config.values() for word in kind.get("words", ())}
    words = context.flow_run.name.split("-")
    if len(words) == 2 and made_up.issuperset(words):
        name = f"{subject} {flow_run.scheduled_start_time:%Y-%m-%d %H:%M} {context.flow_run.id.hex[-4:]}"
        context.client.set_flow_run_name(context.flow_run.id, name)


def show_corpus(name: str, corpus: Corpus, config_file: str | None) -> None:
    if config_file:
        inputs = provenance.inputs_of(corpus.records())
        provenance.say_whether_data_is_the_same(config_file, inputs)
    if FlowRunContext.get():
        _show_tables(name, "audit", "What was read, cleaned and dropped", audit.tables(corpus.audit()))


def show_result(outcome: Outcome) -> None:
    if not FlowRunContext.get():
        return
    name, latest = outcome["name"], outcome["latest_version"]
    state = "published" if outcome["published"] else "still the latest"
    rows = [(f"{name} {latest}", f"{state}. {outcome['reason'] or ''}"), *outcome["releases"].items()]
    rows += [("Also at", place) for place in outcome["uploaded"]]
    _show_figures(outcome["metrics"], outcome["version"], outcome["release"], rows)


def _show_refused(folder: str) -> None:
    metrics = versioned.read(join(folder, METRICS_FILE)) or {}
    _show_figures(metrics, "refused", folder, [("Failed", failure) for failure in metrics["gate_failures"]])


def _show_figures(metrics: Json, version: str, folder: str, rows: list[tuple[str, str]]) -> None:
    name, report = metrics["name"], join(folder, REPORT_FILE)
    verdict, description = (
        f"{findings.verdict(metrics)} {findings.costs(metrics) or ''}",
        f"{version}: {findings.headline(metrics)}",
    )
    _show_tables(name, "metrics", description, [*tables.summary(metrics), *tables.details(metrics["tokenizers"])])
    bars = [
        (text, bar.name, f"{'█' * round(_BAR_LENGTH * bar.length)} {bar.value:.2f}")
        for text, some in tables.bars(metrics["tokenizers"]).items()
        for bar in some
    ]
    _show_tables(
        name, "chart", description, [Table("Characters per token", ("Text", "Tokenizer", "More is cheaper"), bars)]
    )
    # A page can't link to a file, so `fidelbpe serve` serves the reports on this machine's disk.
    server = None if is_url(report) else Variable.get(REPORTS_VARIABLE)
    link = f"{server}/{quote(report.lstrip('/'))}" if server else None
    rows = [*rows, ("Report", report), *(("Note", note) for note in metrics["notes"])]
    opening = [markdown.escape(verdict), *([f"[Open the report]({link})"] if link else [])]
    _show_tables(name, "release", description, [Table("Release", ("", ""), rows)], opening)
    get_run_logger().info(readable(f"{name} {version}: {verdict} It is in {folder}. Its report is {link or report}"))


def show_model(name: str, summary: Json) -> None:
    if FlowRunContext.get() and summary["bits_per_byte"]:
        _show_tables(name, "model", model_card.NEEDS_TRAINING, [model_card.figures(summary)])


def _show_tables(name: str, kind: str, description: str, content: Iterable[Table], opening: Sequence[str] = ()) -> None:
    text = "\n\n".join([*opening, *map(markdown.table, content)])
    artifacts.create_markdown_artifact(text, key=f"{_key(name)}-{kind}", description=markdown.escape(description))


def _key(name: str) -> str:
    """Keys take only lower-case ASCII letters, digits and dashes. A digest keeps names apart that lose letters."""
    spelled = re.sub("[^a-z0-9]+", "-", unicodedata.normalize("NFKD", geez.romanized(name)).lower()).strip("-")
    return spelled if name.isascii() and spelled else f"{spelled or 'tokenizer'}-{digests.fingerprint(name)[:4]}"
