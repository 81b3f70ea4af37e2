"""A *portion* is a source's text in one language: the unit that is weighted, held out and measured."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fidelbpe.corpus.audit import SourceRecord
from fidelbpe.corpus.shards import Part
from fidelbpe.text.language_codes import UNKNOWN

# A label that is rarer than this in its source is as likely a mistake, which a temperature would blow up.
_LEAST_SHARE = 0.02


@dataclass(frozen=True)
class Portion:
    name: str
    lang: str | None
    weight: float
    source: int  # Its number among the sources.
    parts: list[tuple[int, Part]]  # Each with the number of its pack in the source.

    @property
    def training_bytes(self) -> int:
        return sum(part.training.bytes for _, part in self.parts)

    @property
    def has_held_out(self) -> bool:
        return any(part.held_out.documents for _, part in self.parts)


def of(records: Sequence[SourceRecord]) -> list[Portion]:
    return [portion for number, record in enumerate(records) for portion in _of_source(number, record)]


def _of_source(number: int, record: SourceRecord) -> list[Portion]:
    sizes = Counter[str | None]()
    for part in record.parts():
        sizes[part.lang] += part.training.bytes + part.held_out.bytes
    own = [lang for lang, size in sizes.most_common() if size >= _LEAST_SHARE * sizes.total()] or [None]
    members: dict[str | None, list[tuple[int, Part]]] = {lang: [] for lang in own}
    for at, pack in enumerate(record.split):
        for part in pack.parts:
            members[part.lang if part.lang in own else own[0]].append((at, part))
    name, weight = record.found.name, record.found.source.weight
    return [
        Portion(
            name if len(own) == 1 else f"{name} in {lang}", None if lang == UNKNOWN else lang, weight, number, parts
        )
        for lang, parts in members.items()
    ]
