"""Counting, in one pass over each text, what tells prose from junk. `quality` judges the counts.

A *word* is a run of letters, and a *segment* is a line, or a part of one between marks such as "|" and "»".
An *item* is a part of a line between marks of any kind, as in a list of tags.
"""

import sys
import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np

from fidelbpe.text.compiled import compiled, hot_helper

# Only this much of a text is judged, which is plenty to tell what it is.
CHARACTERS_READ = 8000
SHORT_SEGMENT_WORDS = 3
PASSAGE_WORDS = 4
RECENT_WORDS = 50

# The classes of characters: a space, three of letters, a digit, four of marks, and a line's end.
_SPACE = 0
_ETHIOPIC = 1
_OTHER_LETTER = 2
_UNSPACED_LETTER = 3  # Of Chinese, Thai and the like, which have no spaces to show their words.
_DIGIT = 4
_SENTENCE_END = 5
_PUNCTUATION = 6
_SEPARATOR = 7  # It ends a segment.
_SYMBOL = 8
_LINE_END = 9

_UNSPACED_RANGES = ((0x0E00, 0x109F), (0x1780, 0x17FF), (0x3040, 0x9FFF))
_ETHIOPIC_RANGES = ((0x1200, 0x135F), (0x1380, 0x138F), (0x2D80, 0x2DDE), (0xAB01, 0xAB2E))
_CLASS_OF_CHARACTERS = {
    "\n": _LINE_END,
    "፡\u200b": _SPACE,
    "።፧፨!?.፤;:。！？؟۔।॥": _SENTENCE_END,
    "|•·›»>→►▸│\t": _SEPARATOR,
    "#%&*@\\_{}": _SYMBOL,
}
_DOUBLED_AS_FULL_STOP = (ord("፡"), ord("፣"))
_FIRST_NON_ASCII = 0x80
_TABLE_SIZE = 0x10000  # Beyond it are mostly emoji.
_HASH_FACTOR = 0x2545F4914F6CDD1D


class PageFigures(NamedTuple):
    """Each array has a count for each text."""

    visible: np.ndarray  # Characters that are no space.
    letters: np.ndarray
    ethiopic_letters: np.ndarray
    unspaced_letters: np.ndarray
    words: np.ndarray
    single_letters: np.ndarray  # Words of one Ethiopic letter, between two spaces.
    stray_marks: np.ndarray  # Symbols, digits and other scripts' letters inside Ethiopic words.
    marks_in_words: np.ndarray  # Punctuation between two Ethiopic letters, which prose has in "ዓ.ም" and "ጠ/ሚ".
    sentence_ends: np.ndarray
    long_segments: np.ndarray  # In verse and in subtitles, each stands for a sentence.
    words_in_short_segments: np.ndarray
    words_in_short_items: np.ndarray
    words_in_repeats: np.ndarray  # Those that end a passage which the text has had before.
    recent_words: np.ndarray  # Those that were also among the RECENT_WORDS before them.


def of(points: np.ndarray, offsets: np.ndarray) -> PageFigures:
    """No text may be longer than CHARACTERS_READ."""
    figures = PageFigures(*(np.zeros(len(offsets) - 1, np.int32) for _ in PageFigures._fields))
    _count_each(points, offsets, _classes(), figures)
    return figures


@cache
def _classes() -> np.ndarray:
    """The class of each character, by its code point."""
    class_of_category = {"L": _OTHER_LETTER, "M": _OTHER_LETTER, "N": _DIGIT, "P": _PUNCTUATION, "Z": _SPACE}
    categories = (unicodedata.category(chr(point))[0] for point in range(_TABLE_SIZE))
    classes = np.full(sys.maxunicode + 1, _SYMBOL, np.uint8)
    classes[:_TABLE_SIZE] = [class_of_category.get(category, _SYMBOL) for category in categories]
    for ranges, letter_class in ((_UNSPACED_RANGES, _UNSPACED_LETTER), (_ETHIOPIC_RANGES, _ETHIOPIC)):
        for first, last in ranges:
            block = classes[first : last + 1]
            block[block == _OTHER_LETTER] = letter_class
    for characters, character_class in _CLASS_OF_CHARACTERS.items():
        classes[[ord(character) for character in characters]] = character_class
    return classes


@compiled
def _count_each(points: np.ndarray, offsets: np.ndarray, classes: np.ndarray, figures: PageFigures) -> None:
    text_classes = np.empty(CHARACTERS_READ + 2, np.uint8)
    word_hashes = np.empty(CHARACTERS_READ, np.int64)
    for text in range(len(offsets) - 1):
        text_points = points[offsets[text] : offsets[text + 1]]
        # With a line's end before and after the text, every character has two neighbours.
        padded = text_classes[: len(text_points) + 2]
        padded[0] = _LINE_END
        padded[-1] = _LINE_END
        for position in range(len(text_points)):
            padded[position + 1] = classes[text_points[position]]

        _count_characters(text_points, padded, figures, text)
        word_count = _count_words(text_points, padded, word_hashes, figures, text)
        _count_repeats(word_hashes[:word_count], figures, text)


@hot_helper
def _count_characters(points: np.ndarray, padded: np.ndarray, figures: PageFigures, text: int) -> None:
    for position in range(len(points)):
        before = padded[position]
        current = padded[position + 1]
        after = padded[position + 2]
        if not _is_space(current):
            figures.visible[text] += 1
        if _is_letter(current):
            figures.letters[text] += 1
        if current == _UNSPACED_LETTER:
            figures.unspaced_letters[text] += 1

        if current == _ETHIOPIC:
            figures.ethiopic_letters[text] += 1
            if _is_space(before) and _is_space(after):
                figures.single_letters[text] += 1
        elif current == _SENTENCE_END:
            # As in "ዓ.ም", or after the number of a list's item.
            is_after_number = before == _DIGIT and after != _LINE_END
            is_mere_dot = points[position] == ord(".") and (is_after_number or not _is_space(after))
            if not is_mere_dot and before != _SENTENCE_END:
                figures.sentence_ends[text] += 1
        elif _is_stray(before, current, after):
            figures.stray_marks[text] += 1

        if position > 0 and points[position] in _DOUBLED_AS_FULL_STOP and points[position - 1] == points[position]:
            figures.sentence_ends[text] += 1
        # A colon between words is how many people type ፡.
        is_ascii_mark = current in (_PUNCTUATION, _SENTENCE_END) and points[position] < _FIRST_NON_ASCII
        if is_ascii_mark and points[position] != ord(":") and before == _ETHIOPIC and after == _ETHIOPIC:
            figures.marks_in_words[text] += 1


@hot_helper
def _is_stray(before: int, current: int, after: int) -> bool:
    """Prose has "በ19ኛው" and "የFacebook", and a bad scan has "ው1ጥ", "ውIጥ" and "ው#"."""
    if current == _SYMBOL:
        return before == _ETHIOPIC or (after == _ETHIOPIC and not _is_space(before))
    if current == _OTHER_LETTER:
        is_alone = before != _OTHER_LETTER and after != _OTHER_LETTER
        return is_alone and (before == _ETHIOPIC or after == _ETHIOPIC)
    return current in (_DIGIT, _SEPARATOR) and before == _ETHIOPIC and after == _ETHIOPIC


@hot_helper
def _count_words(points: np.ndarray, padded: np.ndarray, hashes: np.ndarray, figures: PageFigures, text: int) -> int:
    """Write the hash of each word to `hashes`, and return how many there are."""
    word_count = 0
    segment_words = 0
    item_words = 0
    state = 0
    for position in range(len(points)):
        current = padded[position + 1]
        after = padded[position + 2]
        if _is_letter(current):
            state = (state + points[position]) * _HASH_FACTOR
            if not _is_letter(after):
                hashes[word_count] = state
                word_count += 1
                segment_words += 1
                item_words += 1
                state = 0
        ends_segment = after in (_LINE_END, _SEPARATOR)
        if ends_segment:
            if segment_words <= SHORT_SEGMENT_WORDS:
                figures.words_in_short_segments[text] += segment_words
            else:
                figures.long_segments[text] += 1
            segment_words = 0
        if after in (_SENTENCE_END, _PUNCTUATION, _SEPARATOR, _SYMBOL, _LINE_END):
            if item_words <= SHORT_SEGMENT_WORDS:
                figures.words_in_short_items[text] += item_words
            item_words = 0
    figures.words[text] = word_count
    return word_count


@hot_helper
def _count_repeats(hashes: np.ndarray, figures: PageFigures, text: int) -> None:
    for word in range(len(hashes)):
        for earlier in range(max(word - RECENT_WORDS, 0), word):
            if hashes[earlier] == hashes[word]:
                figures.recent_words[text] += 1
                break

    if len(hashes) < PASSAGE_WORDS:
        return
    passages = hashes[PASSAGE_WORDS - 1 :].copy()  # Each is the hash of a word and the few before it.
    for start in range(len(passages)):
        for word_hash in hashes[start : start + PASSAGE_WORDS - 1]:
            passages[start] = passages[start] * _HASH_FACTOR + (word_hash >> 1)
    passages.sort()
    figures.words_in_repeats[text] = np.count_nonzero(passages[1:] == passages[:-1])


@hot_helper
def _is_letter(character_class: int) -> bool:
    return character_class in (_ETHIOPIC, _OTHER_LETTER, _UNSPACED_LETTER)


@hot_helper
def _is_space(character_class: int) -> bool:
    return character_class in (_SPACE, _LINE_END)
