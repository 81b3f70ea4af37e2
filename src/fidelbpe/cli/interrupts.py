"""Ctrl-C ends the program at once. Finished tasks are in the store, so nothing is worth a long wait."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

EXIT_CODE = 130
# Enough to tell a Prefect server, and to remove temporary files.
_GRACE_SECONDS = 1.0


@contextmanager
def stopping_soon() -> Iterator[None]:
    """Python would otherwise wait at exit for each thread to finish its task."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGINT, _stop)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is _stop:
            signal.signal(signal.SIGINT, previous)


def _stop(*_: Any) -> None:
    signal.signal(signal.SIGINT, lambda *_: os._exit(EXIT_CODE))
    deadline = threading.Timer(_GRACE_SECONDS, os._exit, [EXIT_CODE])
    deadline.daemon = True
    deadline.start()
    # Not through sys.stderr, which the interrupted code may be writing to.
    os.write(2, b"\nStopped. Finished work is kept, and the same command goes on from there.\n")
    raise KeyboardInterrupt
