"""A web page. Its main text, without menus, scripts and footers, is one document."""

import logging

import trafilatura

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog, batches_of_texts

# A page that has no <html> within this many characters is taken for a fragment.
_START_CHARACTERS = 4096

# trafilatura takes a main text of under 250 characters for a failure, and falls back on all the text of the page.
# Ge'ez script says as much in far fewer.
_SETTINGS = trafilatura.settings.use_config()
_SETTINGS.set("DEFAULT", "MIN_EXTRACTED_SIZE", "20")

# It warns of each page that has no text, which the audit counts anyway.
logging.getLogger("trafilatura").setLevel(logging.CRITICAL)


def read(file: LocalFile, reading_log: ReadingLog) -> Batches:
    page = decoding.whole_text(file.text_blocks())
    if "<html" not in page[:_START_CHARACTERS].lower():
        page = f"<html><body>{page}</body></html>"  # trafilatura refuses a fragment.
    return batches_of_texts([main_text(page)], reading_log)


def main_text(page: str | bytes) -> str:
    return trafilatura.extract(page, include_comments=False, config=_SETTINGS) or ""
