"""What happened to each source, from the facts that the stages recorded."""

from collections import Counter
from collections.abc import Iterable, Sequence

from fidelbpe.jsonfile import Json
from fidelbpe.markdown import Table
from fidelbpe.urls import basename

_SHOWN_SCRIPTS = 3
_SHOWN_FIELDS = 8


def of_source(name: str, files: dict[str, Json], normalized: Sequence[Json], split: Sequence[Json]) -> Json:
    """`files` has the ingest facts by file name. Documents in = documents out + dropped."""
    ingested = list(files.values())
    dropped = _added(facts["dropped"] for facts in (*ingested, *normalized, *split))
    last = split or normalized or ingested
    rules: dict[str, Json] = {}
    for facts in normalized:
        for rule, found in facts["rules"].items():
            rules.setdefault(rule, found | {"documents": 0})["documents"] += found["documents"]
    return {
        "name": name,
        "files": [
            {"name": basename(file), **{key: facts[key] for key in ("documents", "fields", "left_out")}}
            for file, facts in files.items()
        ],
        "documents_in": sum(facts["documents"] + sum(facts["dropped"].values()) for facts in ingested),
        "bytes_in": sum(facts["bytes"] for facts in ingested),
        "documents_out": sum(facts["documents"] for facts in last),
        "bytes_out": sum(facts["bytes"] for facts in last),
        "held_out": sum(facts["held_out"] for facts in split),
        "scripts": _added(facts["scripts"] for facts in normalized),
        "rules": rules,
        "dropped": dropped,
    }


def main_script(sources: Sequence[Json]) -> str | None:
    return next((name for name in _added(source["scripts"] for source in sources) if name != "Other"), None)


def tables(sources: Sequence[Json]) -> list[Table]:
    overview = [
        (
            source["name"],
            f"{len(source['files']):,}",
            f"{source['documents_in']:,} ({size(source['bytes_in'])})",
            f"{source['documents_out']:,} ({size(source['bytes_out'])})",
            f"{source['held_out']:,}",
            _script_mix(source["scripts"]),
        )
        for source in sources
    ]
    rules = [
        (source["name"], rule, f"{found['documents']:,}", found["before"], found["after"])
        for source in sources
        for rule, found in source["rules"].items()
    ]
    dropped = [(source["name"], why, f"{count:,}") for source in sources for why, count in source["dropped"].items()]
    every = [
        Table("Corpus", ("Source", "Files", "Documents in", "Kept", "Held out", "Scripts"), overview),
        Table("Cleaned", ("Source", "Rule", "Documents", "Example", "Became"), rules),
        Table("Dropped", ("Source", "Reason", "Documents"), dropped),
    ]
    return [table for table in every if table.rows]


def choice_of_fields(facts: Json) -> str:
    def listed(names: Sequence[str]) -> str:
        more = f" and {len(names) - _SHOWN_FIELDS:,} more" if len(names) > _SHOWN_FIELDS else ""
        return ", ".join(repr(name) if name else "the bare strings" for name in names[:_SHOWN_FIELDS]) + more

    return f"text from {listed(facts['fields'])}" + (
        f"; left out {listed(facts['left_out'])}" if facts["left_out"] else ""
    )


def size(count: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def _added(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, counts), Counter[str]()).most_common())


def _script_mix(letters: dict[str, int]) -> str:
    shares = [(name, count / sum(letters.values())) for name, count in letters.items()]
    return ", ".join(f"{name} {share:.0%}" for name, share in shares[:_SHOWN_SCRIPTS] if share >= 0.005)
