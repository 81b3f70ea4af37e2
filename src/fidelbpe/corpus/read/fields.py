"""The strings inside a record, each under the dotted path of its field, and the documents among them.

A path, such as `messages.content`, has the names that lead to a string, and no position in a list and no id.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from fidelbpe.corpus.read import decoding, written_lists
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import BadRecord, Batches, Document, ReadingLog, Record, Records, batches_of

# Where the keys of an object are ids or words, they are the values of a field of this name.
KEYS = "(keys)"
# In the route to a value, this stands for any such key.
ANY_KEY = "*"

# With this many words a text is a sentence, however it ends.
_SENTENCE_WORDS = 5
# The full stop of "No." or "Nr." is left out, since "Sr. No." is a common name for a column.
_SENTENCE_END = re.compile(r"(?:[።!?፧]|፡፡|(?<!\bN[or])\.)$")
_SENTENCE_END_CHARACTERS = 5
_LETTER = re.compile(r"[^\W\d_]")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_SHOWN_UNREAD_FIELDS = 3
_NOT_THERE = object()


class FieldValue(NamedTuple):
    path: str
    text: str
    kept: Mapping[str, Any]  # The values of the kept fields that are nearest to it.


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """The form in which names are compared, whatever their letter case and the spaces around them."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def last_name(path: str) -> str:
    _, _, name = path.rpartition(".")
    return name


def joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def is_called_text(path: str) -> bool:
    return folded(last_name(path)) == "text"


def has_letter(text: str) -> bool:
    return bool(_LETTER.search(text))


def is_filler(text: str) -> bool:
    """Whether it is such as "+" or "-", which only fills a gap in a table."""
    return not _LETTER_OR_DIGIT.search(text)


def is_sentence(text: str) -> bool:
    words = text.replace("፡", " ").split(maxsplit=_SENTENCE_WORDS - 1)
    if len(words) == _SENTENCE_WORDS:
        return True
    if len(words) < 2:
        return False
    # Two to four words are a sentence only if they end like one.
    ending = text.rstrip()[-_SENTENCE_END_CHARACTERS:]
    return bool(_SENTENCE_END.search(ending))


def by_position(cells: Sequence[Any], names: Sequence[str]) -> dict[str, Any]:
    """The cells under their names. Those that have none are `column1`, `column2` and so on."""
    named_cells = dict(zip(names, cells, strict=False))
    for position in range(len(names), len(cells)):
        named_cells[f"column{position + 1}"] = cells[position]
    return named_cells


# From records to documents.


def batches(records: Records, layout: FileLayout, reading_log: ReadingLog, *, keep: Sequence[str]) -> Batches:
    return batches_of(_documents(records, layout, reading_log, keep), reading_log)


def _documents(
    records: Records, layout: FileLayout, reading_log: ReadingLog, keep: Sequence[str]
) -> Iterator[Document]:
    """A document for each string in a field of the layout. A record that has none gives a blank one, to be counted."""
    taken = {folded(path) for path in layout.fields}
    records_by_unread_field = Counter[str]()
    for record in records:
        reading_log.records += 1
        if isinstance(record, BadRecord):
            reading_log.bad.append(record)
            continue
        all_values = values_of(record, layout, keep)
        values = [value for value in all_values if folded(value.path) in taken]
        if len(taken) > 1:
            values = [value for value in values if not is_filler(value.text) or is_called_text(value.path)]
        if not values:
            unread_fields = {value.path for value in all_values if is_sentence(value.text)}
            records_by_unread_field.update(sorted(unread_fields))
            yield Document(record.line, "")
        elif _has_lone_surrogate(values):
            reading_log.bad.append(BadRecord(record.line, "half of a surrogate pair"))
        else:
            for value in values:
                yield Document(record.line, value.text, kept=value.kept)

    for path, count in records_by_unread_field.most_common(_SHOWN_UNREAD_FIELDS):
        reading_log.notes.append(f"{count:,} record(s) counted as empty have text in {path!r}, which --column can add")


def _has_lone_surrogate(values: list[FieldValue]) -> bool:
    """Whether a text has half of a surrogate pair, which JSON can spell as an escape and UTF-8 can't hold."""
    try:
        for value in values:
            value.text.encode()
    except UnicodeEncodeError:
        return True
    return False


# The strings in one record.


def values_of(record: Record, layout: FileLayout, keep: Sequence[str] = ()) -> list[FieldValue]:
    """Each string that is not blank."""
    walk = _Walk(layout.keyed_objects, keep, line=record.line)
    walk.visit(record.with_parent(), path="", route="", kept={}, depth=0)
    return walk.values


class _Walk:
    """Goes through a record. A *route* is a path that also has ANY_KEY for each id on the way."""

    def __init__(self, keyed_objects: frozenset[str], keep: Sequence[str], *, line: int) -> None:
        self.values: list[FieldValue] = []
        self._keyed_objects = keyed_objects
        self._keep = keep
        self._line = line

    def visit(self, value: Any, *, path: str, route: str, kept: Mapping[str, Any], depth: int) -> None:
        if depth > decoding.MAX_DEPTH:
            raise decoding.too_deep(self._line)
        value = _plain(value, path)
        if isinstance(value, str):
            if value and not value.isspace():
                self.values.append(FieldValue(path, value, kept))
        elif isinstance(value, dict):
            self._visit_members(value, path=path, route=route, kept=kept, depth=depth + 1)
        elif isinstance(value, list | tuple):
            for item in value:
                self.visit(item, path=path, route=route, kept=kept, depth=depth + 1)

    def _visit_members(
        self, members: dict[Any, Any], *, path: str, route: str, kept: Mapping[str, Any], depth: int
    ) -> None:
        if self._keep:
            kept = {**kept, **_kept_in(members, path, self._keep)}
        are_keys_data = route in self._keyed_objects
        for key, member in members.items():
            name = str(key)
            if are_keys_data:
                self.values.append(FieldValue(joined(path, KEYS), name, kept))
                self.visit(member, path=path, route=joined(route, ANY_KEY), kept=kept, depth=depth)
            else:
                self.visit(member, path=joined(path, name), route=joined(route, name), kept=kept, depth=depth)


def _plain(value: Any, path: str) -> Any:
    """What a value stands for, if it is text as bytes, text in styled spans, or a list that is written as a string."""
    if isinstance(value, str):
        # A bare string and a field called `text` are taken as they are.
        may_be_list = value.startswith("[") and path != "" and not is_called_text(path)
        return written_lists.items_or_text(value) if may_be_list else value
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return None  # Such as a picture or a sound.
    if isinstance(value, list) and is_called_text(path) and _are_spans(value):
        return "".join(span if isinstance(span, str) else span["text"] for span in value)
    return value


def _are_spans(items: list[Any]) -> bool:
    """Whether the items are parts of one text, as Telegram exports it: ["a ", {"type": "bold", "text": "b"}]."""
    styled_spans = [span for span in items if not isinstance(span, str)]
    if not styled_spans:
        return False
    return all(isinstance(span, dict) and isinstance(span.get("text"), str) for span in styled_spans)


def _kept_in(members: dict[Any, Any], path: str, keep: Sequence[str]) -> dict[str, Any]:
    """The kept fields that the object at `path` has. At `messages`, `date` and `messages.date` both mean its `date`."""
    found = {}
    for name in keep:
        name_from_here = folded(name).removeprefix(f"{folded(path)}.")
        value = _looked_up(members, name_from_here)
        if value is not _NOT_THERE:
            found[name] = value
    return found


def _looked_up(members: dict[Any, Any], folded_path: str) -> Any:
    for key, member in members.items():
        name = folded(str(key))
        if name == folded_path:
            return member
        if isinstance(member, dict) and folded_path.startswith(f"{name}."):
            return _looked_up(member, folded_path.removeprefix(f"{name}."))
    return _NOT_THERE
