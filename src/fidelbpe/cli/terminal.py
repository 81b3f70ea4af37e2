"""Logs, progress bars and tables. Users' text is never read as markup or as terminal codes."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table as RichTable

from fidelbpe.tasks import progress
from fidelbpe.text.bytelevel import readable
from fidelbpe.text.markdown import Table

_PIPED_WIDTH = 200


def console(stderr: bool) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPED_WIDTH
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def say(screen: Console, text: str, style: str | None = None) -> None:
    screen.print(readable(text), style=style, soft_wrap=True)


def show(screen: Console, tables: Iterable[Table]) -> None:
    for table in tables:
        drawn = RichTable(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style="dim"
        )
        for name in table.header:
            drawn.add_column(readable(name), overflow="fold")
        for row in table.rows:
            drawn.add_row(*map(readable, row))
        screen.print()
        say(screen, table.title, "bold")
        screen.print(drawn)


@contextmanager
def silenced() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


@contextmanager
def reporting(with_bars: bool = True) -> Iterator[None]:
    """Our log and progress on stderr. Where that is not a terminal, each step gets a line as it starts."""
    screen = console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    is_live = with_bars and screen.is_terminal
    bars = Progress(*columns, console=screen, transient=True, disable=not is_live)
    shown: dict[str, TaskID] = {}
    announced: set[str] = set()

    def log(record: logging.LogRecord) -> None:
        say(screen, record.getMessage(), "yellow" if record.levelno >= logging.WARNING else None)

    def advance(step: str, done: int, total: int) -> None:
        if with_bars and not is_live and not done and step not in announced:
            announced.add(step)
            say(screen, f"{step}: started")
        if step not in shown:
            shown[step] = bars.add_task(readable(step))
        bars.update(shown[step], completed=done, total=total)
        if done >= total:
            bars.remove_task(shown.pop(step))

    logger = logging.getLogger("fidelbpe")
    with progress.handling(logger, log), progress.listening(advance), bars if is_live else nullcontext():
        yield
