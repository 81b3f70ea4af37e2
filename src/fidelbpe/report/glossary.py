"""What each figure of the report means, and which way is better."""

import re
from typing import Literal, NamedTuple

from fidelbpe.evaluation.token_counts import RARE_BELOW


class Figure(NamedTuple):
    name: str
    heading: str  # A regex for the headings of its columns.
    better: Literal["Higher", "Lower"]
    meaning: str

    @property
    def anchor(self) -> str:
        return "figure-" + re.sub("[^a-z]+", "-", self.name.lower())


FIGURES = (
    Figure("Characters per token", "Chars/token", "Higher", "How much text a token holds."),
    Figure("Bytes per token", "Bytes/token", "Higher", "The same, in bytes of UTF-8."),
    Figure("Tokens per word", "Tokens/word", "Lower", "Words are parted by spaces or by the Ethiopic wordspace."),
    Figure(
        "Tokens against another",
        "Tokens against .*|Change",
        "Lower",
        "How many more tokens a text takes than with the other tokenizer, so a minus is a saving. "
        "A range in brackets is the 95% interval, from resampling the documents. "
        "Under ten documents are too few for one, so their number is shown instead.",
    ),
    Figure("Tokens then and now", "Tokens then|Now", "Lower", "What a text takes with the served release, and here."),
    Figure("Exact", "Exact", "Higher", "The share of lines that decode to themselves."),
    Figure("Unknown", "Unknown", "Lower", "The share of tokens that stand for text which the tokenizer can't spell."),
    Figure(
        "Cost vs reference",
        "Cost vs reference",
        "Lower",
        "Tokens against those of the same sentences in the reference language.",
    ),
    Figure(
        "Partial characters",
        "Partial characters",
        "Lower",
        "The share of tokens that hold only some of a character's bytes.",
    ),
    Figure("Rényi efficiency", "Rényi efficiency", "Higher", "How evenly the vocabulary is used, from 0 to 1."),
    Figure(
        "Bigram bits per byte",
        "Bigram bits/byte|Bits against .*",
        "Lower",
        "What a tiny model that sees one token back needs to predict the text. It is a poor guide to a neural model.",
    ),
    Figure(
        "Ethiopic coverage",
        "Ethiopic coverage",
        "Higher",
        "The share of the main Ethiopic block's signs that have a token.",
    ),
    Figure("Unreachable", "Unreachable", "Lower", "Tokens that encoding never gives."),
    Figure(
        "Rarely seen",
        "Rarely seen",
        "Lower",
        f"Tokens that occur under {RARE_BELOW} times in the training text, so that a model can hardly learn them.",
    ),
    Figure("Saved", "Saved against the smallest", "Higher", "The share of tokens that a larger vocabulary saves."),
    Figure("Embeddings' share", "Embeddings' share", "Lower", "How much of your model would be rows for tokens."),
    Figure("MFLOP per character", "MFLOP/char", "Lower", "The millions of operations that your model would need."),
)


def figure_under(heading: str) -> Figure | None:
    """None for a column that is neither better high nor better low."""
    return next((figure for figure in FIGURES if re.fullmatch(figure.heading, heading, re.DOTALL)), None)
