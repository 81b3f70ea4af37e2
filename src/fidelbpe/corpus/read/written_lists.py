"""Lists that are written as strings, as pandas exports them. Their brackets and quotes are no text."""

import ast
import re
import warnings
from typing import Any

_LONGEST_LIST = 100_000
_LIST_START = re.compile(r"\[\{?['\"]")
_STRING_LITERAL = re.compile(
    r"""
    (?P<literal> '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" )
    (?P<space_before_next> \s+ (?=['"]) )?
    """,
    re.VERBOSE,
)
# Quotes just inside the brackets, and no other bracket.
_LIST_OF_STRINGS = re.compile(r"\[['\"](?P<inside>[^\[\]]*)['\"]\]")
_BETWEEN_QUOTED_ITEMS = re.compile(r"['\"], ?['\"]")


def items_or_text(text: str) -> Any:
    """The items of a string such as "['a', 'b']". Any other string stays as it is."""
    if text == "[]":
        return []
    looks_like_list = _LIST_START.match(text) and text.endswith("]")
    if not looks_like_list or len(text) > _LONGEST_LIST:
        return text
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of each backslash that starts no escape.
            with_commas = _STRING_LITERAL.sub(_with_comma_if_missing, text)
            return ast.literal_eval(with_commas)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        # Python can't parse a list that was written by hand with an apostrophe inside its quotes.
        strings = _LIST_OF_STRINGS.fullmatch(text)
        return _BETWEEN_QUOTED_ITEMS.split(strings["inside"]) if strings else text


def _with_comma_if_missing(string: re.Match[str]) -> str:
    """NumPy writes ['a' 'b'], which Python would read as the one string 'ab'."""
    if string["space_before_next"]:
        return string["literal"] + ","
    return string["literal"]
