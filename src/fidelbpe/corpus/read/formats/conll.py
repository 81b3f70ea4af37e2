"""CoNLL and CoNLL-U, which have a word and its tags on each line. Each sentence is a document."""

import itertools
import re
from collections.abc import Iterator

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.records import Batches, Document, LocalFile, ReadingLog, batches_of

_TEXT_COMMENT = re.compile(r"#\s*text\s*=\s?(?P<text>.*)", re.IGNORECASE)
_COMMENT = re.compile(
    r"-DOCSTART-"
    r"|#\s+(?!(?:O|[A-Z]-\S+|[A-Z]+)\s*$)"  # "# id 7" is a comment, but "# O" is the word # with its tag.
    r"|#.*="
)
# "3" is a word. "3-4" is a word as it is written, whose parts are on the next lines. "3.1" is implied, and not written.
_WORD_INDEX = re.compile(r"(?P<first>\d+)(?:(?P<mark>[-.])(?P<last>\d+))?")
_CONLLU_COLUMNS = 10


def read(file: LocalFile, reading_log: ReadingLog) -> Batches:
    return batches_of(_sentences(file, reading_log))


def _sentences(file: LocalFile, reading_log: ReadingLog) -> Iterator[Document]:
    for is_gap, group in itertools.groupby(file.numbered_lines(), key=decoding.is_blank):
        if is_gap:
            continue
        line_numbers, lines = zip(*group, strict=True)
        reading_log.records += 1
        yield Document(line=line_numbers[0], text=_sentence_in(lines))


def _sentence_in(lines: tuple[str, ...]) -> str:
    """The sentence as a comment "# text = ..." gives it, or else its words joined together."""
    for line in lines:
        comment = _TEXT_COMMENT.match(line)
        if comment:
            return comment["text"]
    rows = [_cells(line) for line in lines if not _COMMENT.match(line)]
    if all(map(_starts_with_index, rows)):
        return _sentence_of_indexed_words(rows)
    return " ".join(row[0] for row in rows)


def _cells(line: str) -> list[str]:
    return line.split("\t") if "\t" in line else line.split()


def _starts_with_index(row: list[str]) -> bool:
    """With only two cells, a number is the word itself, and the other cell its tag."""
    return len(row) > 2 and bool(_WORD_INDEX.fullmatch(row[0]))


def _sentence_of_indexed_words(rows: list[list[str]]) -> str:
    """Each row has an index and then a word. After the row "3-4", the rows "3" and "4" would only repeat it."""
    text = ""
    last_written_index = 0
    for row in rows:
        index = _WORD_INDEX.fullmatch(row[0])
        if index is None or index["mark"] == ".":
            continue  # A word such as "3.1" is only implied.
        first_index = int(index["first"])
        is_opening_word = not text and first_index == last_written_index  # Some files count their words from 0.
        is_new = first_index > last_written_index or is_opening_word
        if not is_new:
            continue
        last_written_index = int(index["last"]) if index["last"] else first_index
        text += row[1]
        if _has_space_after(row):
            text += " "
    return text.strip()


def _has_space_after(row: list[str]) -> bool:
    return len(row) != _CONLLU_COLUMNS or "SpaceAfter=No" not in row[-1]
