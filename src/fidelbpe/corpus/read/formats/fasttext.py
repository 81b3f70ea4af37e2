"""fastText's training files. Each line, without its labels, is a document."""

import re

from fidelbpe.corpus.read.records import Account, Batches, LocalFile, batches_of_texts

_LEADING_LABELS = re.compile(r"^\s*(?:__label__\S+(?: ,)?\s*)+")


def read(file: LocalFile, account: Account) -> Batches:
    texts = (_LEADING_LABELS.sub("", line) for _, line in file.numbered_lines())
    return batches_of_texts(texts, account)
