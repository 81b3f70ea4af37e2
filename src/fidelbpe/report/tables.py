"""The metrics as tables, shared by the terminal, the card, the report and the Prefect UI."""

import itertools
from dataclasses import dataclass
from typing import Literal

from fidelbpe.evaluation.metrics import Metrics, Previous, Role, Scoreboard, TextMetrics, TokenizerMetrics
from fidelbpe.evaluation.statistics import Difference
from fidelbpe.report import findings, sizing
from fidelbpe.text.markdown import Table

_Figure = Literal["tokens", "bits"]
_LEAST_DIVISOR = 1e-9


@dataclass(frozen=True)
class Bar:
    name: str
    value: float
    length: float  # As a share of the longest.


@dataclass(frozen=True)
class _Entry:
    """One tokenizer on one text, which makes one row of a table."""

    text_name: str
    title: str  # With the name of its language.
    tokenizer: TokenizerMetrics

    @property
    def figures(self) -> TextMetrics:
        return self.tokenizer.texts[self.text_name]


def share(value: float) -> str:
    """As a percentage. Only exactly all or none is shown as 100% or 0%: 0.999999 is 99.99%."""
    if value in (0, 1):
        return f"{value:.0%}"
    shown = min(max(value, 0.0001), 0.9999)
    return f"{shown:.2%}"


def summary(metrics: Metrics) -> list[Table]:
    """What a person needs to judge a run."""
    tables = [
        languages(metrics.tokenizers),
        compression(metrics.tokenizers),
        sizes(metrics.tokenizers, metrics.model_size),
    ]
    if metrics.previous:
        tables.append(_against_previous(metrics.previous))
    return [table for table in tables if table.rows]


def details(scoreboard: Scoreboard) -> list[Table]:
    tables = [quality(scoreboard), vocabulary(scoreboard), _failures(scoreboard)]
    return [table for table in tables if table.rows]


def bars(scoreboard: Scoreboard) -> dict[str, list[Bar]]:
    """Characters per token, for each text."""
    entries = _entries(scoreboard)
    longest = max(entry.figures.characters_per_token for entry in entries)
    bars_by_text: dict[str, list[Bar]] = {}
    for entry in entries:
        value = entry.figures.characters_per_token
        bar = Bar(entry.tokenizer.name, value=value, length=value / longest)
        bars_by_text.setdefault(entry.title, []).append(bar)
    return bars_by_text


def brief(scoreboard: Scoreboard) -> Table:
    """Our tokenizer alone."""
    header = ("Text", "Chars/token", _against_heading("Tokens", scoreboard))
    rows = []
    for text, figures in scoreboard.ours.texts.items():
        entry = _Entry(text, scoreboard.title_of(text), scoreboard.ours)
        change = _against_main_rival(scoreboard, entry, "tokens")
        rows.append((entry.title, f"{figures.characters_per_token:.2f}", change))
    return without_empty_columns(Table("By text", header, rows))


def languages(scoreboard: Scoreboard) -> Table:
    """Ours on each language, the worst served first. No rows unless there are several."""
    rows = []
    for position, part in enumerate(findings.parts_worst_first(scoreboard)):
        remarks = ["served worst"] if position == 0 else []
        if part.loses:
            remarks.append(f"loses to {part.rival}")
        change = str(part.tokens) if part.tokens else ""
        density = f"{part.characters_per_token:.2f}"
        rows.append((part.language or "", part.text, density, change, ", and ".join(remarks)))
    header = ("Language", "Text", "Chars/token", _against_heading("Tokens", scoreboard), "Remark")
    return without_empty_columns(Table("By language", header, rows))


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
    for entry in _entries(scoreboard):
        figures = entry.figures
        cells = (
            entry.title,
            entry.tokenizer.name,
            f"{figures.characters_per_token:.2f}",
            f"{figures.tokens_per_word:.2f}",
            share(figures.reconstruction),
            share(figures.unknown_rate) if figures.unknown_rate else "",
            _number(figures.cost_against_reference, ".2f"),
            _against_main_rival(scoreboard, entry, "tokens"),
        )
        rows.append(cells)
    return without_empty_columns(Table("Compression", header, rows))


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
    for entry in _entries(scoreboard):
        figures = entry.figures
        cells = (
            entry.title,
            entry.tokenizer.name,
            f"{figures.bytes_per_token:.2f}",
            share(figures.partial_character_share),
            f"{figures.renyi_efficiency:z.3f}",
            _number(figures.bigram_bits_per_byte, ".3f"),
            _against_main_rival(scoreboard, entry, "bits"),
        )
        rows.append(cells)
    return without_empty_columns(Table("Quality", header, rows))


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
    return without_empty_columns(Table("Vocabulary", header, rows))


def sizes(scoreboard: Scoreboard, model_size: int | None) -> Table:
    """What each vocabulary size saves and costs. No rows unless other sizes were asked for."""
    tokenizers = sizing.smallest_first(scoreboard) if scoreboard.with_role(Role.SIZE) else []
    main_text = scoreboard.ours.main_text
    rows = []
    for tokenizer in tokenizers:
        figures = tokenizer.texts[main_text]
        saved = 1 - figures.tokens / tokenizers[0].texts[main_text].tokens
        row = [
            f"{tokenizer.vocab_size:,}",
            f"{saved:.1%}",
            _number(tokenizer.rare_tokens, ","),
            _number(figures.bigram_bits_per_byte, ".3f"),
        ]
        if model_size:
            in_model = sizing.sized(tokenizer, model_size)
            row += [f"{in_model.embedding_share:.1%}", f"{in_model.operations_per_character / 1e6:,.1f}"]
        rows.append(row)
    header = ["Tokens", "Saved against the smallest", "Rarely seen", "Bigram bits/byte"]
    if model_size:
        header += ["Embeddings' share", "MFLOP/char"]
    return Table("Vocabulary sizes", header, rows)


def recipes(scoreboard: Scoreboard, our_recipe: str) -> Table:
    """Ours beside the recipes of `evaluate.recipes`, on the main text. No rows if there are none."""
    others = scoreboard.with_role(Role.RECIPE)
    rows = []
    tokenizers = [scoreboard.ours, *others] if others else []
    for tokenizer in tokenizers:
        figures = tokenizer.texts[scoreboard.ours.main_text]
        name = f"{tokenizer.name} by {our_recipe}" if tokenizer is scoreboard.ours else tokenizer.name
        rows.append(
            (
                name,
                f"{tokenizer.vocab_size:,}",
                f"{figures.characters_per_token:.2f}",
                share(figures.reconstruction),
                _number(tokenizer.rare_tokens, ","),
            )
        )
    return Table("Recipes", ("Tokenizer", "Tokens", "Chars/token", "Exact", "Rarely seen"), rows)


def _failures(scoreboard: Scoreboard) -> Table:
    rows = []
    for entry in _entries(scoreboard):
        for failure in entry.figures.failures:
            rows.append((entry.title, entry.tokenizer.name, failure.text, failure.decoded))
    header = ("Text", "Tokenizer", "Original", "Decoded")
    return without_empty_columns(Table("First reconstruction failures", header, rows))


def _against_previous(previous: Previous) -> Table:
    rows = []
    for text, compared in previous.texts.items():
        then = f"{compared.previous_tokens:,}"
        now = f"{compared.tokens:,}"
        rows.append((text, compared.seen_by or "", then, now, str(compared.difference)))
    return Table(f"Against {previous.version}", ("Text", "Seen by", "Tokens then", "Now", "Change"), rows)


def _entries(scoreboard: Scoreboard) -> list[_Entry]:
    """For each text, ours and then each rival."""
    tokenizers = [scoreboard.ours, *scoreboard.rivals]
    entries = []
    for text_name in scoreboard.ours.texts:
        for tokenizer in tokenizers:
            entries.append(_Entry(text_name, scoreboard.title_of(text_name), tokenizer))
    return entries


def _has_no_yardstick(scoreboard: Scoreboard) -> bool:
    """In `fidelbpe evaluate` no tokenizer is a baseline, and the first is compared with each of the others."""
    return scoreboard.ours.role == Role.OTHER


def _against_heading(figure: str, scoreboard: Scoreboard) -> str:
    main_rival = scoreboard.main_rival
    if main_rival and _has_no_yardstick(scoreboard):
        return f"{figure} of {scoreboard.ours.name} against each"
    return f"{figure} against {main_rival.name}" if main_rival else ""


def _against_main_rival(scoreboard: Scoreboard, entry: _Entry, figure: _Figure) -> str:
    """The cell that sets an entry's tokens or bits against the main rival's, such as "-12.0%"."""
    if _has_no_yardstick(scoreboard):
        difference = _ours_against(entry.figures, figure)
        return str(difference) if difference else ""
    main_rival = scoreboard.main_rival
    if main_rival is None or entry.tokenizer is main_rival:
        return ""
    ours_against_main_rival = _ours_against(main_rival.texts[entry.text_name], figure)
    if ours_against_main_rival is None:
        return ""
    if entry.tokenizer is scoreboard.ours:
        return str(ours_against_main_rival)

    # Any other tokenizer was compared only with ours, so its figure is worked out by way of ours, and has no interval.
    ours_against_entry = _ours_against(entry.figures, figure)
    if ours_against_entry is None:
        return ""
    ours_over_main_rival = 1 + ours_against_main_rival.estimate
    ours_over_entry = max(1 + ours_against_entry.estimate, _LEAST_DIVISOR)
    entry_over_main_rival = ours_over_main_rival / ours_over_entry
    return f"{entry_over_main_rival - 1:+.1%}"


def _ours_against(theirs: TextMetrics, figure: _Figure) -> Difference | None:
    if theirs.difference is None:
        return None
    return theirs.difference.tokens if figure == "tokens" else theirs.difference.bits


def _number(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style)


def without_empty_columns(table: Table) -> Table:
    columns = zip(*table.rows, strict=True)
    is_used = [any(cells) for cells in columns]
    header = list(itertools.compress(table.header, is_used))
    rows = [list(itertools.compress(row, is_used)) for row in table.rows]
    return Table(table.title, header, rows)
