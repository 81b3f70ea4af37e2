"""fastText's training files. Each line, without its labels, is a document."""

import re

from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog, batches_of_texts

_LABEL = re.compile(r"(?<!\S)__label__\S+(?: ,)?\s*")


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    texts = (_LABEL.sub("", line).strip() for _, line in file.numbered_lines())
    return batches_of_texts(texts, reading_log)
