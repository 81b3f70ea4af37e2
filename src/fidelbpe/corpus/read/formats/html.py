"""A web page: its main text, without menus, scripts and footers, as one document."""

import logging

import trafilatura

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.records import Account, Batches, LocalFile, counted

# It warns of each page that has no text, which the audit counts anyway.
logging.getLogger("trafilatura").setLevel(logging.CRITICAL)


def read(file: LocalFile, account: Account) -> Batches:
    return counted([main_text(decoding.whole(file.text_blocks()))], account)


def main_text(page: str | bytes) -> str:
    if isinstance(page, str) and "<html" not in page[:4096].lower():
        page = f"<html><body>{page}</body></html>"
    return trafilatura.extract(page, include_comments=False, config=_SETTINGS) or ""


# Below 250 characters it would fall back on all the page's text. Ge'ez script says as much in far fewer.
_SETTINGS = trafilatura.settings.use_config()
_SETTINGS.set("DEFAULT", "MIN_EXTRACTED_SIZE", "20")
