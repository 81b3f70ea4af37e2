"""CoNLL and CoNLL-U, which have a word and its tags on each line: each sentence."""

import itertools
import re
from collections.abc import Iterator

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.records import Account, Batches, LocalFile, batched

_WRITTEN_OUT = re.compile(r"#\s*text\s*=\s?(.*)", re.IGNORECASE)
_INDEX = re.compile(r"(\d+)(?:([-.])(\d+))?")
_CONLLU_COLUMNS = 10


def read(file: LocalFile, account: Account) -> Batches:
    def sentences() -> Iterator[tuple[int, str]]:
        for is_gap, group in itertools.groupby(
            decoding.numbered_lines(file.text_blocks()), lambda line: not line[1].strip()
        ):
            if not is_gap:
                numbers, lines = zip(*group, strict=True)
                account.records += 1
                yield numbers[0], _sentence(lines)

    return batched(sentences())


def _sentence(lines: tuple[str, ...]) -> str:
    if written_out := next(filter(None, map(_WRITTEN_OUT.match, lines)), None):
        return written_out[1]
    # "# O" is the word #, and "# id 7" a comment.
    tagged = [line for line in lines if not re.match(r"-DOCSTART-|#\s+(?!(?:O|[A-Z]-\S+|[A-Z]+)\s*$)|#.*=", line)]
    rows = [line.split("\t") if "\t" in line else line.split() for line in tagged]
    if not all(len(row) > 2 and _INDEX.fullmatch(row[0]) for row in rows):
        return " ".join(row[0] for row in rows)
    text, covered = "", 0
    for row in rows:
        first, mark, last = _INDEX.findall(row[0])[0]
        # "3-4" is a word as it is written, and the next lines are its parts. "3.1" is not written at all.
        if mark != "." and int(first) > covered - (not text):
            is_joined = len(row) == _CONLLU_COLUMNS and "SpaceAfter=No" in row[-1]
            text, covered = text + row[1] + " " * (not is_joined), int(last or first)
    return text.strip()
