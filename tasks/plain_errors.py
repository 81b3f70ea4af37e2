"""Prefect logs a traceback at each level that an error passes. One of ours needs only its message, once."""

import logging

from fidelbpe.errors import FidelError

_FAILED = "Finished in state Failed"


def install() -> None:
    for name in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine", "prefect.flow_engine"):
        logging.getLogger(name).addFilter(_without_repeats)


def _without_repeats(record: logging.LogRecord) -> bool:
    if isinstance(record.msg, str) and record.msg.startswith(_FAILED):
        record.msg = _FAILED
    return not (record.exc_info and isinstance(record.exc_info[1], FidelError))
