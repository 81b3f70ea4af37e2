"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fidelbpe.text.bytelevel import readable

_MARKUP = re.compile(r"[\\`*\[\]<>|&$~#{}]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")


class Table(NamedTuple):
    """Plain text in rows, which the terminal, the card, the report and the UI each draw their own way."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def escape(text: str) -> str:
    return _MARKUP.sub(lambda mark: f"&#{ord(mark[0])};", readable(text))


def table(content: Table) -> str:
    def row(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(escape, cells))} |"

    lines = [row(content.header), row("---" for _ in content.header), *map(row, content.rows)]
    return "\n".join([f"### {escape(content.title)}", "", *lines, ""])


def fenced(text: str, language: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
