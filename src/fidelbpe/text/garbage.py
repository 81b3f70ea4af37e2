"""Keeping Python's garbage collector out of the way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# How many new objects start a collection. Python's own threshold is at most a few thousand.
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


@contextmanager
def collected_seldom() -> Iterator[None]:
    """Libraries and vocabularies make many lasting objects. Scanning them again and again takes a seventh of a run."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
