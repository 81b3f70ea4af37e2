"""Word documents. Each paragraph, in the body or in one of its tables, is a document."""

from typing import Any

import docx
from docx.oxml.ns import qn

from fidelbpe.corpus.read import containers
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog, batches_of_texts

# A run is a stretch of text in one style. It is in the paragraph itself, one level down, as in a link or a tracked
# insertion, or in a content control. A paragraph's own `text` leaves out the last two.
_RUNS_OF_PARAGRAPH = "./w:r | ./*/w:r | ./w:sdt/*/w:r"


def read(file: LocalFile, reading_log: ReadingLog) -> Batches:
    with containers.opened_zip(file, described_as="Word document") as stream:
        body = docx.Document(stream).element.body
        paragraphs = body.iter(qn("w:p"))
        yield from batches_of_texts(map(_text_of, paragraphs), reading_log)


def _text_of(paragraph: Any) -> str:
    runs = paragraph.xpath(_RUNS_OF_PARAGRAPH)
    return "".join(run.text for run in runs)
