"""Web archives: the text of each page in a WET file, or the main text of each page in a WARC."""

from collections.abc import Iterator
from typing import Any

from warcio.archiveiterator import ArchiveIterator
from warcio.exceptions import ArchiveLoadFailed

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.formats import html
from fidelbpe.corpus.read.records import Account, Bad, Batches, LocalFile, counted


def read(file: LocalFile, account: Account) -> Batches:
    def pages() -> Iterator[str]:
        others = 0
        for record in ArchiveIterator(file.byte_stream()):
            if record.rec_type not in ("conversion", "response", "resource"):
                continue
            kind = _content_type(record)
            if not kind.startswith(("text/plain", "text/html", "application/xhtml")):
                others += 1
                continue
            try:
                content = _content(record, account.records + 1)
                yield content.decode().replace("\r\n", "\n").strip() if "plain" in kind else html.main_text(content)
            except UnicodeError:
                account.records += 1
                account.bad.append(Bad(account.records, "not UTF-8"))
        if others:
            account.notes.append(f"passed over {others:,} response(s) that are not pages of text")

    try:
        yield from counted(pages(), account)
    except ArchiveLoadFailed:
        raise Unreadable("it is not a whole WARC file. Get the file again.") from None


def _content_type(record: Any) -> str:
    """Empty for an error page or a redirect."""
    if record.http_headers and record.http_headers.get_statuscode() != "200":
        return ""
    return (record.http_headers or record.rec_headers).get_header("Content-Type", "text/plain").lower()


def _content(record: Any, number: int) -> bytes:
    content = record.content_stream().read(decoding.MAX_RECORD_CHARACTERS + 1)
    if len(content) > decoding.MAX_RECORD_CHARACTERS:
        raise decoding.too_long(number)
    record.raw_stream.read(decoding.BLOCK_BYTES)
    if getattr(record.raw_stream, "limit", 0) > 0:
        raise Unreadable(f"it is cut short in record {number}. Get the file again.")
    return content
