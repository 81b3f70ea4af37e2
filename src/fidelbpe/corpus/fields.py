"""Finding the text in structured records."""

import ast
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from fidelbpe.corpus import decoding
from fidelbpe.corpus.records import Record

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
            if path and plain(path[-1]) != "text" and (items := _as_list(value)):
                yield from walk(items, path, depth + 1)
            elif value and not value.isspace():
                yield ".".join(path), value
        elif isinstance(value, dict):
            for key, inner in value.items():
                is_position = depth + len(path) > 0 and str(key).isdigit()
                yield from walk(inner, path if is_position else (*path, str(key)), depth + 1)
        elif isinstance(value, list | tuple):
            for inner in value:
                yield from walk(inner, path, depth + 1)

    return walk(record.value, record.parent, 0)


def _as_list(value: str) -> Any:
    """Exports from pandas hold lists as their Python spelling, whose brackets and quotes are not text."""
    if len(value) > 100_000 or not (_WRITTEN_LIST.match(value) and value.endswith("]")):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            # NumPy writes no commas, and Python would join such strings into one.
            return ast.literal_eval(_STRING_LITERAL.sub(lambda found: found[1] + "," * bool(found[2]), value))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


@dataclass
class _Evidence:
    seen: int = 0
    several_words: int = 0
    one_word: int = 0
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
                self.one_word += bool(_ONE_WORD.search(start))

    @property
    def is_label(self) -> bool:
        return self.longest < _LABEL_LENGTH and len(self.distinct) * 5 <= self.seen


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
        raise decoding.Unreadable(f"it has no column {column!r}. Its columns are: {real}.")
    return found


def _is_metadata(path: str) -> bool:
    return bool(_METADATA_NAME.fullmatch(plain(_CAMEL_HUMP.sub("_", path.rpartition(".")[2]))))


def _prose(evidence: dict[str, _Evidence], parents: set[str]) -> list[str]:
    # In {"data": [{"text": ..., "title": ...}]}, `text` speaks for its record as it does at the top.
    split = {path: path.partition(".") for path in evidence}
    with_text = {top for top, _, rest in split.values() if top in parents and plain(rest) == "text"}
    texts = {path for path, (top, _, rest) in split.items() if top in with_text and plain(rest) == "text"}
    candidates = {
        path: seen for path, seen in evidence.items() if split[path][0] not in with_text and not _is_metadata(path)
    }
    prose = [path for path, seen in candidates.items() if seen.several_words >= 0.3 * seen.seen]
    varied = [path for path in prose if not candidates[path].is_label]
    if texts or prose:
        return [*sorted(texts), *(varied or prose)]
    return [path for path, seen in candidates.items() if seen.one_word >= 0.8 * seen.seen and not seen.is_label]
