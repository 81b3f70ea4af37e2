"""fastText's training files: each line, without its labels."""

import re

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.records import Account, Batches, LocalFile, counted

_LABELS = re.compile(r"^\s*(?:__label__\S+(?: ,)?\s*)+")


def read(file: LocalFile, account: Account) -> Batches:
    return counted((_LABELS.sub("", line) for _, line in decoding.numbered_lines(file.text_blocks())), account)
