"""Gathering a stream of small things into groups of some size."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def by_size(items: Iterable[T], *, size_of: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """The items in order. A group ends with the item that takes it past the limit, and none is empty."""
    group = []
    size = 0
    for item in items:
        group.append(item)
        size += size_of(item)
        if size > limit:
            yield group
            group = []
            size = 0
    if group:
        yield group
