"""Documents that the audit quotes as examples of what was dropped. The report shows them, so contacts are masked."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import polars as pl

from fidelbpe.text import contacts, prefixes

# An example of this many characters is long enough to read, and a longer one is no better.
READABLE_LENGTH = 80
_SHOWN_CHARACTERS = 160
# More is kept than is shown, so that two near copies can be shown where they differ.
_KEPT_CHARACTERS = 2000
# And more is masked than is kept, or an address that is cut by the end would not be recognised.
_MASKED_CHARACTERS = _KEPT_CHARACTERS + 200


@dataclass(frozen=True)
class Quote:
    id: str
    text: str
    figure: str | None = None  # What was past a limit, such as "here 92.5%".

    def shown(self) -> str:
        excerpt = self.text if len(self.text) <= _SHOWN_CHARACTERS else f"{self.text[:_SHOWN_CHARACTERS]}…"
        return f"({self.figure}) {excerpt}" if self.figure else excerpt


@dataclass(frozen=True)
class Duplicate:
    dropped: Quote
    kept: Quote

    def where_they_differ(self) -> "Duplicate":
        """Both texts from a little before their first difference, if that would not be shown otherwise."""
        shared = prefixes.shared(self.dropped.text, self.kept.text)
        if self.dropped.text == self.kept.text or len(shared) < _SHOWN_CHARACTERS:
            return self
        start = len(shared) - READABLE_LENGTH
        dropped = replace(self.dropped, text=f"…{self.dropped.text[start:]}")
        kept = replace(self.kept, text=f"…{self.kept.text[start:]}")
        return Duplicate(dropped, kept)


def of(documents: pl.DataFrame) -> list[Quote]:
    openings = documents["text"].str.head(_MASKED_CHARACTERS)
    texts = contacts.masked(openings).str.head(_KEPT_CHARACTERS)
    figures = documents["figure"] if "figure" in documents.columns else [None] * len(documents)
    return [Quote(*fields) for fields in zip(documents["id"], texts, figures, strict=True)]


def readability(texts: pl.Series) -> pl.Series:
    """How good an example each text would make. Higher is better."""
    return texts.str.len_chars().clip(upper_bound=READABLE_LENGTH).cast(pl.UInt8)


def for_each_reason(judged: pl.DataFrame) -> dict[str, Quote]:
    """The first document that is long enough to read, or else the longest."""
    dropped = judged.drop_nulls("reason")
    best_first = dropped.sort(readability(dropped["text"]), descending=True, maintain_order=True)
    best = best_first.unique("reason", keep="first", maintain_order=True)
    return dict(zip(best["reason"], of(best), strict=True))


def best_of(examples_of_tables: Iterable[dict[str, Quote]]) -> dict[str, Quote]:
    """What `for_each_reason` would give for all the tables together."""
    best: dict[str, Quote] = {}
    for examples in examples_of_tables:
        for reason, quote in examples.items():
            if reason not in best or len(best[reason].text) < min(len(quote.text), READABLE_LENGTH):
                best[reason] = quote
    return best
