"""The metrics as tables, shared by the terminal, the card, the report and the Prefect UI."""

from collections.abc import Sequence
from typing import NamedTuple

from fidelbpe.evaluation.statistics import change
from fidelbpe.storage.versioned import Json
from fidelbpe.text.markdown import Table

SIZE_ROLE = "size"


class Bar(NamedTuple):
    name: str
    value: float
    length: float  # As a share of the longest.


def fewer_or_more(change: float) -> str:
    return f"{abs(change):.1%} {'more' if change > 0 else 'fewer'}"


def share(value: float) -> str:
    """Rounding must not turn nearly all into all, or a few into none."""
    return f"{value:.0%}" if value in (0, 1) else f"{min(max(value, 0.0001), 0.9999):.2%}"


def rivals(tokenizers: Sequence[Json]) -> list[Json]:
    return [tokenizer for tokenizer in tokenizers if tokenizer["role"] != SIZE_ROLE]


def reference_of(tokenizers: Sequence[Json]) -> Json | None:
    """The one that savings are stated against: the baseline or the base, or else the first of the others."""
    others = rivals(tokenizers)[1:]
    return next((one for one in others if one["role"] in ("baseline", "base")), others[0] if others else None)


def bars(tokenizers: Sequence[Json]) -> dict[str, list[Bar]]:
    """Characters per token, for each text."""
    longest = max(found["characters_per_token"] for _, _, found in _rows(tokenizers))
    result: dict[str, list[Bar]] = {}
    for text, name, found in _rows(tokenizers):
        result.setdefault(text, []).append(
            Bar(name, found["characters_per_token"], found["characters_per_token"] / longest)
        )
    return result


def _against_reference(tokenizers: Sequence[Json], text: str, name: str, figure: str = "tokens") -> str:
    """For one row: its tokens, or its bits, against the reference's. Only the first tokenizer's has an interval."""
    reference = reference_of(tokenizers)
    if not reference or name == reference["name"]:
        return ""
    first_against = reference["texts"][text]["difference"].get(figure)
    if not first_against or name == tokenizers[0]["name"]:
        return change(first_against)
    first_against_this = next(one for one in tokenizers if one["name"] == name)["texts"][text]["difference"][figure]
    return f"{(1 + first_against['estimate']) / max(1 + first_against_this['estimate'], 1e-9) - 1:+.1%}"


def _heading(what: str, tokenizers: Sequence[Json]) -> str:
    return f"{what} against {(reference_of(tokenizers) or {}).get('name')}"


def brief(tokenizers: Sequence[Json]) -> Table:
    """The first tokenizer alone."""
    first = tokenizers[0]
    rows = [
        (text, f"{found['characters_per_token']:.2f}", _against_reference(tokenizers, text, first["name"]))
        for text, found in first["texts"].items()
    ]
    return _without_empty_columns(Table("By text", ("Text", "Chars/token", _heading("Tokens", tokenizers)), rows))


def _rows(tokenizers: Sequence[Json]) -> list[tuple[str, str, Json]]:
    return [(text, one["name"], one["texts"][text]) for text in tokenizers[0]["texts"] for one in rivals(tokenizers)]


def _number(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style)


def _without_empty_columns(table: Table) -> Table:
    used = [any(row[column] for row in table.rows) for column in range(len(table.header))]
    header, *rows = (
        [cell for cell, keep in zip(row, used, strict=True) if keep] for row in (table.header, *table.rows)
    )
    return Table(table.title, header, rows)


def headline(tokenizers: Sequence[Json]) -> Table:
    header = (
        "Text",
        "Tokenizer",
        "Chars/token",
        "Tokens/word",
        "Exact",
        "Unknown",
        "Cost vs reference",
        _heading("Tokens", tokenizers),
    )
    rows = [
        (
            text,
            name,
            f"{found['characters_per_token']:.2f}",
            f"{found['tokens_per_word']:.2f}",
            share(found["reconstruction"]),
            share(found["unknown_rate"]) if found["unknown_rate"] else "",
            _number(found.get("cost_against_reference"), ".2f"),
            _against_reference(tokenizers, text, name),
        )
        for text, name, found in _rows(tokenizers)
    ]
    return _without_empty_columns(Table("Compression", header, rows))


def details(tokenizers: Sequence[Json]) -> list[Table]:
    header = (
        "Text",
        "Tokenizer",
        "Bytes/token",
        "Partial characters",
        "Rényi efficiency",
        "Bigram bits/byte",
        _heading("Bits", tokenizers),
    )
    quality = [
        (
            text,
            name,
            f"{found['bytes_per_token']:.2f}",
            share(found["partial_character_share"]),
            f"{found['renyi_efficiency']:z.3f}",
            _number(found["bigram_bits_per_byte"], ".3f"),
            _against_reference(tokenizers, text, name, "bits"),
        )
        for text, name, found in _rows(tokenizers)
    ]
    vocabulary = [
        (
            one["name"],
            f"{one['vocab_size']:,}",
            share(one["ethiopic_coverage"]),
            _number(one["unreachable_tokens"], ","),
            _number(one.get("rare_tokens"), ","),
        )
        for one in rivals(tokenizers)
    ]
    failures = [
        (text, name, fail["text"], fail["decoded"])
        for text, name, found in _rows(tokenizers)
        for fail in found["failures"]
    ]
    every = [
        Table("Quality", header, quality),
        Table(
            "Vocabulary",
            ("Tokenizer", "Tokens", "Ethiopic coverage", "Unreachable", "Rarely seen"),
            vocabulary,
        ),
        Table("First reconstruction failures", ("Text", "Tokenizer", "Original", "Decoded"), failures),
    ]
    return [_without_empty_columns(table) for table in every if table.rows]


def sizes(tokenizers: Sequence[Json]) -> Table | None:
    """If other sizes were asked for, what each saves and what it costs."""
    sized = sorted(
        (one for one in tokenizers if one["role"] in ("candidate", SIZE_ROLE)), key=lambda one: one["vocab_size"]
    )
    tokens = [next(iter(one["texts"].values()))["tokens"] for one in sized]
    rows = [
        (f"{one['vocab_size']:,}", f"{1 - count / tokens[0]:.1%}", _number(one["rare_tokens"], ","))
        for one, count in zip(sized, tokens, strict=True)
    ]
    return (
        Table("Vocabulary sizes", ("Tokens", "Saved against the smallest", "Rarely seen"), rows) if rows[1:] else None
    )


def summary(metrics: Json) -> list[Table]:
    """What a person needs to judge a run."""
    previous = metrics.get("previous") or {"version": "", "texts": {}}
    against = [
        (text, f"{found['previous_tokens']:,}", f"{found['tokens']:,}", change(found["difference"]))
        for text, found in previous["texts"].items()
    ]
    every = [
        headline(metrics["tokenizers"]),
        sizes(metrics["tokenizers"]),
        Table(
            f"Against {previous['version']}",
            ("Text", "Tokens then", "Now", "Change"),
            against,
        ),
    ]
    return [table for table in every if table and table.rows]
