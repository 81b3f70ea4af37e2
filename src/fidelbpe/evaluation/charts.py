"""The report's charts."""

import base64
import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fidelbpe.evaluation import tables
from fidelbpe.storage.versioned import Json
from fidelbpe.text.bytelevel import readable

_COLOURS = ("#0b6e4f", "#9aa5b1", "#e0a100", "#3d7ab8", "#b5533c", "#7a5ea8")
_STYLE: dict = {
    # Text stays text, so the browser finds a font for any script. The salt keeps element ids the same.
    "svg.fonttype": "none",
    "svg.hashsalt": "fidelbpe",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa5b1",
}


def compression(tokenizers: Sequence[Json]) -> str:
    """Characters per token of each tokenizer on each text, as a data URI."""
    shown, texts = tables.rivals(tokenizers), list(tokenizers[0]["texts"])
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(9, 1.3 + len(texts) * (0.15 + 0.27 * len(shown))), layout="constrained")
        drawn: list[Any] = []
        axes, height = figure.subplots(), 0.8 / len(shown)
        for number, one in enumerate(shown):
            values = [one["texts"][text]["characters_per_token"] for text in texts]
            places = np.arange(len(texts)) + (number + 0.5) * height - 0.4
            drawn.append(axes.barh(places, values, height * 0.9, color=_COLOURS[number % len(_COLOURS)]))
            axes.bar_label(drawn[-1], fmt="%.2f", padding=3)
        axes.set_yticks(range(len(texts)), [_label(text) for text in texts])
        axes.invert_yaxis()
        axes.set_xlabel("Characters per token (more is better)")
        figure.legend(drawn, [_label(one["name"]) for one in shown], loc="outside upper left", ncols=3, frameon=False)
        return _data_uri(figure)


def sizes(tokenizers: Sequence[Json]) -> str | None:
    rows = tables.by_size(tokenizers)
    if not rows:
        return None
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(9, 2.8), layout="constrained")
        saved, rare = figure.subplots(1, 2)
        for axes, column, title in (
            (saved, 1, "Tokens saved against the smallest"),
            (rare, 2, "Rarely seen tokens"),
        ):
            axes.plot([row[0] for row in rows], [row[column] or 0 for row in rows], "o-", color=_COLOURS[0])
            axes.set(title=title, xlabel="Vocabulary size")
        saved.yaxis.set_major_formatter(PercentFormatter(1))
        return _data_uri(figure)


def _label(text: str) -> str:
    text = readable(text)
    return text if len(text) <= 40 else f"…{text[-39:]}"


def _data_uri(figure: Figure) -> str:
    svg = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
