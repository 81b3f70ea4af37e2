"""A web page. Its main text, without menus, scripts and footers, is one document."""

from fidelbpe.corpus.read import decoding, pages
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog, batches_of_texts


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    page = decoding.whole_text(file.text_blocks())
    return batches_of_texts([pages.main_text(page, reading_log)], reading_log)
