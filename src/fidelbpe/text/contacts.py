"""E-mail addresses, web addresses and phone numbers, as patterns for Polars."""

import polars as pl

# The boundaries are ASCII's, since Ge'ez script joins a preposition to a number, as in በ0911.
_EDGE = r"(?-u:\b)"
EMAIL = r"[A-Za-z0-9._%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+"
WEB = rf"(?i:https?://|{_EDGE}www\.)[!-~]+"
PHONE = "|".join(
    [
        r"\(?\+[0-9]{1,3}(?:[ .()-]{0,2}[0-9]){7,12}",
        rf"{_EDGE}(?:00)?(?:251|291)(?:[ .-]?[0-9]){{7,9}}{_EDGE}",
        # Ten digits that start with a zero. A date, as in 01-02-2016 10:30, is grouped in another way.
        rf"{_EDGE}0[1-9][0-9](?:[ .-]?[0-9]){{7}}{_EDGE}",
        rf"{_EDGE}0[1-9](?:[ -][0-9]{{2}}){{4}}{_EDGE}",
        rf"(?:\([0-9]{{3}}\) ?|{_EDGE}[0-9]{{3}}[.-])[0-9]{{3}}[ .-][0-9]{{4}}{_EDGE}",
    ]
)


def masked(texts: pl.Series) -> pl.Series:
    """For text that a release quotes."""
    return texts.str.replace_all(EMAIL, "[e-mail]").str.replace_all(WEB, "[link]").str.replace_all(PHONE, "[phone]")
