"""The metrics as tables, shared by the terminal, the card, the report and the Prefect UI."""

import itertools
from dataclasses import dataclass
from typing import Literal

from fidelbpe.evaluation.metrics import Metrics, Previous, Role, Scoreboard, TextMetrics, TokenizerMetrics
from fidelbpe.evaluation.statistics import Difference
from fidelbpe.text.markdown import Table

_Figure = Literal["tokens", "bits"]


@dataclass(frozen=True)
class Bar:
    name: str
    value: float
    length: float  # As a share of the longest.


@dataclass(frozen=True)
class _Entry:
    text: str
    tokenizer: TokenizerMetrics

    @property
    def figures(self) -> TextMetrics:
        return self.tokenizer.texts[self.text]


def share(value: float) -> str:
    """Rounding must not turn nearly all into all, or a few into none."""
    if value in (0, 1):
        return f"{value:.0%}"
    shown = min(max(value, 0.0001), 0.9999)
    return f"{shown:.2%}"


def summary(metrics: Metrics) -> list[Table]:
    """What a person needs to judge a run."""
    tables = [compression(metrics.tokenizers), sizes(metrics.tokenizers)]
    if metrics.previous:
        tables.append(_against_previous(metrics.previous))
    return [table for table in tables if table.rows]


def details(scoreboard: Scoreboard) -> list[Table]:
    tables = [quality(scoreboard), vocabulary(scoreboard), _failures(scoreboard)]
    return [table for table in tables if table.rows]


def bars(scoreboard: Scoreboard) -> dict[str, list[Bar]]:
    """Characters per token, for each text."""
    rows = _rows(scoreboard)
    longest = max(row.figures.characters_per_token for row in rows)
    bars_by_text: dict[str, list[Bar]] = {}
    for row in rows:
        value = row.figures.characters_per_token
        bar = Bar(row.tokenizer.name, value=value, length=value / longest)
        bars_by_text.setdefault(row.text, []).append(bar)
    return bars_by_text


def brief(scoreboard: Scoreboard) -> Table:
    """Our tokenizer alone."""
    header = ("Text", "Chars/token", _against_heading("Tokens", scoreboard))
    rows = []
    for text, figures in scoreboard.ours.texts.items():
        change = _against_main_rival(scoreboard, _Entry(text, scoreboard.ours), "tokens")
        rows.append((text, f"{figures.characters_per_token:.2f}", change))
    return _without_empty_columns(Table("By text", header, rows))


def compression(scoreboard: Scoreboard) -> Table:
    header = (
        "Text",
        "Tokenizer",
        "Chars/token",
        "Tokens/word",
        "Exact",
        "Unknown",
        "Cost vs reference",
        _against_heading("Tokens", scoreboard),
    )
    rows = []
    for row in _rows(scoreboard):
        figures = row.figures
        cells = (
            row.text,
            row.tokenizer.name,
            f"{figures.characters_per_token:.2f}",
            f"{figures.tokens_per_word:.2f}",
            share(figures.reconstruction),
            share(figures.unknown_rate) if figures.unknown_rate else "",
            _number(figures.cost_against_reference, ".2f"),
            _against_main_rival(scoreboard, row, "tokens"),
        )
        rows.append(cells)
    return _without_empty_columns(Table("Compression", header, rows))


def quality(scoreboard: Scoreboard) -> Table:
    header = (
        "Text",
        "Tokenizer",
        "Bytes/token",
        "Partial characters",
        "Rényi efficiency",
        "Bigram bits/byte",
        _against_heading("Bits", scoreboard),
    )
    rows = []
    for row in _rows(scoreboard):
        figures = row.figures
        cells = (
            row.text,
            row.tokenizer.name,
            f"{figures.bytes_per_token:.2f}",
            share(figures.partial_character_share),
            f"{figures.renyi_efficiency:z.3f}",
            _number(figures.bigram_bits_per_byte, ".3f"),
            _against_main_rival(scoreboard, row, "bits"),
        )
        rows.append(cells)
    return _without_empty_columns(Table("Quality", header, rows))


def vocabulary(scoreboard: Scoreboard) -> Table:
    header = ("Tokenizer", "Tokens", "Ethiopic coverage", "Unreachable", "Rarely seen")
    rows = []
    for tokenizer in (scoreboard.ours, *scoreboard.rivals):
        cells = (
            tokenizer.name,
            f"{tokenizer.vocab_size:,}",
            share(tokenizer.ethiopic_coverage),
            _number(tokenizer.unreachable_tokens, ","),
            _number(tokenizer.rare_tokens, ","),
        )
        rows.append(cells)
    return _without_empty_columns(Table("Vocabulary", header, rows))


def sizes(scoreboard: Scoreboard) -> Table:
    """What each size saves and what it costs. It has no rows unless other sizes were asked for."""
    other_sizes = scoreboard.with_role(Role.SIZE)
    rows = []
    if other_sizes:
        text = scoreboard.ours.main_text
        smallest_first = sorted([scoreboard.ours, *other_sizes], key=lambda tokenizer: tokenizer.vocab_size)
        most_tokens = smallest_first[0].texts[text].tokens
        for tokenizer in smallest_first:
            saved = 1 - tokenizer.texts[text].tokens / most_tokens
            rows.append((f"{tokenizer.vocab_size:,}", f"{saved:.1%}", _number(tokenizer.rare_tokens, ",")))
    return Table("Vocabulary sizes", ("Tokens", "Saved against the smallest", "Rarely seen"), rows)


def _failures(scoreboard: Scoreboard) -> Table:
    rows = []
    for row in _rows(scoreboard):
        for failure in row.figures.failures:
            rows.append((row.text, row.tokenizer.name, failure.text, failure.decoded))
    header = ("Text", "Tokenizer", "Original", "Decoded")
    return _without_empty_columns(Table("First reconstruction failures", header, rows))


def _against_previous(previous: Previous) -> Table:
    rows = []
    for text, compared in previous.texts.items():
        rows.append((text, f"{compared.previous_tokens:,}", f"{compared.tokens:,}", str(compared.difference)))
    return Table(f"Against {previous.version}", ("Text", "Tokens then", "Now", "Change"), rows)


def _rows(scoreboard: Scoreboard) -> list[_Entry]:
    """For each text, ours and then each rival."""
    tokenizers = [scoreboard.ours, *scoreboard.rivals]
    return [_Entry(text, tokenizer) for text in scoreboard.ours.texts for tokenizer in tokenizers]


def _against_heading(figure: str, scoreboard: Scoreboard) -> str:
    main_rival = scoreboard.main_rival
    return f"{figure} against {main_rival.name}" if main_rival else ""


def _against_main_rival(scoreboard: Scoreboard, row: _Entry, figure: _Figure) -> str:
    """A row's tokens or bits against the main rival's. Only ours was compared with it directly, and has an interval."""
    main_rival = scoreboard.main_rival
    if main_rival is None or row.tokenizer is main_rival:
        return ""
    ours_against_main_rival = _ours_against(main_rival.texts[row.text], figure)
    if ours_against_main_rival is None:
        return ""
    if row.tokenizer is scoreboard.ours:
        return str(ours_against_main_rival)
    ours_against_row = _ours_against(row.figures, figure)
    if ours_against_row is None:
        return ""
    ratio = (1 + ours_against_main_rival.estimate) / max(1 + ours_against_row.estimate, 1e-9)
    return f"{ratio - 1:+.1%}"


def _ours_against(theirs: TextMetrics, figure: _Figure) -> Difference | None:
    if theirs.difference is None:
        return None
    return theirs.difference.tokens if figure == "tokens" else theirs.difference.bits


def _number(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style)


def _without_empty_columns(table: Table) -> Table:
    columns = zip(*table.rows, strict=True)
    is_used = [any(cells) for cells in columns]
    header = list(itertools.compress(table.header, is_used))
    rows = [list(itertools.compress(row, is_used)) for row in table.rows]
    return Table(table.title, header, rows)
