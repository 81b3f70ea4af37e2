"""How a run's log and its progress reach whoever is watching: a terminal, the Prefect UI, or both.

Progress travels as log records, so that a task needs to know of no watcher. This module must not import Prefect.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fidelbpe.errors import FidelError

_log = logging.getLogger(__name__)
_log.propagate = False
_log.setLevel(logging.INFO)

_PREFECT_LOGGERS = ("prefect.flow_runs", "prefect.task_runs", "prefect.engine", "prefect.flow_engine")
_FAILED = "Finished in state Failed"
_SUCCEEDED = ("Finished in state Completed", "Finished in state Cached")
# The names of our tasks that have started in this process. Other people's tasks keep their logs.
_our_tasks: set[str] = set()


@dataclass(frozen=True)
class Started:
    """One of a step's tasks has begun its work, or has been handed to Dask."""

    step: str


@dataclass(frozen=True)
class Advanced:
    step: str
    done: int
    total: int


def announce(step: str) -> None:
    _our_tasks.add(step)
    _log.info(Started(step))


def report(step: str, *, done: int, total: int) -> None:
    _log.info(Advanced(step, done, total))


@contextmanager
def watching(watcher: Callable[[Started | Advanced], None]) -> Iterator[None]:
    """Inside this, the watcher gets each event of `announce` and `report`. An event is its log record's message."""

    def pass_on(record: logging.LogRecord) -> None:
        assert isinstance(record.msg, Started | Advanced)
        watcher(record.msg)

    with redirecting(_log, pass_on):
        yield


@contextmanager
def redirecting(logger: logging.Logger, receiver: Callable[[logging.LogRecord], None]) -> Iterator[None]:
    """Pass a logger's records of level INFO and up to a function, for a while."""
    handler = _FunctionHandler(receiver)
    old_level = logger.level
    old_propagate = logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(old_level)
        logger.propagate = old_propagate


@contextmanager
def remembering() -> Iterator[list[logging.LogRecord]]:
    """A list that gathers what fidelbpe logs meanwhile, for a watcher that isn't there yet."""
    records: list[logging.LogRecord] = []
    with redirecting(logging.getLogger("fidelbpe"), records.append):
        yield records


class _FunctionHandler(logging.Handler):
    def __init__(self, receiver: Callable[[logging.LogRecord], None]) -> None:
        super().__init__()
        self._receiver = receiver

    def emit(self, record: logging.LogRecord) -> None:
        self._receiver(record)


def quieten_prefect() -> None:
    """Prefect logs a line for each task, and a traceback at each level that an error passes.

    Our log has a line for each stage, and an error of ours needs only its message, once.
    """
    for name in _PREFECT_LOGGERS:
        logging.getLogger(name).addFilter(_is_worth_logging)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """It also shortens Prefect's line about a failure."""
    is_of_our_task = getattr(record, "task_name", None) in _our_tasks
    if is_of_our_task and str(record.msg).startswith(_SUCCEEDED):
        return False
    if isinstance(record.msg, str) and record.msg.startswith(_FAILED):
        # The rest of this line repeats the error.
        record.msg = _FAILED
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, FidelError)
