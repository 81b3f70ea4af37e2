"""Which script a character belongs to."""

import numpy as np
import polars as pl

from fidelbpe.errors import InputError
from fidelbpe.text import string_arrays

_REPORTED = [
    "Ethiopic",
    "Latin",
    "Arabic",
    "Cyrillic",
    "Devanagari",
    "Han",
    "Greek",
    "Hebrew",
    "Armenian",
    "Georgian",
    "Bengali",
    "Gujarati",
    "Gurmukhi",
    "Kannada",
    "Malayalam",
    "Oriya",
    "Sinhala",
    "Tamil",
    "Telugu",
    "Thai",
    "Lao",
    "Khmer",
    "Myanmar",
    "Tibetan",
    "Hangul",
    "Hiragana",
    "Katakana",
    "Tifinagh",
    "Nko",
    "Adlam",
    "Vai",
    "Syriac",
    "Thaana",
    "Coptic",
]


def pattern(script: str) -> str:
    """A regex for one character of the script."""
    regex = rf"\p{{Script={script}}}"
    try:
        pl.Series([""]).str.contains(regex)
    except pl.exceptions.ComputeError:
        raise InputError(f"'{script}' is not a Unicode script. Use a name such as Ethiopic or Latin.") from None
    return regex


def mix(texts: pl.Series) -> dict[str, int]:
    """How many letters each script has in the texts."""
    frequency = np.bincount(string_arrays.code_points(texts)[0])
    points = np.flatnonzero(frequency)
    table = pl.DataFrame({"letter": pl.Series(map(chr, points), dtype=pl.String), "count": frequency[points]})
    script = pl.coalesce(
        *(pl.when(pl.col("letter").str.contains(rf"\p{{{name}}}")).then(pl.lit(name)) for name in _REPORTED),
        pl.lit("Other"),
    )
    letters = table.filter(pl.col("letter").str.contains(r"\p{L}"))
    return dict(sorted(letters.group_by(script=script).agg(pl.col("count").sum()).rows()))


def characters(script: str) -> list[str]:
    everything = pl.Series([chr(point) for point in range(0x40000) if not 0xD800 <= point < 0xE000])
    return everything.filter(everything.str.contains(pattern(script))).to_list()
