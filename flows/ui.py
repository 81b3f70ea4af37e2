"""What a run shows in the Prefect UI: logs, progress and artifacts."""

import logging
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import coolname.data
from prefect import artifacts, get_run_logger
from prefect.context import FlowRunContext
from prefect.exceptions import MissingContextError
from prefect.runtime import flow_run

from fidelbpe.corpus import audit
from fidelbpe.errors import FidelError
from fidelbpe.evaluation import tables
from fidelbpe.flows.corpus import Corpus
from fidelbpe.flows.releasing import Outcome
from fidelbpe.models import model_card
from fidelbpe.release import provenance
from fidelbpe.storage import digests
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks import progress
from fidelbpe.text import markdown
from fidelbpe.text.bytelevel import readable
from fidelbpe.text.markdown import Table

_LONG_STEP_SECONDS = 2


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
    from fidelbpe.evaluation import charts

    name, metrics = outcome["name"], outcome["metrics"]
    _show_tables(
        name,
        "metrics",
        "Against the baseline",
        [*tables.summary(metrics), *tables.details(metrics["tokenizers"])],
    )
    chart = charts.compression(metrics["tokenizers"])
    artifacts.create_image_artifact(chart, key=_key(name, "chart"), description="Characters per token")
    state = (
        "published by this run"
        if outcome["published"]
        else outcome["reason"] or "nothing changed, so nothing was published"
    )
    rows = [("Release", f"{outcome['latest_version']}: {state}"), *outcome["releases"].items()]
    rows += [
        *(("Also at", place) for place in outcome["uploaded"]),
        *(("Note", note) for note in metrics["notes"]),
    ]
    _show_tables(name, "release", "Where the tokenizer is", [Table("Release", ("", name), rows)])


def show_model(name: str, summary: Json) -> None:
    if FlowRunContext.get() and summary["bits_per_byte"]:
        _show_tables(name, "model", model_card.NEEDS_TRAINING, [model_card.figures(summary)])


def _show_tables(name: str, kind: str, description: str, content: Iterable[Table]) -> None:
    artifacts.create_markdown_artifact(
        "\n".join(map(markdown.table, content)), key=_key(name, kind), description=description
    )


def _key(name: str, kind: str) -> str:
    """Keys take only lower-case ASCII letters, digits and dashes."""
    return f"{re.sub('[^a-z0-9]+', '-', name.lower()).strip('-') or digests.fingerprint(name)[:8]}-{kind}"
