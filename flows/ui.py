"""What a run shows in the Prefect UI: its name, its log and progress bars. `results.py` has its artifacts."""

import functools
import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from prefect import Flow, artifacts, flow, get_run_logger
from prefect.exceptions import MissingContextError
from prefect.runtime import flow_run

from fidelbpe.errors import FidelError, with_parameters
from fidelbpe.flows import results
from fidelbpe.release.publishing import RefusalError
from fidelbpe.storage import credentials
from fidelbpe.storage.urls import basename
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks.runtime import progress
from fidelbpe.tasks.runtime.progress import Advanced, Started
from fidelbpe.tasks.runtime.runners import has_server
from fidelbpe.text.bytelevel import readable

T = TypeVar("T")

# Prefect names a run like "brave-otter" unless a person names it.
_MADE_UP_NAME = re.compile("[a-z]+-[a-z]+")
_SECONDS_BETWEEN_UPDATES = 2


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
            error.is_in_a_run = True
            if isinstance(error, RefusalError):
                results.show_refusals(error)
            # Line by line, since `readable` escapes control characters and the line breaks must stay.
            lines = [readable(line) for line in str(error).split("\n")]
            get_run_logger().error("\n".join(lines))
            raise


def _to_run_log(record: logging.LogRecord) -> None:
    # A thread outside any task, such as one that hashes the inputs, has no run to log to.
    with suppress(MissingContextError):
        get_run_logger().log(record.levelno, readable(with_parameters(record.getMessage())))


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
