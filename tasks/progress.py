"""Progress travels as log records, so that a terminal and the Prefect UI can each listen."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_log = logging.getLogger(__name__)
_log.propagate = False
_log.setLevel(logging.INFO)

Listener = Callable[[str, int, int], None]


def report(step: str, done: int, total: int) -> None:
    _log.info("%s: %d of %d", step, done, total)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    with handling(_log, lambda record: listener(*record.args)):  # type: ignore[misc]
        yield


@contextmanager
def handling(logger: logging.Logger, emit: Callable[[logging.LogRecord], None]) -> Iterator[None]:
    """Pass a logger's records of level INFO and up to a function, for a while."""
    handler, level, propagate = logging.Handler(), logger.level, logger.propagate
    handler.emit = emit  # type: ignore[method-assign, assignment]
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
