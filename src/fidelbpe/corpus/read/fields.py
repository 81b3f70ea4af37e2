"""Finding the text in structured records.

Unless it is named, a field is text if its values are long enough to have several words, and varied enough not to be
labels. Single words count too if they are varied and in a script that ids and codes are not written in.
"""

import ast
import itertools
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.records import Record

_METADATA_NAME = re.compile(
    r"(?:.*[_ -])?(?:u?u?ids?|idx|index|key|hash|ur[il]s?|links?|href|path|file(?:name)?|labels?|category|"
    r"categories|class|tags?|topic|type|role|from|speaker|authors?|lang|language|split|date|time|timestamp|"
    r"licen[cs]e|genre|created|updated)(?:[_ -](?:name|at))?"
)
_SEVERAL_WORDS = re.compile(r"[^\W\d_]\S*[\s፡]+\S*?[^\W\d_]|[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]{6}")
_ONE_WORD = re.compile(r"[^\x00-\x7f]|^[A-Za-z'.!?-]+$")
_NOT_PROSE = re.compile(r"\w+://\S+$|\d{4}-\d\d-\d\d")
_WRITTEN_LIST = re.compile(r"\[(?:['\"]|\{['\"])")
_STRING_LITERAL = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(\s+(?=['"]))?""")
_SENTENCE_END = re.compile(r"(?:[።!?፧]|፡፡|(?<!\bN[or])\.)$")  # "Sr. No." heads a column.
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_LOOKED_AT = 200
_LABEL_LENGTH = 40
_ALIKE, _MOST_NAMES = 20, 30


class NoSuchColumn(decoding.Unreadable):
    pass


def plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def is_sentence(text: str) -> bool:
    words = len(text.replace("፡", " ").split(maxsplit=4))
    return words > 4 or (words > 1 and bool(_SENTENCE_END.search(text.rstrip()[-5:])))


def leaves(record: Record) -> Iterator[tuple[str, str]]:
    """Each string in the record, with its dotted path. Positions in lists are no part of a path."""

    def walk(value: Any, path: tuple[str, ...], depth: int) -> Iterator[tuple[str, str]]:
        if depth > decoding.MAX_DEPTH:
            raise decoding.too_deep(record.line)
        if isinstance(value, str):
            if path and plain(path[-1]) != "text" and (items := _as_list(value)) is not None:
                yield from walk(items, path, depth + 1)
            elif value and not value.isspace():
                yield ".".join(path), value
        elif _is_rich_text(value, path):
            yield from walk("".join(span if isinstance(span, str) else span["text"] for span in value), path, depth + 1)
        elif isinstance(value, dict):
            is_keyed = depth + len(path) > 0 and is_keyed_by_id(value)
            for key, inner in value.items():
                is_position = is_keyed or (depth + len(path) > 0 and str(key).isdigit())
                yield from walk(inner, path if is_position else (*path, str(key)), depth + 1)
        elif isinstance(value, list | tuple):
            for inner in value:
                yield from walk(inner, path, depth + 1)

    return walk(record.value, record.parent, 0)


def by_position(cells: Sequence[Any], names: Sequence[str] = ()) -> dict[str, Any]:
    return {names[at] if at < len(names) else f"column{at + 1}": cell for at, cell in enumerate(cells)}


def is_keyed_by_id(members: dict[Any, Any]) -> bool:
    """Whether an object is a list in disguise: its values are alike, and its keys are data rather than names."""
    keys, values = (list(itertools.islice(part, _ALIKE)) for part in (members, members.values()))
    if len(keys) < 2:
        return False
    if not all(isinstance(value, dict) for value in values):
        return len(members) > _MOST_NAMES and len(set(map(type, values))) == 1 and all(map(_looks_like_id, keys))
    shared = set.intersection(*map(set, values))
    # Where the inner keys are the ids, as pandas writes a table by column, the outer ones are names.
    if not shared or all(map(_looks_like_id, shared)):
        return False
    return all(map(_looks_like_id, keys)) or (len(members) > 2 and "text" not in map(plain, map(str, keys)))


def _looks_like_id(key: Any) -> bool:
    return bool(re.search(r"[\d@/]", str(key)))


def _is_rich_text(value: Any, path: tuple[str, ...]) -> bool:
    """One text in spans, some of them with a style, as Telegram exports a message."""
    if not (isinstance(value, list) and path and plain(path[-1]) == "text"):
        return False
    styled = [span for span in value if not isinstance(span, str)]
    return bool(styled) and all(isinstance(span, dict) and isinstance(span.get("text"), str) for span in styled)


def _as_list(value: str) -> Any:
    """Exports from pandas hold lists as their Python spelling, whose brackets and quotes are not text."""
    if value == "[]":
        return []
    if len(value) > 100_000 or not (_WRITTEN_LIST.match(value) and value.endswith("]")):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            # NumPy writes no commas, and Python would join such strings into one.
            return ast.literal_eval(_STRING_LITERAL.sub(lambda found: found[1] + "," * bool(found[2]), value))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        # Written by hand, with apostrophes inside the quotes.
        return re.split(r"['\"], ?['\"]", value[2:-1].rstrip("'\"")) if value[1] != "{" else None


@dataclass
class _Evidence:
    seen: int = 0
    several_words: int = 0
    one_word: int = 0
    sentences: int = 0
    beyond_ascii: int = 0
    longest: int = 0
    distinct: set[int] = field(default_factory=set)

    def add(self, value: str) -> None:
        if self.seen < 10 * _LOOKED_AT:
            start = value[:_LOOKED_AT].strip()
            self.seen += 1
            self.longest = max(self.longest, len(start))
            self.distinct.add(hash(start))
            if not _NOT_PROSE.match(start):
                self.several_words += bool(_SEVERAL_WORDS.search(start))
                self.sentences += is_sentence(start)
                self.beyond_ascii += any(letter > "\u024f" and letter.isalpha() for letter in start[:20])
                self.one_word += bool(_ONE_WORD.search(start))

    @property
    def is_label(self) -> bool:
        return self.longest < _LABEL_LENGTH and (
            len(self.distinct) * 5 <= self.seen or len(self.distinct) == 1 < self.seen
        )


@dataclass(frozen=True)
class Choice:
    taken: dict[str, None]  # An ordered set.
    left_out: list[str]

    def takes(self, path: str) -> bool:
        # A survey that stops at the first `text` has not seen how later records write it.
        return path in self.taken or (plain(path) == "text" and "text" in map(plain, self.taken))


def choose(records: Iterable[Record], columns: Sequence[str]) -> Choice:
    """The named columns, else `text`, else the fields that hold prose. Reads no further than it must."""
    wanted = [re.sub(r"\[\*?\]|\.\*", "", column) for column in columns]
    awaited = set(map(plain, wanted or ["text"]))
    evidence: defaultdict[str, _Evidence] = defaultdict(_Evidence)
    keys: dict[str, None] = {}
    parents: set[str] = set()
    for record in records:
        parents.add(".".join(record.parent))
        if isinstance(record.value, dict) and not record.parent:
            keys.update(dict.fromkeys(record.value))
        for path, value in leaves(record):
            evidence[path].add(value)
            awaited.discard(plain(path))
        if not awaited:
            break
    if wanted:
        taken = [path for column in wanted for path in _named(column, list(evidence), list(keys))]
    else:
        taken = [path for path in evidence if plain(path) == "text"] or _prose(evidence, parents)
    chosen = dict.fromkeys(taken)
    return Choice(chosen, [path for path in evidence if path not in chosen])


def _named(column: str, paths: list[str], keys: list[str]) -> list[str]:
    name = plain(column)
    found = (
        [path for path in paths if path == column]
        or [path for path in paths if plain(path) == name]
        or [path for path in paths if f".{name}." in f".{plain(path)}."]
    )
    if not found and name not in map(plain, keys):
        real = ", ".join(repr(path) for path in (paths or keys)[:30]) or "none"
        raise NoSuchColumn(f"it has no column {column!r}. Its columns are: {real}.")
    return found


def is_metadata(path: str) -> bool:
    """Whether a field's name says that it is about the text. Entities repeat parts of it."""
    name = plain(_CAMEL_HUMP.sub("_", path.rpartition(".")[2]))
    return bool(_METADATA_NAME.fullmatch(name)) or "entities." in plain(path)


def _prose(evidence: dict[str, _Evidence], parents: set[str]) -> list[str]:
    # In {"data": [{"text": ..., "title": ...}]}, `text` speaks for its record as it does at the top.
    split = {path: path.partition(".") for path in evidence}
    with_text = {top for top, _, rest in split.values() if top in parents and plain(rest) == "text"}
    texts = {path for path, (top, _, rest) in split.items() if top in with_text and plain(rest) == "text"}
    candidates = {
        path: seen for path, seen in evidence.items() if split[path][0] not in with_text and not is_metadata(path)
    }
    # A few words that occur once, beside fields that have many values, are the file's title.
    if max((seen.seen for seen in evidence.values()), default=0) > 2 and any(parents):
        candidates = {path: seen for path, seen in candidates.items() if seen.seen > 1 or seen.sentences or "." in path}
    prose = [path for path, seen in candidates.items() if seen.several_words >= 0.3 * seen.seen]
    varied = [path for path in prose if not candidates[path].is_label]
    if texts or prose:
        taken = [*sorted(texts), *(varied if texts else varied or prose)]
        return [*taken, *_headwords(candidates, [evidence[path] for path in taken])]
    return [path for path, seen in candidates.items() if seen.one_word >= 0.8 * seen.seen and not seen.is_label]


def _headwords(candidates: dict[str, _Evidence], taken: list[_Evidence]) -> list[str]:
    """Single words that hardly repeat, as in a glossary. Beside sentences in their own script they would be names."""
    if any(seen.beyond_ascii and seen.sentences > seen.seen / 2 for seen in taken):
        return []
    return [
        path
        for path, seen in candidates.items()
        if seen.beyond_ascii >= 0.8 * seen.seen and len(seen.distinct) >= 0.7 * seen.seen
    ]
