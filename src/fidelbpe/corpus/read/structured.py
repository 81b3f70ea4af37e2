"""From a format's records to documents, in two passes: one chooses the fields that have the text, and one reads them.

The fields are those that the user names, else the one called `text`, else those that hold prose. A field holds prose
if its values have several words, and vary too much to be labels. Single words count too if they vary and are in a
script that ids and codes are not written in.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from fidelbpe.corpus.read import fields
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.records import BadRecord, Batches, Document, ReadingLog, Record, Records, batches_of

# A user's `messages[*].content`, `messages[].content` and `messages.*.content` all mean the path `messages.content`.
_ANY_POSITION = re.compile(r"\[\*?\]|\.\*")
_SHOWN_COLUMNS = 30
_SHOWN_UNREAD_FIELDS = 3

# A field is judged by the start of each of its first values.
_JUDGED_VALUES = 2000
_JUDGED_CHARACTERS = 200
_CHARACTERS_FOR_SCRIPT = 20

_SEVERAL_WORDS = re.compile(
    r"[^\W\d_]\S*[\s፡]+\S*?[^\W\d_]"  # A letter on each side of a space.
    r"|[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]{6}"  # Or a run of Thai, Khmer, Chinese and the like, which have none.
)
_WORD = re.compile(r"[^\x00-\x7f]|^[A-Za-z'.!?-]+$")
_URL_OR_DATE = re.compile(r"\w+://\S+$|\d{4}-\d\d-\d\d")
_LAST_LATIN_LETTER = "\u024f"

# Labels are shorter than this, and each is used this often.
_LABEL_LENGTH = 40
_USES_PER_LABEL = 5
# The share of a field's values that must pass each test.
_SEVERAL_WORDS_SHARE = 0.3
_WORD_SHARE = 0.8
_NON_LATIN_SHARE = 0.8
_DISTINCT_SHARE = 0.7


class NoSuchColumn(Unreadable):
    """The user named a column that the records don't have."""


@dataclass(frozen=True)
class FieldChoice:
    taken: dict[str, None]  # Paths, as a set that keeps its order.

    def takes(self, path: str) -> bool:
        if path in self.taken:
            return True
        # The survey stops at the first `text`, and a later record may spell it `Text`.
        return fields.is_called_text(path) and any(map(fields.is_called_text, self.taken))


def read(open_records: Callable[[list[str]], Records], columns: Sequence[str], reading_log: ReadingLog) -> Batches:
    """The documents of a file. Each call of `open_records` starts at its top, and adds notes to the list it gets."""
    discarded_notes: list[str] = []  # The second pass makes the same notes again.
    first_pass = open_records(discarded_notes)
    choice = choose_fields(first_pass, columns, reading_log)
    second_pass = open_records(reading_log.notes)
    return batches_of(documents(second_pass, choice, reading_log))


def documents(records: Records, choice: FieldChoice, reading_log: ReadingLog) -> Iterator[Document]:
    """A document for each string in a chosen field. A record that has none gives a blank one, to be counted."""
    unread_fields = Counter[str]()
    for record in records:
        reading_log.records += 1
        if isinstance(record, BadRecord):
            reading_log.bad.append(record)
            continue
        texts = [text for path, text in fields.strings_of(record) if choice.takes(path)]
        if not texts:
            unread_fields.update(_fields_with_sentences(record))
            yield Document(record.line, "")
        elif _has_lone_surrogate(texts):
            reading_log.bad.append(BadRecord(record.line, "half of a surrogate pair"))
        else:
            for text in texts:
                yield Document(record.line, text)
    _note_unread_fields(unread_fields, reading_log)


def _fields_with_sentences(record: Record) -> set[str]:
    return {path for path, text in fields.strings_of(record) if fields.is_sentence(text)}


def _has_lone_surrogate(texts: list[str]) -> bool:
    """Whether a text has half of a surrogate pair, which JSON can spell as an escape and UTF-8 can't hold."""
    try:
        for text in texts:
            text.encode()
    except UnicodeEncodeError:
        return True
    return False


def _note_unread_fields(records_by_field: Counter[str], reading_log: ReadingLog) -> None:
    # `most_common` leaves ties in the order that they have.
    in_name_order = Counter({path: records_by_field[path] for path in sorted(records_by_field)})
    for path, count in in_name_order.most_common(_SHOWN_UNREAD_FIELDS):
        reading_log.notes.append(f"{count:,} record(s) counted as empty have text in {path!r}, which --column can add")


# The first pass: a survey of the fields.


@dataclass
class _FieldCounts:
    """How many of a field's values were judged, and how many of those passed each test."""

    judged: int = 0
    with_several_words: int = 0
    with_a_word: int = 0
    sentences: int = 0
    non_latin: int = 0
    longest_length: int = 0
    distinct_hashes: set[int] = field(default_factory=set)

    def add(self, value: str) -> None:
        if self.judged >= _JUDGED_VALUES:
            return
        start = value[:_JUDGED_CHARACTERS].strip()
        self.judged += 1
        self.longest_length = max(self.longest_length, len(start))
        self.distinct_hashes.add(hash(start))
        if _URL_OR_DATE.match(start):
            return
        if _SEVERAL_WORDS.search(start):
            self.with_several_words += 1
        if _WORD.search(start):
            self.with_a_word += 1
        if fields.is_sentence(start):
            self.sentences += 1
        if _has_non_latin_letter(start[:_CHARACTERS_FOR_SCRIPT]):
            self.non_latin += 1

    def is_labels(self) -> bool:
        """Whether the values are a few short ones that repeat, such as "positive" and "negative"."""
        if self.longest_length >= _LABEL_LENGTH:
            return False
        distinct_count = len(self.distinct_hashes)
        is_constant = distinct_count == 1 and self.judged > 1
        repeat_often = self.judged >= distinct_count * _USES_PER_LABEL
        return is_constant or repeat_often

    def is_prose(self) -> bool:
        return self.with_several_words >= _SEVERAL_WORDS_SHARE * self.judged

    def is_word_list(self) -> bool:
        return self.with_a_word >= _WORD_SHARE * self.judged and not self.is_labels()

    def is_headwords(self) -> bool:
        """Whether the values are in another script than Latin and hardly repeat, as a glossary's entries are."""
        is_non_latin = self.non_latin >= _NON_LATIN_SHARE * self.judged
        hardly_repeat = len(self.distinct_hashes) >= _DISTINCT_SHARE * self.judged
        return is_non_latin and hardly_repeat

    def is_non_latin_sentences(self) -> bool:
        are_mostly_sentences = self.sentences > self.judged / 2
        return self.non_latin > 0 and are_mostly_sentences


def _has_non_latin_letter(text: str) -> bool:
    return any(character > _LAST_LATIN_LETTER and character.isalpha() for character in text)


@dataclass(frozen=True)
class _FieldSurvey:
    counts: dict[str, _FieldCounts]  # By path, for each field that has a string.
    top_keys: list[str]  # The records' own keys, whether they have strings or not.
    parents: set[str]  # The keys that hold records. It is "" for a record that stands alone.


def _survey(records: Records, awaited: Sequence[str]) -> _FieldSurvey:
    """Reads until every awaited field has turned up, which may be to the end."""
    missing = {fields.folded(name) for name in awaited}
    counts: defaultdict[str, _FieldCounts] = defaultdict(_FieldCounts)
    top_keys: dict[str, None] = {}
    parents = set()
    for record in records:
        if isinstance(record, BadRecord):
            continue
        parents.add(".".join(record.parent))
        if isinstance(record.value, dict) and not record.parent:
            top_keys.update(dict.fromkeys(record.value))
        for path, value in fields.strings_of(record):
            counts[path].add(value)
            missing.discard(fields.folded(path))
        if not missing:
            break
    return _FieldSurvey(counts=counts, top_keys=list(top_keys), parents=parents)


# Choosing from the survey.


def choose_fields(records: Records, columns: Sequence[str], reading_log: ReadingLog) -> FieldChoice:
    """The named columns, else `text`, else the fields that hold prose."""
    wanted = [_ANY_POSITION.sub("", column) for column in columns]
    survey = _survey(records, awaited=wanted or ["text"])
    if wanted:
        paths = []
        for column in wanted:
            paths += _fields_named(column, survey)
    else:
        paths = _fields_called_text(survey)
        if not paths:
            paths = _fields_with_prose(survey)
    taken = dict.fromkeys(paths)
    left_out = [path for path in survey.counts if path not in taken]
    reading_log.add_fields(taken=taken, left_out=left_out)
    return FieldChoice(taken)


def _fields_named(column: str, survey: _FieldSurvey) -> list[str]:
    """The fields that a user's `column` stands for. For `body`: `body`, else `Body`, else such as `post.body`."""
    paths = list(survey.counts)
    if column in paths:
        return [column]
    name = fields.folded(column)
    in_any_case = [path for path in paths if fields.folded(path) == name]
    if in_any_case:
        return in_any_case
    as_a_part = [path for path in paths if f".{name}." in f".{fields.folded(path)}."]
    if as_a_part:
        return as_a_part
    if name in map(fields.folded, survey.top_keys):
        return []  # The column is there, but has no strings.
    real_columns = paths if paths else survey.top_keys
    shown = ", ".join(map(repr, real_columns[:_SHOWN_COLUMNS])) or "none"
    raise NoSuchColumn(f"it has no column {column!r}. Its columns are: {shown}.")


def _fields_called_text(survey: _FieldSurvey) -> list[str]:
    return [path for path in survey.counts if fields.is_called_text(path)]


def _fields_with_prose(survey: _FieldSurvey) -> list[str]:
    """The fields that look like text by their values: prose and any headwords beside it, or else lists of words."""
    nested_texts = _nested_fields_called_text(survey)
    candidates = _candidates(survey, nested_texts)
    prose = [path for path, counts in candidates.items() if counts.is_prose()]
    if not nested_texts and not prose:
        return [path for path, counts in candidates.items() if counts.is_word_list()]

    varied_prose = [path for path in prose if not candidates[path].is_labels()]
    taken = nested_texts + varied_prose
    if not taken:
        taken = prose  # It looks like labels, but there is nothing better.

    # Amharic words beside English sentences are a glossary's headwords. Beside Amharic ones, they are likely names.
    if any(survey.counts[path].is_non_latin_sentences() for path in taken):
        return taken
    headwords = [path for path, counts in candidates.items() if counts.is_headwords()]
    return taken + headwords


def _nested_fields_called_text(survey: _FieldSurvey) -> list[str]:
    """`data.text`, in a file such as {"data": [{"text": ..., "title": ...}]}."""
    paths = []
    for path in survey.counts:
        top_key, _, inner_path = path.partition(".")
        if top_key in survey.parents and fields.is_called_text(inner_path):
            paths.append(path)
    return sorted(paths)


def _candidates(survey: _FieldSurvey, nested_texts: list[str]) -> dict[str, _FieldCounts]:
    """The fields that are worth judging by their values."""
    # A nested `text` rules out the other fields of its records, just as one at the top does.
    parents_with_text = {fields.top_key(path) for path in nested_texts}
    # In {"name": "My corpus", "data": [three or more records]}, `name` is the file's title and not its text.
    has_nested_records = any(parent != "" for parent in survey.parents)
    has_many_values = any(counts.judged > 2 for counts in survey.counts.values())
    may_have_title = has_nested_records and has_many_values

    candidates = {}
    for path, counts in survey.counts.items():
        if fields.top_key(path) in parents_with_text or fields.is_metadata(path):
            continue
        if may_have_title and _is_like_a_title(path, counts):
            continue
        candidates[path] = counts
    return candidates


def _is_like_a_title(path: str, counts: _FieldCounts) -> bool:
    """A few words that occur once, at the top of the file."""
    is_at_top = "." not in path
    is_one_phrase = counts.judged == 1 and counts.sentences == 0
    return is_at_top and is_one_phrase
