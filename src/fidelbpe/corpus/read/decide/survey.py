"""A survey of a file's fields: what kind of strings each one holds."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from fidelbpe.corpus.read import fields
from fidelbpe.corpus.read.fields import FieldValue
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import BadRecord, Records

# Once the awaited fields have turned up, this many records are enough to tell what else there is.
_FEWEST_RECORDS = 30
# A field is judged by the start of each of its first values.
_JUDGED_VALUES = 2000
_JUDGED_CHARACTERS = 200
_CHARACTERS_FOR_SCRIPT = 20
_VALUES_TRIED_AS_EXCERPTS = 30

_SEVERAL_WORDS = re.compile(
    r"[^\W\d_]\S*[\s፡]+\S*?[^\W\d_]"  # A letter on each side of a space.
    r"|[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]{6}"  # Or a run of Thai, Khmer, Chinese and the like, which have none.
)
_WORD = re.compile(r"[^\x00-\x7f]|^[A-Za-z'.!?-]+$")
_URL_OR_DATE = re.compile(r"\w+://\S+$|<a [^<>]*>[^<>]*</a>$|\d{4}-\d\d-\d\d")
_DIGIT = re.compile(r"\d")
_LAST_LATIN_LETTER = "\u024f"

# Labels are shorter than this, and each is used this often.
_LABEL_LENGTH = 40
_USES_PER_LABEL = 5
# With fewer values, distinct words may be labels that have not come round again yet.
_FEWEST_TO_SHOW_VARIETY = 8
# The share of a field's values that must pass each test.
_SEVERAL_WORDS_SHARE = 0.3
_WORD_SHARE = 0.8
_NON_LATIN_SHARE = 0.8
_DISTINCT_SHARE = 0.7
_DIGITS_SHARE = 0.1  # Of a sentence's characters. A date that is written out has more.


@dataclass
class FieldCounts:
    """How many of a field's values were judged, and how many of those passed each test."""

    characters: int = 0  # Of all its values.
    judged: int = 0
    with_several_words: int = 0
    with_a_word: int = 0
    sentences: int = 0
    non_latin: int = 0
    longest_length: int = 0
    distinct_hashes: set[int] = field(default_factory=set)
    first_words: Counter[str] = field(default_factory=Counter)
    tried_as_excerpts: int = 0
    excerpts: int = 0

    def add(self, value: str) -> None:
        self.characters += len(value)
        if self.judged >= _JUDGED_VALUES:
            return
        start = value[:_JUDGED_CHARACTERS].strip()
        if fields.is_filler(start):
            return
        self.judged += 1
        self.longest_length = max(self.longest_length, len(start))
        self.distinct_hashes.add(hash(start))
        self.first_words[start.split()[0]] += 1
        if _URL_OR_DATE.match(start):
            return
        if _SEVERAL_WORDS.search(start):
            self.with_several_words += 1
        if _WORD.search(start):
            self.with_a_word += 1
        if fields.is_sentence(start) and len(_DIGIT.findall(start)) < _DIGITS_SHARE * len(start):
            self.sentences += 1
        if _has_non_latin_letter(start[:_CHARACTERS_FOR_SCRIPT]):
            self.non_latin += 1

    def is_labels(self) -> bool:
        """Whether the values are short, and either repeat, as "positive" does, or start alike, as "Part one" does."""
        if self.longest_length >= _LABEL_LENGTH:
            return False
        distinct_count = len(self.distinct_hashes)
        is_constant = distinct_count == 1 and self.judged > 1
        repeat_often = self.judged >= distinct_count * _USES_PER_LABEL
        start_alike = len(self.first_words) == 1 and self.judged >= _FEWEST_TO_SHOW_VARIETY and not self.sentences
        return is_constant or repeat_often or start_alike

    def is_prose(self) -> bool:
        return self.judged > 0 and self.with_several_words >= _SEVERAL_WORDS_SHARE * self.judged

    def is_sentences(self) -> bool:
        return self.sentences > self.judged / 2

    def is_varied(self) -> bool:
        return len(self.distinct_hashes) >= _DISTINCT_SHARE * self.judged

    def is_non_latin(self) -> bool:
        return self.judged > 0 and self.non_latin >= _NON_LATIN_SHARE * self.judged

    def is_word_list(self) -> bool:
        return self.with_a_word >= _WORD_SHARE * self.judged and not self.is_labels()

    def is_long_word_list(self) -> bool:
        return self.is_word_list() and self.is_varied() and self.judged >= _FEWEST_TO_SHOW_VARIETY

    def is_excerpts(self) -> bool:
        """Whether the values only repeat parts of another field, as the answers to questions on a passage do."""
        return self.excerpts > self.tried_as_excerpts / 2


def _has_non_latin_letter(text: str) -> bool:
    return any(character > _LAST_LATIN_LETTER and character.isalpha() for character in text)


@dataclass(frozen=True)
class Survey:
    counts: dict[str, FieldCounts]  # By path, for each field that has a string.
    top_keys: list[str]  # The records' own keys, whether they have strings or not.


def of(records: Records, layout: FileLayout, *, awaited: Sequence[str]) -> Survey:
    """Reads until every awaited field has turned up, which may be to the end."""
    missing = {fields.folded(name) for name in awaited}
    counts: defaultdict[str, FieldCounts] = defaultdict(FieldCounts)
    top_keys: dict[str, None] = {}
    for number, record in enumerate(records, 1):
        if isinstance(record, BadRecord):
            continue
        if isinstance(record.value, dict) and record.parent is None and not layout.keyed_objects:
            top_keys.update(dict.fromkeys(record.value))
        values = fields.values_of(record, layout)
        for value in values:
            field_counts = counts[value.path]
            field_counts.add(value.text)
            missing.discard(fields.folded(value.path))
            if field_counts.tried_as_excerpts < _VALUES_TRIED_AS_EXCERPTS and fields.is_called_text(value.path):
                field_counts.tried_as_excerpts += 1
                field_counts.excerpts += _is_excerpt(value, values)
        if not missing and number >= _FEWEST_RECORDS:
            break
    return Survey(counts=counts, top_keys=list(top_keys))


def _is_excerpt(value: FieldValue, values_of_record: list[FieldValue]) -> bool:
    """Whether it is in a string further out: any part of another `text`, or a small part of any other field."""
    depth = value.path.count(".")
    for other in values_of_record:
        is_further_out = other.path.count(".") < depth
        may_hold_it = fields.is_called_text(other.path) or len(other.text) > 2 * len(value.text)
        if is_further_out and may_hold_it and value.text in other.text:
            return True
    return False
