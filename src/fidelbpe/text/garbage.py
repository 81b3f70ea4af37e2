"""Keeping Python's garbage collector out of the way."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# How many new objects start a collection. Python's own threshold is at most a few thousand.
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


class _Threshold:
    """The setting is the whole process's, and calls on several threads may overlap. The last to end restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._usual = gc.get_threshold()

    def raise_it(self) -> None:
        with self._lock:
            if self._users == 0:
                self._usual = gc.get_threshold()
                gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
            self._users += 1

    def restore(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                gc.set_threshold(*self._usual)


_threshold = _Threshold()


@contextmanager
def collected_seldom() -> Iterator[None]:
    """Libraries and vocabularies make many lasting objects. Scanning them again and again takes a seventh of a run."""
    _threshold.raise_it()
    try:
        yield
    finally:
        _threshold.restore()
