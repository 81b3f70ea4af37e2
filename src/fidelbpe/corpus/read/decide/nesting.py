"""How nested records are built: which lists are rows of a table, and which objects have data for keys."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from fidelbpe.config.input import Input
from fidelbpe.corpus.read import decoding, fields
from fidelbpe.corpus.read.decide import header
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Record, Records
from fidelbpe.corpus.read.tables import Row

_SAMPLE_RECORDS = 100
_SAMPLE_OBJECTS = 200
_SAMPLE_KEYS = 200
# An object with more keys than this is unlikely to have names for keys.
_MOST_NAMES = 30
# Fewer keys that are words, and that don't recur, may well be names in another script.
_FEWEST_WORDS = 5
_USES_PER_NAME = 2
_NEARLY_ALL = 0.9
_ID_CHARACTER = re.compile(r"[\d@/]")


def with_column_names(layout: FileLayout, records: Records, settings: Input) -> FileLayout:
    """JSON writes a table as [["id", "text"], [1, "..."]], or as {"columns": ["id", "text"], "data": [[1, "..."]]}."""
    sample = _sample_of(records)
    names = [record.value for record in sample if record.parent == "columns"]
    # A key called `columns` may hold text instead, such as a newspaper's columns.
    if names and all(isinstance(name, str) and not fields.is_sentence(name) for name in names):
        return replace(layout, column_names=tuple(names))

    # Lists of a document's sentences would differ in length.
    lists = [record for record in sample if isinstance(record.value, list)]
    lengths = {len(record.value) for record in lists}
    are_rows = len(lists) > 1 and len(lengths) == 1 and min(lengths) > 1
    if not are_rows:
        return layout
    rows = [Row(number, [str(cell) for cell in record.value]) for number, record in enumerate(lists, 1)]
    as_table = header.added_to(layout, header.sample_of(rows), settings)
    return replace(layout, column_names=as_table.column_names)


def keyed_objects(records: Records, columns: Sequence[str]) -> frozenset[str]:
    """The routes of the objects whose keys are ids or words, as in {"id-1": {"text": ...}, "id-2": {"text": ...}}."""
    named_keys = {name for column in columns for name in fields.folded(column).split(".")}
    sample = _sample_of(records)
    values = [record.value for record in sample if record.parent is None]

    # The records under the keys of a file's one object are put together again.
    members = defaultdict(list)
    for record in sample:
        if record.parent is not None:
            members[record.parent].append(record.value)
    if members:
        values.append({key: items[0] if len(items) == 1 else items for key, items in members.items()})
    return frozenset(_keyed_routes(values, route="", named_keys=named_keys, depth=0))


def _sample_of(records: Records) -> list[Record]:
    return [record for record in itertools.islice(records, _SAMPLE_RECORDS) if isinstance(record, Record)]


def _keyed_routes(values: list[Any], *, route: str, named_keys: set[str], depth: int) -> Iterator[str]:
    """`values` are all those at one route."""
    if depth > decoding.MAX_DEPTH:
        return  # The reader refuses this.
    members_by_key = defaultdict(list)
    for one_object in itertools.islice(_objects_in(values, depth), _SAMPLE_OBJECTS):
        for key, member in itertools.islice(one_object.items(), _SAMPLE_KEYS):
            members_by_key[str(key)].append(member)

    is_named_by_user = any(fields.folded(key) in named_keys for key in members_by_key)
    if not is_named_by_user and _are_keys_data(members_by_key, is_nested=route != ""):
        yield route
        all_members = [member for members in members_by_key.values() for member in members]
        members_by_key = defaultdict(list, {fields.ANY_KEY: all_members})
    for key, members in members_by_key.items():
        yield from _keyed_routes(members, route=fields.joined(route, key), named_keys=named_keys, depth=depth + 1)


def _objects_in(values: Sequence[Any], depth: int) -> Iterator[dict[Any, Any]]:
    for value in values:
        if isinstance(value, dict):
            yield value
        elif isinstance(value, list) and depth < decoding.MAX_DEPTH:
            yield from _objects_in(value, depth + 1)


def _are_keys_data(members_by_key: dict[str, list[Any]], *, is_nested: bool) -> bool:
    keys = list(members_by_key)
    if is_nested and keys and all(key.isdigit() for key in keys):
        return True
    uses = sum(len(members) for members in members_by_key.values())
    do_keys_recur = uses >= _USES_PER_NAME * len(keys)
    if len(keys) < 2 or do_keys_recur:
        return False

    first_members = [members[0] for members in members_by_key.values()]
    is_among_many = len(keys) > _MOST_NAMES
    if any(map(fields.is_called_text, keys)) and not is_among_many:
        return False
    if all(isinstance(member, dict) for member in first_members):
        return _are_records_under_ids(keys, first_members)

    [(_, count_of_usual_type)] = Counter(map(type, first_members)).most_common(1)
    are_alike = count_of_usual_type >= _NEARLY_ALL * len(keys)
    words = [key for key in keys if not key.isascii() or " " in key]
    are_words = len(keys) >= _FEWEST_WORDS and len(words) > len(keys) / 2
    return are_alike and (is_among_many or are_words)


def _are_records_under_ids(keys: list[str], records: list[dict[Any, Any]]) -> bool:
    shared_names = set(records[0]).intersection(*records)
    # pandas writes a table column by column, with the ids as the inner keys: {"text": {"0": ..., "1": ...}, ...}.
    if shared_names and all(map(_looks_like_id, shared_names)):
        return False
    if not shared_names:
        return len(keys) > _MOST_NAMES
    # Three or more objects of one shape are a list even under keys that are words.
    return len(keys) > 2 or all(map(_looks_like_id, keys))


def _looks_like_id(key: Any) -> bool:
    return bool(_ID_CHARACTER.search(str(key)))
