"""Where in the user's files the audit's examples are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fidelbpe.corpus import shards
from fidelbpe.corpus.prepared import SourceResults
from fidelbpe.corpus.quotes import Duplicate, Quote
from fidelbpe.storage.urls import basename


@dataclass(frozen=True)
class DropDetail:
    """Where an example of a drop is, as FILE:LINE. That of a duplicate also has the copy that stayed."""

    place: str
    kept_place: str | None = None
    kept_text: str | None = None


class DropPlaces:
    """It knows all of a run's sources, since any of them may have the copy of a duplicate that stayed."""

    def __init__(self, sources: Sequence[SourceResults]) -> None:
        self._sources = sources
        self._short_names = _short_names(sources)

    def details(self, source: SourceResults, examples: dict[str, Quote]) -> dict[str, DropDetail]:
        """For each reason that the source's documents were dropped for, the place of its example."""
        details: dict[str, DropDetail] = {}
        for file, report in source.file_reports():
            for line, reason in report.bad:
                place = f"{self._short_names[file.name]}:{line}"
                details.setdefault(f"{shards.BAD_RECORD}{reason}", DropDetail(place))
        for reason, quote in examples.items():
            if reason in source.duplicates:
                details[reason] = self._of_duplicate(source.duplicates[reason], source)
            else:
                places = self._of_quote(quote, [source])
                details[reason] = DropDetail(places[0])
        return details

    def _of_duplicate(self, duplicate: Duplicate, source: SourceResults) -> DropDetail:
        dropped_places = self._of_quote(duplicate.dropped, [source])
        kept_places = self._of_quote(duplicate.kept, self._sources)
        # An id names its file by a digest. Of two equal files, the first has the copy that stays.
        is_from_an_equal_file = duplicate.dropped.id == duplicate.kept.id
        place = dropped_places[-1] if is_from_an_equal_file else dropped_places[0]
        return DropDetail(place, kept_place=kept_places[0], kept_text=duplicate.kept.shown())

    def _of_quote(self, quote: Quote, sources: Sequence[SourceResults]) -> list[str]:
        """There are several places if files are equal."""
        digest, line, _number = quote.id.split(":")
        places = []
        for source in sources:
            for file, report in source.file_reports():
                if report.digest.startswith(digest):
                    places.append(f"{self._short_names[file.name]}:{line}")
        return places or [f"line {line} of another source"]


def _short_names(sources: Sequence[SourceResults]) -> dict[str, str]:
    """Each file without its folders, unless another has the same name."""
    names = [file.name for source in sources for file in source.found.files]
    uses = Counter(basename(name) for name in names)
    short_names = {}
    for name in names:
        is_unique = uses[basename(name)] == 1
        short_names[name] = basename(name) if is_unique else name
    return short_names
