"""The strings inside a structured record, each under the dotted path of its field, such as `messages.content`."""

import ast
import itertools
import re
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.records import Record

_METADATA_NAME = re.compile(
    r"(?:.*[_ -])?"  # A word in front, as in `user_id`.
    r"(?:u?u?ids?|idx|index|key|hash|ur[il]s?|links?|href|path|file(?:name)?|labels?|category|categories|class|tags?|"
    r"topic|type|role|from|speaker|authors?|lang|language|split|date|time|timestamp|licen[cs]e|genre|created|updated)"
    r"(?:[_ -](?:name|at))?"  # A word after it, as in `created_at`.
)
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")

# With this many words a text is a sentence, however it ends.
_SENTENCE_WORDS = 5
# The full stop of "No." or "Nr." is left out, since "Sr. No." is a common name for a column.
_SENTENCE_END = re.compile(r"(?:[።!?፧]|፡፡|(?<!\bN[or])\.)$")
_SENTENCE_END_CHARACTERS = 5

_ID_CHARACTER = re.compile(r"[\d@/]")
_COMPARED_MEMBERS = 20
# An object with more keys than this is unlikely to have names for keys.
_MOST_NAMED_MEMBERS = 30

_WRITTEN_LIST_START = re.compile(r"\[(?:['\"]|\{['\"])")
_LONGEST_WRITTEN_LIST = 100_000
_STRING_LITERAL = re.compile(
    r"""
    (?P<literal> '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" )
    (?P<space_before_next> \s+ (?=['"]) )?
    """,
    re.VERBOSE,
)
_BETWEEN_QUOTED_ITEMS = re.compile(r"['\"], ?['\"]")


def folded(name: str) -> str:
    """The form in which names are compared, whatever their letter case and the spaces around them."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def is_called_text(name: str) -> bool:
    return folded(name) == "text"


def top_key(path: str) -> str:
    key, _, _ = path.partition(".")
    return key


def is_metadata(path: str) -> bool:
    """Whether a field's name says that it is about the text, and is not text itself."""
    _, _, name = path.rpartition(".")
    snake_case_name = _CAMEL_CASE_BOUNDARY.sub("_", name)
    if _METADATA_NAME.fullmatch(folded(snake_case_name)):
        return True
    # The `entities` of a post, such as its links and hashtags, repeat parts of its text.
    return "entities." in folded(path)


def is_sentence(text: str) -> bool:
    words = text.replace("፡", " ").split(maxsplit=_SENTENCE_WORDS - 1)
    if len(words) == _SENTENCE_WORDS:
        return True
    if len(words) < 2:
        return False
    # Two to four words are a sentence only if they end like one.
    ending = text.rstrip()[-_SENTENCE_END_CHARACTERS:]
    return bool(_SENTENCE_END.search(ending))


def by_position(cells: Sequence[Any], names: Sequence[str] = ()) -> dict[str, Any]:
    """The cells under their names. Those that have none are `column1`, `column2` and so on."""
    named_cells = {}
    for position, cell in enumerate(cells):
        name = names[position] if position < len(names) else f"column{position + 1}"
        named_cells[name] = cell
    return named_cells


def strings_of(record: Record) -> Iterator[tuple[str, str]]:
    """The path and the value of each string that is not blank. Positions in lists, and ids, are no part of a path."""
    return _strings_in(record.value, record.parent, depth=0, line=record.line)


def _strings_in(value: Any, path: tuple[str, ...], depth: int, line: int) -> Iterator[tuple[str, str]]:
    if depth > decoding.MAX_DEPTH:
        raise decoding.too_deep(line)

    if isinstance(value, str):
        items = _written_list(value, path)
        if items is not None:
            yield from _strings_in(items, path, depth + 1, line)
        elif value and not value.isspace():
            yield ".".join(path), value

    elif isinstance(value, dict):
        # The keys of the record itself are always names.
        is_nested = depth > 0 or len(path) > 0
        has_ids_for_keys = is_nested and is_keyed_by_id(value)
        for key, member in value.items():
            name = str(key)
            is_position = is_nested and name.isdigit()
            is_id = has_ids_for_keys or is_position
            member_path = path if is_id else (*path, name)
            yield from _strings_in(member, member_path, depth + 1, line)

    elif isinstance(value, list) and _is_rich_text(value, path):
        yield from _strings_in(_joined_spans(value), path, depth + 1, line)

    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _strings_in(item, path, depth + 1, line)


def is_keyed_by_id(members: dict[Any, Any]) -> bool:
    """Whether an object is really a list, as {"id-1": {"text": ...}, "id-2": {"text": ...}} is."""
    if len(members) < 2:
        return False
    keys = list(itertools.islice(members, _COMPARED_MEMBERS))
    values = [members[key] for key in keys]

    if not all(isinstance(value, dict) for value in values):
        # Plain values are a list only if there are many, of one type: {"1": "...", "2": "...", ...}.
        if len(members) <= _MOST_NAMED_MEMBERS:
            return False
        value_types = {type(value) for value in values}
        return len(value_types) == 1 and all(map(_looks_like_id, keys))

    shared_inner_keys = set(values[0]).intersection(*values)
    if not shared_inner_keys:
        return False
    # pandas writes a table column by column, with the ids as the inner keys: {"text": {"0": ..., "1": ...}, ...}.
    if all(map(_looks_like_id, shared_inner_keys)):
        return False
    if all(map(_looks_like_id, keys)):
        return True
    # Three or more objects of one shape are a list even under keys that are words, unless one is the text.
    return len(members) > 2 and not any(is_called_text(str(key)) for key in keys)


def _looks_like_id(key: Any) -> bool:
    return bool(_ID_CHARACTER.search(str(key)))


def _is_rich_text(items: list[Any], path: tuple[str, ...]) -> bool:
    """Whether the items are spans of one text, as Telegram exports it: ["a ", {"type": "bold", "text": "b"}]."""
    if not path or not is_called_text(path[-1]):
        return False
    styled_spans = [span for span in items if not isinstance(span, str)]
    return bool(styled_spans) and all(map(_is_styled_span, styled_spans))


def _is_styled_span(span: Any) -> bool:
    return isinstance(span, dict) and isinstance(span.get("text"), str)


def _joined_spans(spans: list[Any]) -> str:
    texts = [span if isinstance(span, str) else span["text"] for span in spans]
    return "".join(texts)


def _written_list(value: str, path: tuple[str, ...]) -> Any:
    """The items of a string such as "['a', 'b']", or None if it is ordinary text.

    pandas exports a list as Python spells it, and the brackets and quotes are not text.
    """
    if not value.startswith("["):
        return None
    if not path or is_called_text(path[-1]):
        return None  # A bare string and a field called `text` are taken as they are.
    if value == "[]":
        return []
    looks_like_list = _WRITTEN_LIST_START.match(value) and value.endswith("]")
    if not looks_like_list or len(value) > _LONGEST_WRITTEN_LIST:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of each backslash that starts no escape.
            with_commas = _STRING_LITERAL.sub(_with_comma_if_missing, value)
            return ast.literal_eval(with_commas)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return _items_written_by_hand(value)


def _with_comma_if_missing(string: re.Match[str]) -> str:
    """NumPy writes ['a' 'b'], which Python would read as the one string 'ab'."""
    if string["space_before_next"]:
        return string["literal"] + ","
    return string["literal"]


def _items_written_by_hand(value: str) -> list[str] | None:
    """For a list that Python can't parse, most often because of an apostrophe inside the quotes."""
    if value.startswith("[{"):
        return None  # A list of objects can't be taken apart by its quotes alone.
    inside_brackets = value[1:-1]  # 'it's', 'b'
    inside_quotes = inside_brackets[1:].rstrip("'\"")  # it's', 'b
    return _BETWEEN_QUOTED_ITEMS.split(inside_quotes)
