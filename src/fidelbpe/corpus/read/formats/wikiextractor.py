"""WikiExtractor's output, in which each article is a document between <doc> and </doc>."""

import html
import re
from collections.abc import Iterator

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, Document, LocalFile, ReadingLog, batches_of

# It escapes the tags that it leaves in, such as those of links. Its own tags for articles are not among these.
_LEFTOVER_TAG = re.compile(r"</?(?:a|br|ref|templatestyles|nowiki|onlyinclude|noinclude)\b[^<>]*>|__[A-Z]+__")


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    return batches_of(_articles(file, reading_log), reading_log)


def _articles(file: LocalFile, reading_log: ReadingLog) -> Iterator[Document]:
    first_line = 0  # Of the open article, or 0 between two.
    lines: list[str] = []
    length = 0
    for number, line in file.numbered_lines():
        if line.startswith("<doc ") and not first_line:
            first_line = number
        elif line.strip() == "</doc>":
            reading_log.records += 1
            yield Document(first_line, "\n".join(lines))
            first_line = 0
            lines = []
            length = 0
        elif line.strip():
            if not first_line or line.startswith("<doc "):
                raise Unreadable(f"it is damaged at line {number}, which is not where an article can have it.")
            lines.append(_LEFTOVER_TAG.sub("", html.unescape(line)).strip())
            length += len(line)
            if length > decoding.MAX_RECORD_CHARACTERS:
                raise decoding.too_long(first_line)
    if first_line:
        raise Unreadable(f"it is cut short in the article at line {first_line}. Get the file again.")
