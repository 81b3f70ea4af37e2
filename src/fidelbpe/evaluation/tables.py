"""The metrics as tables, shared by the terminal, the card, the report and the Prefect UI."""

from collections.abc import Sequence

from fidelbpe.storage.versioned import Json
from fidelbpe.text.markdown import Table

SIZE_ROLE = "size"


def change(difference: Json | None) -> str:
    if not difference:
        return ""
    return f"{difference['estimate']:+.1%} ({difference['low']:+.1%} to {difference['high']:+.1%})"


def share(value: float) -> str:
    """Rounding must not turn nearly all into all, or a few into none."""
    return f"{value:.0%}" if value in (0, 1) else f"{min(max(value, 0.0001), 0.9999):.2%}"


def rivals(tokenizers: Sequence[Json]) -> list[Json]:
    return [tokenizer for tokenizer in tokenizers if tokenizer["role"] != SIZE_ROLE]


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
        f"Tokens of '{tokenizers[0]['name']}' against it (95%)",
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
            change(found.get("difference", {}).get("tokens")),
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
        f"Bits of '{tokenizers[0]['name']}' against it (95%)",
    )
    quality = [
        (
            text,
            name,
            f"{found['bytes_per_token']:.2f}",
            share(found["partial_character_share"]),
            f"{found['renyi_efficiency']:z.3f}",
            _number(found["bigram_bits_per_byte"], ".3f"),
            change(found.get("difference", {}).get("bits")),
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


def by_size(tokenizers: Sequence[Json]) -> list[tuple[int, float, int | None]]:
    """(vocabulary size, share of tokens saved against the smallest, rarely seen tokens), if sizes were asked for."""
    sized = sorted(
        (one for one in tokenizers if one["role"] in ("candidate", SIZE_ROLE)),
        key=lambda one: one["vocab_size"],
    )
    tokens = [next(iter(one["texts"].values()))["tokens"] for one in sized]
    rows = [
        (one["vocab_size"], 1 - count / tokens[0], one["rare_tokens"]) for one, count in zip(sized, tokens, strict=True)
    ]
    return rows if len(rows) > 1 else []


def summary(metrics: Json) -> list[Table]:
    """What a person needs to judge a run."""
    sizes = [(f"{size:,}", f"{saved:.1%}", _number(rare, ",")) for size, saved, rare in by_size(metrics["tokenizers"])]
    previous = metrics.get("previous") or {"version": "", "texts": {}}
    against = [
        (text, f"{found['previous_tokens']:,}", f"{found['tokens']:,}", change(found["difference"]))
        for text, found in previous["texts"].items()
    ]
    every = [
        headline(metrics["tokenizers"]),
        Table("Vocabulary sizes", ("Tokens", "Saved against the smallest", "Rarely seen"), sizes),
        Table(
            f"Against {previous['version']}",
            ("Text", "Tokens then", "Now", "Change (95%)"),
            against,
        ),
    ]
    return [table for table in every if table.rows]
