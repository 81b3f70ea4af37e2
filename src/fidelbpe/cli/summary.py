"""What the terminal shows after a run: the verdict first, and no more than a screen. The report has the rest."""

import os
import shlex
import textwrap
from collections import Counter
from typing import TYPE_CHECKING

from rich.console import Console

from fidelbpe.cli import terminal
from fidelbpe.corpus import audit
from fidelbpe.report import findings, tables
from fidelbpe.storage.urls import is_url, join
from fidelbpe.storage.versioned import Json
from fidelbpe.text.bytelevel import readable
from fidelbpe.text.markdown import Table

if TYPE_CHECKING:
    from fidelbpe.flows.releasing import Outcome

_MOST_ROWS, _WIDTH = 6, 80


def show(screen: Console, outcome: "Outcome") -> None:
    metrics, name, latest = outcome["metrics"], outcome["name"], outcome["latest_version"]
    screen.print()
    if outcome["published"]:
        terminal.say(
            screen, f"Published {name} {latest} ({metrics['tokenizers'][0]['vocab_size']:,} tokens).", "bold green"
        )
    else:
        terminal.say(
            screen, f"{outcome['reason'] or 'Nothing new to publish.'} The latest {name} is still {latest}.", "bold"
        )
    verdict = readable(f"{findings.verdict(metrics)} {findings.costs(metrics) or ''}")
    screen.print(textwrap.fill(verdict, min(screen.width, _WIDTH)))
    terminal.show(screen, [*_by_text(metrics), *filter(None, [tables.sizes(metrics["tokenizers"])])])
    screen.print()
    for note in metrics["notes"]:
        terminal.say(screen, note, "yellow")
    folder = _short(outcome["release"])
    doubtful = ", ".join(f"{kind} ({found['count']:,})" for kind, found in metrics["doubtful_tokens"].items())
    cached = [stage for stage, account in outcome["stages"].items() if account["cached"]]
    lines = [
        ("Corpus", _corpus_line(metrics["corpus"])),
        ("Doubtful", doubtful),
        ("Cached", "every stage" if len(cached) == len(outcome["stages"]) else ", ".join(cached)),
        *(("Release", _short(release)) for release in outcome["releases"].values()),
        *(("Also at", place) for place in outcome["uploaded"]),
        ("Report", join(folder, "report.html")),
        ("Try it", f"fidelbpe inspect {shlex.quote(folder)} 'ሰላም ለዓለም።'"),
        ("Load it", f"fidelbpe.load({folder!r})"),
    ]
    for label, value in lines:
        if value:
            terminal.say(screen, f"{label:9}{value}")


def _by_text(metrics: Json) -> list[Table]:
    """This tokenizer's row for each text, if there is more than the one that the verdict is about."""
    table = tables.brief(metrics["tokenizers"])
    if len(table.rows) > _MOST_ROWS:
        return [
            table._replace(
                title=f"{table.title}, the first {_MOST_ROWS} of {len(table.rows)}", rows=table.rows[:_MOST_ROWS]
            )
        ]
    return [table] if len(table.rows) > 1 else []


def _corpus_line(sources: list[Json]) -> str:
    total = sum(
        (
            Counter({key: one[key] for key in ("documents_in", "documents_out", "bytes_out", "held_out")})
            for one in sources
        ),
        Counter[str](),
    )
    kept = f"kept {total['documents_out']:,} of {total['documents_in']:,} documents ({audit.size(total['bytes_out'])})"
    return f"{kept}, and held out {total['held_out']:,}"


def _short(location: str) -> str:
    return location if is_url(location) else min(location, os.path.relpath(location), key=len)
