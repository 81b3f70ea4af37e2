"""fastText's training files. Each line, without its labels, is a document."""

import re

from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog, batches_of_texts

_LEADING_LABELS = re.compile(r"^\s*(?:__label__\S+(?: ,)?\s*)+")


def read(file: LocalFile, reading_log: ReadingLog) -> Batches:
    texts = (_LEADING_LABELS.sub("", line) for _, line in file.numbered_lines())
    return batches_of_texts(texts, reading_log)
