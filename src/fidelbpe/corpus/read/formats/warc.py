"""Web archives. A document is the text of a page in a WET file, or the main text of a page in a WARC."""

from collections.abc import Iterator

from warcio.archiveiterator import ArchiveIterator
from warcio.exceptions import ArchiveLoadFailed
from warcio.recordloader import ArcWarcRecord

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.formats import html
from fidelbpe.corpus.read.records import BadRecord, Batches, LocalFile, ReadingLog, batches_of_texts

# The other types of record are about the crawl, such as its requests.
_PAGE_RECORD_TYPES = ("conversion", "response", "resource")
_TEXT_CONTENT_TYPES = ("text/plain", "text/html", "application/xhtml")


def read(file: LocalFile, reading_log: ReadingLog) -> Batches:
    try:
        yield from batches_of_texts(_pages(file, reading_log), reading_log)
    except ArchiveLoadFailed:
        raise Unreadable("it is not a whole WARC file. Get the file again.") from None


def _pages(file: LocalFile, reading_log: ReadingLog) -> Iterator[str]:
    other_responses = 0
    for record in ArchiveIterator(file.byte_stream()):
        if record.rec_type not in _PAGE_RECORD_TYPES:
            continue
        content_type = _content_type(record)
        if not content_type.startswith(_TEXT_CONTENT_TYPES):
            other_responses += 1
            continue
        try:
            content = _content(record, number=reading_log.records + 1)
            yield _text_of(content, content_type)
        except UnicodeError:
            reading_log.records += 1  # `batches_of_texts` counts only the pages that are yielded.
            reading_log.bad.append(BadRecord(reading_log.records, "not UTF-8"))
    if other_responses:
        reading_log.notes.append(f"passed over {other_responses:,} response(s) that are not pages of text")


def _content_type(record: ArcWarcRecord) -> str:
    """The page's Content-Type in lower case, or "" for an error page or a redirect."""
    if record.http_headers and record.http_headers.get_statuscode() != "200":
        return ""
    headers = record.http_headers or record.rec_headers  # A WET file has no HTTP headers.
    return headers.get_header("Content-Type", "text/plain").lower()


def _content(record: ArcWarcRecord, *, number: int) -> bytes:
    content = record.content_stream().read(decoding.MAX_RECORD_CHARACTERS + 1)
    if len(content) > decoding.MAX_RECORD_CHARACTERS:
        raise decoding.too_long(number)
    # warcio says nothing when a file ends early. Its `limit` is how many of the record's stated bytes are unread, so it
    # should be 0 once the rest of the record has been read.
    record.raw_stream.read(decoding.BLOCK_BYTES)
    missing_bytes = getattr(record.raw_stream, "limit", 0)
    if missing_bytes > 0:
        raise Unreadable(f"it is cut short in record {number}. Get the file again.")
    return content


def _text_of(content: bytes, content_type: str) -> str:
    if "plain" in content_type:
        return content.decode().replace("\r\n", "\n").strip()
    return html.main_text(content)
