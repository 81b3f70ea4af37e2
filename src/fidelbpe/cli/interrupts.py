"""Ctrl-C ends the program at once. Finished tasks are in the store, so nothing is worth a long wait."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# What a shell reports for a program that Ctrl-C has ended.
EXIT_CODE = 130
# Enough to tell a Prefect server, and to remove temporary files.
_GRACE_SECONDS = 1.0
_STDERR_DESCRIPTOR = 2


@contextmanager
def stopping_soon() -> Iterator[None]:
    """Within this, Ctrl-C ends the process in a second. Python would otherwise wait for each thread's task."""
    if threading.current_thread() is not threading.main_thread():
        yield  # Only the main thread may handle signals.
        return

    previous_handler = signal.signal(signal.SIGINT, _on_first_interrupt)
    try:
        yield
    finally:
        # After one Ctrl-C, the handler for a second stays until the process has ended.
        if signal.getsignal(signal.SIGINT) is _on_first_interrupt:
            signal.signal(signal.SIGINT, previous_handler)


def _on_first_interrupt(_signal_number: int, _frame: FrameType | None) -> None:
    signal.signal(signal.SIGINT, _on_second_interrupt)
    deadline = threading.Timer(_GRACE_SECONDS, _exit_now)
    deadline.daemon = True
    deadline.start()
    # Not through sys.stderr, which the interrupted code may be in the middle of writing to.
    os.write(_STDERR_DESCRIPTOR, b"\nStopped. Finished work is kept, and the same command goes on from there.\n")
    raise KeyboardInterrupt


def _on_second_interrupt(_signal_number: int, _frame: FrameType | None) -> None:
    _exit_now()


def _exit_now() -> None:
    os._exit(EXIT_CODE)
