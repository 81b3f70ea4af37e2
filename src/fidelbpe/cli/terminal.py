"""Logs, progress bars and tables. Users' text is never read as markup or as terminal codes."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table as RichTable

from fidelbpe.tasks.runtime import progress
from fidelbpe.tasks.runtime.progress import Advanced, Started
from fidelbpe.text.bytelevel import readable
from fidelbpe.text.markdown import Table

_PIPED_WIDTH = 200  # A pipe or a file has no width, and Rich's 80 columns would fold the tables.
_GAP_AFTER_CELL = (0, 1, 0, 0)  # Top, right, bottom, left.


def console(*, stderr: bool) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _PIPED_WIDTH
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def say(screen: Console, text: str, style: str | None = None) -> None:
    """Print a line with its control characters escaped. The terminal wraps it, so a long path can be copied whole."""
    screen.print(readable(text), style=style, soft_wrap=True)


def show(screen: Console, tables: Iterable[Table]) -> None:
    for table in tables:
        drawn = RichTable(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=_GAP_AFTER_CELL, header_style="dim"
        )
        for name in table.header:
            drawn.add_column(readable(name), overflow="fold")
        for row in table.rows:
            cells = [readable(cell) for cell in row]
            drawn.add_row(*cells)
        screen.print()
        say(screen, table.title, "bold")
        screen.print(drawn)


@contextmanager
def reporting(*, with_bars: bool = True) -> Iterator[None]:
    """Our log and progress on stderr. Where that is not a terminal, each step gets a line as it starts."""
    screen = console(stderr=True)

    def show_log(record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else None
        say(screen, record.getMessage(), style)

    with ExitStack() as stack:
        stack.enter_context(progress.redirecting(logging.getLogger("fidelbpe"), show_log))
        if with_bars and screen.is_terminal:
            bars = _LiveBars(screen)
            stack.enter_context(bars.display)
            stack.enter_context(progress.watching(bars.show))
        elif with_bars:
            stack.enter_context(progress.watching(_StartLines(screen).show))
        yield


class _LiveBars:
    """A bar for each step, from when it starts until it is done."""

    def __init__(self, screen: Console) -> None:
        description = TextColumn("{task.description}", markup=False)
        columns = (description, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        self.display = Progress(*columns, console=screen, transient=True)
        self._bars: dict[str, TaskID] = {}

    def show(self, event: Started | Advanced) -> None:
        if event.step not in self._bars:
            # A task that is only queued gets a bar whose clock is not running yet.
            self._bars[event.step] = self.display.add_task(readable(event.step), start=False, total=1)
        bar = self._bars[event.step]
        has_begun = isinstance(event, Started) or event.done > 0
        if has_begun:
            self.display.start_task(bar)
        if isinstance(event, Advanced):
            self.display.update(bar, completed=event.done, total=event.total)
            if event.done >= event.total:
                self.display.remove_task(self._bars.pop(event.step))


class _StartLines:
    """In place of bars, one line for each step, when the first of its tasks starts."""

    def __init__(self, screen: Console) -> None:
        self._screen = screen
        self._announced: set[str] = set()

    def show(self, event: Started | Advanced) -> None:
        if isinstance(event, Started) and event.step not in self._announced:
            self._announced.add(event.step)
            say(self._screen, f"{event.step}: started")
