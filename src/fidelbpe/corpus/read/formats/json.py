"""JSON Lines, and JSON documents of any size. Each text field of a record is a document."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from fidelbpe.corpus.read import decoding, fields
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import BadRecord, Batches, LocalFile, ReadingLog, Record, Records

_DECODER = json.JSONDecoder(strict=False)  # It allows raw tabs and line feeds inside a string.
_NOT_WHITESPACE = re.compile(r"\S")
# The longest token that the end of a block can cut in two: a surrogate pair, written as two \uXXXX.
_LONGEST_TOKEN = 12
# The plain members of a top-level object make one record, which is cut at this many so that it fits in memory.
_MOST_PLAIN_MEMBERS = 1000


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    return fields.batches(records(file, layout), layout, reading_log, keep=file.settings.keep)


def records(file: LocalFile, layout: FileLayout) -> Records:
    found: Records
    if layout.format == "jsonl":
        found = _records_of_lines(file.text_blocks())
    else:
        found = _IncrementalParser(file.text_blocks()).records()
    if layout.column_names is None:
        return found
    return _with_lists_as_rows(found, layout.column_names)


def _with_lists_as_rows(found: Records, names: tuple[str, ...]) -> Records:
    """The records of a table, without those that only name its columns."""
    for record in found:
        if isinstance(record, BadRecord):
            yield record
        elif isinstance(record.value, list):
            if record.value != list(names):
                yield Record(record.line, fields.by_position(record.value, names))
        elif record.parent not in ("columns", "index"):
            yield record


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


# JSON documents, which may be too large to decode at once.


class _IncrementalParser:
    """Parses the top two levels by hand, block by block, and leaves each record in them to the standard decoder.

    The streaming libraries refuse the NaN that Python writes, and give no line numbers.
    """

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self._buffer = ""
        self._position = 0  # In the buffer.
        self._line = 1

    def records(self) -> Iterator[Record]:
        """The file may have several values, one after another."""
        while character := self._peek():
            if character == "[":
                yield from self._records_of_array(parent=None)
            elif character == "{":
                yield from self._records_of_object()
            else:
                yield self._read_record(parent=None)

    def _records_of_array(self, parent: str | None) -> Iterator[Record]:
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
                yield from self._records_of_array(parent=key)
            elif character == "{":
                yield self._read_record(parent=key)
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

    def _read_record(self, parent: str | None) -> Record:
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
