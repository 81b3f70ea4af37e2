"""Keeping Python's garbage collector out of the way."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# How many new objects start a collection. Python's own threshold is at most a few thousand.
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000
_lock = threading.Lock()
# The setting is the whole process's, and calls on several threads may overlap. This has the usual one, once for each.
_usual_thresholds: list[tuple[int, int, int]] = []


@contextmanager
def collected_seldom() -> Iterator[None]:
    """Libraries and vocabularies make many lasting objects. Scanning them again and again takes a seventh of a run."""
    with _lock:
        usual = _usual_thresholds[0] if _usual_thresholds else gc.get_threshold()
        _usual_thresholds.append(usual)
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        with _lock:
            _usual_thresholds.pop()
            if not _usual_thresholds:
                gc.set_threshold(*usual)
