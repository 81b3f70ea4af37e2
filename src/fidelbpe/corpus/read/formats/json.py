"""JSON Lines, and JSON documents of any size. Each text field of a record is a document."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fidelbpe.corpus.read import decoding, fields, structured
from fidelbpe.corpus.read.records import BadRecord, Batches, LocalFile, ReadingLog, Record, Records

_DECODER = json.JSONDecoder(strict=False)  # It allows raw tabs and line feeds inside a string.
_NOT_WHITESPACE = re.compile(r"\S")
_FIRST_LINES_OF_INDENTED_JSON = ("[", "{", "[{")
# The longest token that the end of a block can cut in two: a surrogate pair, written as two \uXXXX.
_LONGEST_TOKEN = 12
# The plain members of a top-level object make one record, which is cut at this many so that it fits in memory.
_MOST_PLAIN_MEMBERS = 1000
_SAMPLE_RECORDS = 40


def read(file: LocalFile, reading_log: ReadingLog) -> Batches:
    columns = file.settings.columns

    def open_records(notes: list[str]) -> Records:
        return _with_tables_as_rows(_records(file), columns)

    return structured.read(open_records, columns, reading_log)


def _records(file: LocalFile) -> Records:
    blocks = file.text_blocks()
    head = next(blocks, "")
    all_blocks = itertools.chain([head], blocks)
    if _is_json_lines(head, file.format):
        return _records_of_lines(all_blocks)
    return _IncrementalParser(all_blocks).records()


def _is_json_lines(head: str, format_name: str) -> bool:
    """Whether each line is a record. A .json may be JSON Lines and a .jsonl may not be, so the first line decides."""
    first_line, _, later_lines = head.lstrip().partition("\n")
    if format_name == "jsonl":
        return first_line.strip() not in _FIRST_LINES_OF_INDENTED_JSON
    has_more_lines = bool(later_lines.strip())
    return has_more_lines and _is_whole_object(first_line)


def _is_whole_object(line: str) -> bool:
    try:
        return isinstance(_DECODER.decode(line), dict)
    except (ValueError, RecursionError):
        return False


def _records_of_lines(blocks: Iterable[str]) -> Records:
    for number, raw_line in decoding.numbered_lines(blocks):
        # Files that were joined with `cat` may have a byte order mark where each one starts.
        line = raw_line.removeprefix("\ufeff").strip()
        if not line:
            continue
        try:
            yield Record(number, _DECODER.decode(line))
        except ValueError:
            yield BadRecord(number, "invalid JSON")
        except RecursionError:
            raise decoding.too_deep(number) from None


# Tables that are written as JSON.


def _with_tables_as_rows(records: Records, wanted: Sequence[str]) -> Records:
    """The records, with each row of a table as an object of its own. A table is written in one of three ways:

    - {"columns": ["id", "text"], "data": [[1, "..."], [2, "..."]]}
    - [[1, "..."], [2, "..."]]
    - {"id-1": {"text": "..."}, "id-2": {"text": "..."}}
    """
    column_names: list[str] = []
    # In the first of those, the strings under "columns" come as one group of records, and the rows as the next.
    for is_under_columns, group in itertools.groupby(records, key=_is_string_under_columns):
        sample, group_records = _sampled(group)
        may_be_header = is_under_columns and not column_names
        if may_be_header and _are_names(sample):
            column_names = [record.value for record in group_records if isinstance(record, Record)]
            continue
        are_lists_rows = bool(column_names) or _are_rows(sample)
        are_parents_ids = _are_keyed_by_id(sample, wanted)
        for record in group_records:
            if isinstance(record, BadRecord):
                yield record
            elif are_lists_rows and isinstance(record.value, list):
                yield Record(record.line, fields.by_position(record.value, column_names))
            elif are_parents_ids:
                yield Record(record.line, record.value, parent=())
            else:
                yield record


def _sampled(records: Records) -> tuple[list[Record], Records]:
    """The good records among the first few, and all the records again."""
    first_records = list(itertools.islice(records, _SAMPLE_RECORDS))
    sample = [record for record in first_records if isinstance(record, Record)]
    return sample, itertools.chain(first_records, records)


def _is_string_under_columns(record: Record | BadRecord) -> bool:
    if isinstance(record, BadRecord):
        return False
    return record.parent == ("columns",) and isinstance(record.value, str)


def _are_names(sample: list[Record]) -> bool:
    """A key called `columns` may hold text instead, such as a newspaper's columns."""
    return not any(fields.is_sentence(record.value) for record in sample)


def _are_rows(sample: list[Record]) -> bool:
    """Whether the records are lists of one length. Lists of a document's sentences would differ in length."""
    if len(sample) < 2 or not all(isinstance(record.value, list) for record in sample):
        return False
    lengths = {len(record.value) for record in sample}
    return len(lengths) == 1 and min(lengths) > 1


def _are_keyed_by_id(sample: list[Record], wanted: Sequence[str]) -> bool:
    """Whether each record is under a key of its own, which is an id and not a name that the user asked for."""
    values_by_key = {record.parent[0]: record.value for record in sample if record.parent}
    has_own_key_each = len(values_by_key) == len(sample)
    if not has_own_key_each:
        return False
    if any(fields.top_key(path) in values_by_key for path in wanted):
        return False
    return fields.is_keyed_by_id(values_by_key)


# JSON documents, which may be too large to decode at once.


class _IncrementalParser:
    """Parses the top two levels by hand, block by block, and leaves each record in them to the standard decoder."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self._buffer = ""
        self._position = 0  # In the buffer.
        self._line = 1

    def records(self) -> Iterator[Record]:
        """The file may have several values, one after another."""
        while character := self._peek():
            if character == "[":
                yield from self._records_of_array(parent=())
            elif character == "{":
                yield from self._records_of_object()
            else:
                yield self._read_record(parent=())

    def _records_of_array(self, parent: tuple[str, ...]) -> Iterator[Record]:
        self._expect("[")
        while self._peek() != "]":
            yield self._read_record(parent)
            self._expect_comma_unless("]")
        self._expect("]")

    def _records_of_object(self) -> Iterator[Record]:
        """The records of a top-level object.

        Each item of an array in it is a record, and so is each object in it. Its *plain* members, such as strings and
        numbers, make one more record together.
        """
        plain_members = {}
        plain_members_line = self._line
        self._expect("{")
        while self._peek() != "}":
            key = str(self._read_value())
            self._expect(":")
            character = self._peek()
            if character == "[":
                yield from self._records_of_array(parent=(key,))
            elif character == "{":
                yield self._read_record(parent=(key,))
            else:
                plain_members[key] = self._read_value()
            if len(plain_members) > _MOST_PLAIN_MEMBERS:
                yield Record(plain_members_line, plain_members)
                plain_members = {}
                plain_members_line = self._line
            self._expect_comma_unless("}")
        self._expect("}")
        if plain_members:
            yield Record(plain_members_line, plain_members)

    def _read_record(self, parent: tuple[str, ...]) -> Record:
        first_line = self._line  # Reading the value moves `_line` on.
        return Record(first_line, self._read_value(), parent)

    def _read_value(self) -> Any:
        """The next JSON value. If the end of the buffer may have cut it, it is decoded again with more text."""
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                may_be_cut = error.msg.startswith("Unterminated") or self._is_near_end(error.pos)
                if may_be_cut and self._read_more():
                    continue
                self._move_to(error.pos)
                raise self._invalid(error.msg.removesuffix(" at")) from None
            except ValueError as error:  # Such as an integer with too many digits.
                raise self._invalid(str(error)) from None
            except RecursionError:
                raise decoding.too_deep(self._line) from None
            # A number that is cut short decodes without an error.
            if self._is_near_end(end) and self._read_more():
                continue
            self._move_to(end)
            return value

    def _is_near_end(self, position: int) -> bool:
        return position >= len(self._buffer) - _LONGEST_TOKEN

    def _peek(self) -> str:
        """Move to the next character that is not whitespace, and return it. At the end of the file it is ""."""
        while True:
            character = _NOT_WHITESPACE.search(self._buffer, self._position)
            if character:
                self._move_to(character.start())
                return character.group()
            self._move_to(len(self._buffer))
            if not self._read_more():
                return ""

    def _expect(self, character: str) -> None:
        if self._peek() != character:
            raise self._invalid(f"Expecting '{character}'")
        self._move_to(self._position + 1)

    def _expect_comma_unless(self, closing_bracket: str) -> None:
        if self._peek() != closing_bracket:
            self._expect(",")

    def _move_to(self, position: int) -> None:
        self._line += self._buffer.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """Add blocks to the buffer, and return whether there were any.

        The unread text is doubled, up to the limit on a record, so that a long record is decoded only a few times.
        """
        unread_length = len(self._buffer) - self._position
        if unread_length > decoding.MAX_RECORD_CHARACTERS:
            raise decoding.too_long(self._line)
        room_left = decoding.MAX_RECORD_CHARACTERS - unread_length
        wanted_length = min(unread_length, room_left)
        parts = [self._buffer[self._position :]]
        added_length = 0
        for block in self._blocks:
            parts.append(block)
            added_length += len(block)
            if added_length > wanted_length:
                break
        if added_length == 0:
            return False
        self._buffer = "".join(parts)
        self._position = 0
        return True

    def _invalid(self, reason: str) -> decoding.Unreadable:
        return decoding.Unreadable(f"the JSON is invalid or cut short at line {self._line} ({reason}).")
