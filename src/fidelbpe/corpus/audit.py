"""What happened to each source, from the facts that the stages recorded."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fidelbpe.corpus import shards
from fidelbpe.corpus.find.listing import InputFile
from fidelbpe.corpus.find.sources import SourceFiles
from fidelbpe.corpus.shards import Cleaned, FileReport, Ingested, Part, Split
from fidelbpe.storage.urls import basename
from fidelbpe.storage.versioned import Json
from fidelbpe.text.markdown import Table

_SHOWN_SCRIPTS, _SHOWN_FILES = 3, 20
_MOST_COLUMNS = 30
_COLUMN_NAME = re.compile(r"(?!.*\d{5})[\w .*()-]{0,60}")


@dataclass(frozen=True)
class SourceRecord:
    """A source, and its results from each stage that has run."""

    found: SourceFiles
    ingested: Sequence[Ingested]
    cleaned: Sequence[Cleaned] = ()
    split: Sequence[Split] = ()

    def parts(self) -> list[Part]:
        return [part for pack in self.split for part in pack.parts]

    def file_reports(self) -> list[tuple[InputFile, FileReport]]:
        return list(zip(self.found.files, (report for done in self.ingested for report in done.files), strict=True))


def of_source(record: SourceRecord) -> Json:
    """Documents in = documents out + dropped."""
    read = [shard for done in record.ingested for shard in done.shards]
    kept = [shard for part in record.parts() for shard in (part.training, part.held_out)]
    kept = kept or [done.shard for done in record.cleaned] or read
    unread = sum(sum(done.dropped.values()) for done in record.ingested)
    dropping: list[Cleaned | Split] = [*record.cleaned, *record.split]
    return {
        "name": record.found.name,
        "files": [
            {
                "name": basename(file.name),
                "documents": report.documents,
                "fields": _column_names(report.fields),
                "left_out": _column_names(report.left_out),
            }
            for file, report in record.file_reports()
        ],
        "documents_in": sum(shard.documents for shard in read) + unread,
        "bytes_in": sum(shard.bytes for shard in read),
        "documents_out": sum(shard.documents for shard in kept),
        "bytes_out": sum(shard.bytes for shard in kept),
        "held_out": sum(part.held_out.documents for part in record.parts()),
        "scripts": _added(done.scripts for done in record.cleaned),
        "languages": _added(done.languages for done in record.cleaned),
        "rules": shards.rules_together(done.rules for done in record.cleaned),
        "dropped": _added(done.dropped for stage in (record.ingested, record.cleaned, record.split) for done in stage),
        "drop_examples": {why: text for done in reversed(dropping) for why, text in done.drop_examples.items()},
        "lang": record.found.source.lang,
        "passed_over": list(map(basename, record.found.passed_over)),
    }


def main_script(sources: Sequence[Json]) -> str | None:
    return next((name for name in _added(source["scripts"] for source in sources) if name != "Other"), None)


def overview(sources: Sequence[Json]) -> Table:
    rows = [
        (
            source["name"],
            f"{len(source['files']):,}",
            f"{source['documents_in']:,} ({size(source['bytes_in'])})",
            f"{source['documents_out']:,} ({size(source['bytes_out'])})",
            f"{source['held_out']:,}",
            _mix(source["scripts"]),
            _mix(source["languages"]),
        )
        for source in sources
    ]
    return Table("Corpus", ("Source", "Files", "Documents in", "Kept", "Held out", "Scripts", "Languages"), rows)


def files(sources: Sequence[Json]) -> Table:
    rows = []
    for source in sources:
        for file in source["files"][:_SHOWN_FILES]:
            columns = (", ".join(file[key]) for key in ("fields", "left_out"))
            rows.append((source["name"], file["name"], f"{file['documents']:,}", *columns))
        rows += [(source["name"], name, "passed over", "", "") for name in source["passed_over"][:_SHOWN_FILES]]
        if more := sum(max(len(source[key]) - _SHOWN_FILES, 0) for key in ("files", "passed_over")):
            rows.append((source["name"], f"and {more:,} more, in training_metrics.json", "", "", ""))
    return Table("Files", ("Source", "File", "Documents", "Columns taken", "Columns left"), rows)


def drops(sources: Sequence[Json]) -> Table:
    rows = [
        (source["name"], why, f"{count:,}", source["drop_examples"].get(why, ""))
        for source in sources
        for why, count in source["dropped"].items()
    ]
    return Table("Dropped", ("Source", "Reason", "Documents", "Example"), rows)


def tables(sources: Sequence[Json]) -> list[Table]:
    rules = [
        (source["name"], rule, f"{found['documents']:,}", found["before"], found["after"])
        for source in sources
        for rule, found in source["rules"].items()
    ]
    cleaned = Table("Cleaned", ("Source", "Rule", "Documents", "Example", "Became"), rules)
    return [table for table in (overview(sources), cleaned, drops(sources)) if table.rows]


def size(count: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def _column_names(names: list[str]) -> list[str]:
    """The audit is published, and the keys of a JSON object may be data, such as addresses, rather than names."""
    are_names = len(names) <= _MOST_COLUMNS and all(map(_COLUMN_NAME.fullmatch, names))
    return names if are_names else [f"({len(names):,} keys)"]


def _added(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, counts), Counter[str]()).most_common())


def _mix(counts: dict[str, int]) -> str:
    shares = [(name, count / sum(counts.values())) for name, count in counts.items()]
    return ", ".join(f"{name} {share:.0%}" for name, share in shares[:_SHOWN_SCRIPTS] if share >= 0.005)
