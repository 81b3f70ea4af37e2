"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fidelbpe.text.bytelevel import readable

_MARKUP = re.compile(
    "|".join(
        [
            r"[\\`*\[\]<>|&$~#{}]",
            # An underscore at the start or the end of a word. Inside a word it means nothing.
            r"(?<![^\W_])_",
            r"_(?![^\W_])",
            # The marks that would turn an address into a link.
            r":(?=//)",
            r"(?<=www)\.",
            r"@",
        ]
    )
)
_SHORTEST_FENCE = 3


class Table(NamedTuple):
    """Plain text in rows, which the terminal, the card, the report and the UI each draw their own way."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def escape(text: str) -> str:
    """The text on one line, with each character that Markdown would act on written as an HTML entity."""
    return _MARKUP.sub(_as_entity, readable(text))


def _as_entity(mark: re.Match[str]) -> str:
    return f"&#{ord(mark.group())};"


def table(content: Table) -> str:
    title = f"### {escape(content.title)}"
    header = _table_row(content.header)
    rule = _table_row(["---"] * len(content.header))
    rows = [_table_row(cells) for cells in content.rows]
    return "\n".join([title, "", header, rule, *rows, ""])


def _table_row(cells: Iterable[str]) -> str:
    inside = " | ".join(escape(cell) for cell in cells)
    return f"| {inside} |"


def fenced(text: str, language: str) -> str:
    """A block of code. Its fence is longer than any run of backticks in the text, so the text can't end it."""
    backtick_runs = re.findall("`+", text)
    longest_run = max(backtick_runs, key=len, default="")
    fence = "`" * max(len(longest_run) + 1, _SHORTEST_FENCE)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
