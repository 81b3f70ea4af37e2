"""CoNLL and CoNLL-U, which have a word and its tags on each line. Each sentence is a document."""

import itertools
import re
from collections.abc import Iterator

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, Document, LocalFile, ReadingLog, batches_of

CONLLU_COLUMNS = 10
_TEXT_COMMENT = re.compile(r"#\s*text\s*=\s?(?P<text>.*)", re.IGNORECASE)
# "# O" and "#tag B-ORG" are a word with its tag. Any other line that starts with "#" is a comment.
_HASH_WITH_TAG = re.compile(r"#[^\s=]*(?:\s+[A-Z][A-Z$+-]*(?:-\S+)?)+\s*")
# "3" is a word. "3-4" is a word as it is written, whose parts are on the next lines. "3.1" is implied, and not written.
_CONLLU_INDEX = re.compile(r"(?P<first>\d+)(?:(?P<mark>[-.])(?P<last>\d+))?")


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    [word_column] = layout.fields
    word_position = int(word_column.removeprefix("column")) - 1
    return batches_of(_sentences(file, word_position, reading_log), reading_log)


def cells_of(line: str) -> list[str]:
    line = line.strip()
    return line.split("\t") if "\t" in line else line.split()


def _sentences(file: LocalFile, word_position: int, reading_log: ReadingLog) -> Iterator[Document]:
    for is_gap, group in itertools.groupby(file.numbered_lines(), key=decoding.is_blank):
        if is_gap:
            continue
        line_numbers, lines = zip(*group, strict=True)
        reading_log.records += 1
        yield Document(line=line_numbers[0], text=_sentence_in(lines, word_position))


def _sentence_in(lines: tuple[str, ...], word_position: int) -> str:
    """The sentence as a comment "# text = ..." gives it, or else its words joined together."""
    for line in lines:
        comment = _TEXT_COMMENT.match(line)
        if comment:
            return comment["text"]
    rows = [cells_of(line) for line in lines if not _is_comment(line)]
    if word_position == 1 and all(len(row) == CONLLU_COLUMNS for row in rows):
        return _conllu_sentence(rows)
    return " ".join(row[word_position] for row in rows if word_position < len(row))


def _is_comment(line: str) -> bool:
    if line.startswith("#"):
        return not _HASH_WITH_TAG.fullmatch(line)
    return line.startswith("-DOCSTART-")


def _conllu_sentence(rows: list[list[str]]) -> str:
    """After the row "3-4", the rows "3" and "4" would only repeat it."""
    parts = []
    last_written_index = -1
    for row in rows:
        index = _CONLLU_INDEX.fullmatch(row[0])
        if index is None or index["mark"] == "." or int(index["first"]) <= last_written_index:
            continue
        last_written_index = int(index["last"] or index["first"])
        parts.append(row[1])
        if "SpaceAfter=No" not in row[-1]:
            parts.append(" ")
    return "".join(parts).strip()
