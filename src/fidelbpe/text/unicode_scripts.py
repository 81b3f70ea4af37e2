"""Which script a character belongs to."""

import numpy as np
import polars as pl

from fidelbpe.errors import InputError
from fidelbpe.text import string_arrays

# The scripts that `letters_by_script` names. The letters of any other count as "Other".
_NAMED_SCRIPTS = [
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
# The first four planes of Unicode hold the letters and numerals of every script.
_END_OF_SCRIPTS = 0x40000
_SURROGATES = slice(0xD800, 0xE000)


def pattern(script: str) -> str:
    """A regex for one character of the script."""
    regex = rf"\p{{Script={script}}}"
    try:
        pl.Series([""]).str.contains(regex)  # Polars knows the scripts, and refuses a regex with any other name.
    except pl.exceptions.ComputeError:
        raise InputError(f"'{script}' is not a Unicode script. Use a name such as Ethiopic or Latin.") from None
    return regex


def letters_by_script(texts: pl.Series) -> dict[str, int]:
    """How many letters each script has in the texts, in the order of the scripts' names."""
    character = pl.col("character")
    is_letter = character.str.contains(r"\p{L}")
    letter_counts = _character_counts(texts).filter(is_letter)
    by_script = letter_counts.group_by(script=_script_of(character))
    script_counts = by_script.agg(pl.col("count").sum())
    return dict(sorted(script_counts.rows()))


def _character_counts(texts: pl.Series) -> pl.DataFrame:
    code_points, _ = string_arrays.code_points(texts)
    count_by_code_point = np.bincount(code_points)
    used_code_points = np.flatnonzero(count_by_code_point)
    used_characters = [chr(code_point) for code_point in used_code_points]
    return pl.DataFrame(
        {
            "character": pl.Series(used_characters, dtype=pl.String),
            "count": count_by_code_point[used_code_points],
        }
    )


def _script_of(character: pl.Expr) -> pl.Expr:
    """The name of the character's script, or "Other"."""
    # For each script, an expression that gives its name or else null. `coalesce` takes the first that is not null.
    name_if_in_script = []
    for name in _NAMED_SCRIPTS:
        is_in_script = character.str.contains(rf"\p{{{name}}}")
        name_or_null = pl.when(is_in_script).then(pl.lit(name))
        name_if_in_script.append(name_or_null)
    return pl.coalesce(*name_if_in_script, pl.lit("Other"))


def characters(script: str) -> list[str]:
    """Every character of the script."""
    return matching(pattern(script))


def matching(character_class: str) -> list[str]:
    """Every character that the regex matches."""
    points = np.delete(np.arange(_END_OF_SCRIPTS, dtype="<u4"), _SURROGATES)
    all_characters = points.tobytes().decode("utf-32-le")
    matches = pl.Series([all_characters]).str.extract_all(character_class)
    return matches[0].to_list()
