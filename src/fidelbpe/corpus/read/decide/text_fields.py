"""The fields that have the text: those that the user names, else those called `text`, else those that hold prose."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fidelbpe.corpus.read import fields
from fidelbpe.corpus.read.decide import survey
from fidelbpe.corpus.read.decide.survey import FieldCounts, Survey
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Records

# A user's `messages[*].content`, `messages[].content` and `messages.*.content` all mean the path `messages.content`.
_ANY_POSITION = re.compile(r"\[\*?\]|\.\*")
_SHOWN_COLUMNS = 30
_METADATA_NAME = re.compile(
    r"(?:.*[_ -])?"  # A word in front, as in `user_id`.
    r"(?:u?u?ids?|idx|index|key|hash|ur[il]s?|links?|href|path|file(?:name)?|labels?|category|categories|class|tags?|"
    r"topic|type|role|from|speaker|authors?|lang|language|split|date|time|timestamp|licen[cs]e|genre|created|updated)"
    r"(?:[_ -](?:name|at))?"  # A word after it, as in `created_at`.
)
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
# A post's `entities` are its links and hashtags. The reader of XML puts headers and notes under `aside`.
_NEVER_GUESSED = re.compile(r"entities\.|^aside\.")
# Beside prose, a column of Latin words is more likely names or codes, unless it is this share of the text.
_GLOSSARY_SHARE = 0.1
# With more of the prose than this in other fields, a nested `text` is a caption or a choice of answer.
_MOST_BESIDE_NESTED_TEXT = 0.7

Fields = Mapping[str, FieldCounts]


class NoSuchColumn(Unreadable):
    """The user named a column that the records don't have."""


def added_to(layout: FileLayout, records: Records, columns: Sequence[str]) -> FileLayout:
    wanted = [_ANY_POSITION.sub("", column) for column in columns]
    found = survey.of(records, layout, awaited=wanted or ["text"])
    if wanted:
        paths = [path for column in wanted for path in _fields_named(column, found)]
    else:
        paths = _fields_called_text(found.counts) or _fields_with_prose(found.counts, layout)

    taken = dict.fromkeys(paths)  # Each once, in order.
    left_out = [path for path in found.counts if path not in taken]
    left_out_share = 0 if wanted else _share_of_prose(left_out, found.counts)
    return replace(layout, fields=tuple(taken), left_out=tuple(left_out), left_out_share=left_out_share)


def is_metadata(path: str) -> bool:
    """Whether a field's name says that it is about the text, and is not text itself."""
    snake_case_name = _CAMEL_CASE_BOUNDARY.sub("_", fields.last_name(path))
    return bool(_METADATA_NAME.fullmatch(fields.folded(snake_case_name)))


def _fields_named(column: str, found: Survey) -> list[str]:
    """The fields that a user's `column` stands for. For `body`: `body`, else `Body`, else such as `post.body`."""
    paths = list(found.counts)
    name = fields.folded(column)
    in_any_case = [path for path in paths if fields.folded(path) == name]
    if in_any_case:
        return in_any_case
    as_a_part = [path for path in paths if f".{name}." in f".{fields.folded(path)}."]
    if as_a_part:
        return [path for path in as_a_part if not _is_keys(path) or name.endswith(fields.KEYS)]
    if name in map(fields.folded, found.top_keys):
        return []  # The column is there, but has no strings.
    real_columns = paths if paths else found.top_keys
    shown = ", ".join(map(repr, real_columns[:_SHOWN_COLUMNS])) or "none"
    raise NoSuchColumn(f"it has no column {column!r}. Its columns are: {shown}.")


def _fields_called_text(counts: Fields) -> list[str]:
    """`text` at any depth. A nested one must be prose of its own, since the word also names captions and answers."""
    paths = []
    for path in counts:
        if not fields.is_called_text(path) or _NEVER_GUESSED.search(fields.folded(path)):
            continue
        if "." not in path:
            paths.append(path)
        elif _is_main_prose(path, counts):
            # A chat's `content` is either a string or parts that have a `text`.
            parent, _, _ = path.rpartition(".")
            paths += [parent, path] if parent in counts else [path]
    return paths


def _is_main_prose(path: str, counts: Fields) -> bool:
    field_counts = counts[path]
    if not field_counts.is_prose() or field_counts.is_excerpts():
        return False
    others = [other for other in counts if not fields.is_called_text(other)]
    return _share_of_prose(others, counts) <= _MOST_BESIDE_NESTED_TEXT


def _fields_with_prose(counts: Fields, layout: FileLayout) -> list[str]:
    """The fields that look like text by their values: prose and any headwords beside it, or else lists of words."""
    candidates = {path: counts[path] for path in counts if _may_be_text(path, counts, layout)}
    prose = [path for path in candidates if counts[path].is_prose() and not counts[path].is_labels()]
    headwords = [path for path in candidates if path not in prose and _are_headwords(path, prose, counts)]
    if prose:
        return [path for path in candidates if path in prose or path in headwords]
    if any(map(_is_keys, headwords)):
        return headwords

    # With nothing better, phrases that look like labels will do, and any list of words.
    phrases = [path for path in candidates if counts[path].is_prose()]
    if phrases:
        return phrases + [path for path in headwords if path not in phrases and counts[path].is_non_latin()]
    return [path for path in candidates if counts[path].is_word_list() and not _is_keys(path)]


def _may_be_text(path: str, counts: Fields, layout: FileLayout) -> bool:
    field_counts = counts[path]
    if _NEVER_GUESSED.search(fields.folded(path)) or field_counts.judged == 0:
        return False
    if is_metadata(path):
        # Its values overrule its name, as in {"from": "A sentence.", "to": "Its translation."}.
        return field_counts.is_sentences() and field_counts.is_varied()
    # In {"name": "My corpus", "data": [three or more records]}, `name` is the file's title and not its text.
    is_one_phrase_at_top = "." not in path and field_counts.judged == 1 and field_counts.sentences == 0
    if layout.format == "json" and is_one_phrase_at_top:
        return not any(other.judged > 2 for other in counts.values())
    return True


def _are_headwords(path: str, prose: list[str], counts: Fields) -> bool:
    """Whether a field of single words is a part of the text, as a glossary's entries are."""
    words = counts[path]
    if not words.is_non_latin():
        prose_characters = sum(counts[other].characters for other in prose)
        is_large_part = words.characters >= _GLOSSARY_SHARE * prose_characters
        is_beside_keys = fields.joined(path, fields.KEYS) in counts
        return words.is_long_word_list() and is_large_part and not _is_keys(path) and not is_beside_keys

    # Amharic words beside English sentences are headwords. Beside as many Amharic ones, they are likely names.
    for other in prose:
        is_in_most_records = counts[other].judged > words.judged / 2
        if counts[other].is_sentences() and counts[other].non_latin > 0 and is_in_most_records:
            return words.is_long_word_list() and words.characters >= _GLOSSARY_SHARE * counts[other].characters
    return words.is_varied()


def _is_keys(path: str) -> bool:
    return fields.last_name(path) == fields.KEYS


def _share_of_prose(paths: list[str], counts: Fields) -> float:
    """How much of all the prose is in these fields. What repeats itself or another field is not counted."""
    characters = {}
    for path, field_counts in counts.items():
        is_own_prose = field_counts.is_prose() and field_counts.is_varied() and not field_counts.is_excerpts()
        if is_own_prose or path not in paths:
            characters[path] = field_counts.characters
    left_out_characters = sum(characters.get(path, 0) for path in paths)
    return left_out_characters / max(sum(characters.values()), 1)
