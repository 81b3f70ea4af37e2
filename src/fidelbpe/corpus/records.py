"""What the readers of structured formats produce."""

from typing import Any, NamedTuple


class Record(NamedTuple):
    line: int
    value: Any
    parent: tuple[str, ...] = ()  # The key that holds it, as "data" in {"data": [record, ...]}.


class Bad(NamedTuple):
    line: int
    reason: str
