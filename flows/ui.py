"""What a run shows in the Prefect UI: logs, progress and artifacts."""

import logging
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from prefect import artifacts, get_run_logger
from prefect.exceptions import MissingContextError

from fidelbpe import jsonfile, markdown, progress
from fidelbpe.bytelevel import readable
from fidelbpe.corpus import audit
from fidelbpe.evaluation import tables
from fidelbpe.jsonfile import Json
from fidelbpe.markdown import Table

_LONG_STEP_SECONDS = 2


@contextmanager
def reporting() -> Iterator[None]:
    """Send our log to the run's log, and give each step that proves long a progress bar."""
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
            del started[step]

    with progress.handling(logging.getLogger("fidelbpe"), forward), progress.listening(show_progress):
        yield


def show_audit(name: str, sources: list[Json]) -> None:
    _show_tables(name, "audit", "What was read, cleaned and dropped", audit.tables(sources))


def show_result(outcome: Json) -> None:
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
    state = "published by this run" if outcome["published"] else "nothing changed, so nothing was published"
    rows = [("Release", f"{outcome['version']}: {state}"), *outcome["releases"].items()]
    rows += [
        *(("Also at", place) for place in outcome["uploaded"]),
        *(("Note", note) for note in metrics["notes"]),
    ]
    _show_tables(name, "release", "Where the tokenizer is", [Table("Release", ("", name), rows)])


def _show_tables(name: str, kind: str, description: str, content: Iterable[Table]) -> None:
    artifacts.create_markdown_artifact(
        "\n".join(map(markdown.table, content)), key=_key(name, kind), description=description
    )


def _key(name: str, kind: str) -> str:
    """Keys take only lower-case ASCII letters, digits and dashes."""
    return f"{re.sub('[^a-z0-9]+', '-', name.lower()).strip('-') or jsonfile.fingerprint(name)[:8]}-{kind}"
