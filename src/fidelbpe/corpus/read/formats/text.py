"""Plain text, where a document is a line, a paragraph or the file."""

import itertools
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.records import Account, Batches, LocalFile, batched, numbered


def read(file: LocalFile, account: Account) -> Batches:
    blocks, settings = file.text_blocks(), file.settings
    if settings.document != "line":
        yield from batched(_joined_lines(blocks, settings.document == "paragraph", account))
        return
    for lines in decoding.whole_lines(blocks):
        yield numbered(pc.split_pattern(pa.array([lines], pa.large_string()), "\n").values, account)


def _joined_lines(blocks: Iterator[str], blank_ends: bool, account: Account) -> Iterator[tuple[int, str]]:
    lines = decoding.numbered_lines(blocks)
    for is_gap, group in itertools.groupby(lines, lambda line: blank_ends and not line[1].strip()):
        if not is_gap:
            first, text = next(group)
            parts, size = [text], len(text)
            for _, text in group:
                parts.append(text)
                if (size := size + len(text) + 1) > decoding.MAX_RECORD_CHARACTERS:
                    raise decoding.too_long(first)
            account.records += 1
            yield first, "\n".join(parts)
