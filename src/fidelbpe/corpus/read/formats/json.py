"""Records from JSON Lines, and from JSON documents of any size."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from fidelbpe.corpus.read import decoding, fields, structured
from fidelbpe.corpus.read.records import Account, Bad, Batches, LocalFile, Record

_DECODER = json.JSONDecoder(strict=False)
_TEXT = re.compile(r"\S")
# The longest token that the end of a block can cut: a surrogate pair.
_LONGEST_TOKEN = 12
_LOOKED_AT = 40


def read(file: LocalFile, account: Account) -> Batches:
    columns = file.settings.columns
    return structured.read(
        lambda _: _as_rows(_records(file.text_blocks(), file.format == "jsonl"), columns), columns, account
    )


def _records(blocks: Iterator[str], named_lines: bool) -> structured.Records:
    """Either layout turns up under either extension, so the first line decides where it can."""
    head = next(blocks, "")
    first, _, rest = head.lstrip().partition("\n")
    is_lines = first.strip() not in ("[", "{", "[{") if named_lines else bool(rest.strip()) and _is_object(first)
    blocks = itertools.chain([head], blocks)
    return _lines(blocks) if is_lines else _Document(blocks).records()


def _as_rows(records: structured.Records, wanted: Sequence[str]) -> structured.Records:
    """Undo the ways in which a table is written as JSON: keyed by id, or as lists with or without `columns`."""
    names: list[str] = []
    for is_heading, group in itertools.groupby(records, _is_column_name):
        first = list(itertools.islice(group, _LOOKED_AT))
        if (
            is_heading
            and not names
            and all(isinstance(one, Record) and not fields.is_sentence(one.value) for one in first)
        ):
            names = [one.value for one in itertools.chain(first, group) if isinstance(one, Record)]
            continue
        sound = [record for record in first if isinstance(record, Record)]
        members = {record.parent[0]: record.value for record in sound if record.parent}
        is_asked_for = any(name.partition(".")[0] in members for name in wanted)
        is_keyed = len(members) == len(sound) and fields.is_keyed_by_id(members) and not is_asked_for
        is_table = bool(names) or _are_rows([record.value for record in sound])
        for record in itertools.chain(first, group):
            if isinstance(record, Record) and is_table and isinstance(record.value, list):
                yield Record(record.line, fields.by_position(record.value, names))
            else:
                yield record._replace(parent=()) if isinstance(record, Record) and is_keyed else record


def _is_column_name(record: Record | Bad) -> bool:
    return isinstance(record, Record) and record.parent == ("columns",) and isinstance(record.value, str)


def _are_rows(values: list[Any]) -> bool:
    """Lists of one length, whose places mean something. Lists of a document's sentences differ in length."""
    return len(values) > 1 and all(isinstance(value, list) and len(value) == len(values[0]) > 1 for value in values)


def _is_object(line: str) -> bool:
    try:
        return isinstance(_DECODER.decode(line), dict)
    except (ValueError, RecursionError):
        return False


def _lines(blocks: Iterator[str]) -> Iterator[Record | Bad]:
    for number, line in decoding.numbered_lines(blocks):
        # Files joined with `cat` carry a byte order mark at each seam.
        if line := line.removeprefix("\ufeff").strip():
            try:
                yield Record(number, _DECODER.decode(line))
            except ValueError:
                yield Bad(number, "invalid JSON")
            except RecursionError:
                raise decoding.too_deep(number) from None


class _Document:
    """Walks the top two levels, and leaves each record to the standard decoder."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks, self._text, self._at, self._line = blocks, "", 0, 1

    def records(self) -> Iterator[Record]:
        while opener := self._peek():
            if opener == "[":
                yield from self._elements(())
            elif opener == "{":
                yield from self._members()
            else:
                yield Record(self._line, self._value())

    def _elements(self, parent: tuple[str, ...]) -> Iterator[Record]:
        for _ in self._items("[", "]"):
            yield Record(self._line, self._value(), parent)

    def _members(self) -> Iterator[Record]:
        line, plain = self._line, {}
        for _ in self._items("{", "}"):
            key = str(self._value())
            self._expect(":")
            if self._peek() == "[":
                yield from self._elements((key,))
            elif self._peek() == "{":
                yield Record(self._line, self._value(), (key,))
            else:
                plain[key] = self._value()
                if len(plain) > 1000:
                    yield Record(line, plain)
                    line, plain = self._line, {}
        if plain:
            yield Record(line, plain)

    def _items(self, opener: str, closer: str) -> Iterator[None]:
        self._expect(opener)
        while self._peek() != closer:
            yield
            if self._peek() != closer:
                self._expect(",")
        self._expect(closer)

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = error.msg.startswith("Unterminated") or error.pos >= len(self._text) - _LONGEST_TOKEN
                if not (may_be_cut and self._read_more()):
                    self._move(error.pos)
                    raise self._invalid(error.msg.removesuffix(" at")) from None
            except ValueError as error:
                raise self._invalid(str(error)) from None
            except RecursionError:
                raise decoding.too_deep(self._line) from None
            else:
                if end < len(self._text) - _LONGEST_TOKEN or not self._read_more():
                    self._move(end)
                    return value

    def _peek(self) -> str:
        """The next character that is not whitespace, or "" at the end."""
        while not (found := _TEXT.search(self._text, self._at)):
            self._move(len(self._text))
            if not self._read_more():
                return ""
        self._move(found.start())
        return found[0]

    def _expect(self, character: str) -> None:
        if self._peek() != character:
            raise self._invalid(f"Expecting '{character}'")
        self._move(self._at + 1)

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """Double what is held, so that a long record is decoded only a few times."""
        held = len(self._text) - self._at
        if held > decoding.MAX_RECORD_CHARACTERS:
            raise decoding.too_long(self._line)
        parts, added = [self._text[self._at :]], 0
        for block in self._blocks:
            parts.append(block)
            added += len(block)
            if added > min(held, decoding.MAX_RECORD_CHARACTERS - held):
                break
        if added:
            self._text, self._at = "".join(parts), 0
        return added > 0

    def _invalid(self, reason: str) -> decoding.Unreadable:
        return decoding.Unreadable(f"the JSON is invalid or cut short at line {self._line} ({reason}).")
