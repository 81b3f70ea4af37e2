"""Web archives. A document is the text of a page in a WET file, or the main text of a page in a WARC."""

import base64
import hashlib
import io
import re
from collections.abc import Iterator

import pyarrow as pa
import webencodings
from warcio.archiveiterator import ArchiveIterator
from warcio.bufferedreaders import ChunkedDataReader
from warcio.exceptions import ArchiveLoadFailed
from warcio.recordloader import ArcWarcRecord
from warcio.statusandheaders import StatusAndHeaders, StatusAndHeadersParser

from fidelbpe.corpus.read import decoding, pages
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import BadRecord, Batches, Document, LocalFile, ReadingLog, batches_of

# The other types of record are about the crawl, such as its requests.
_PAGE_RECORD_TYPES = ("conversion", "response", "resource")
_TEXT_CONTENT_TYPES = ("text/plain", "text/html", "application/xhtml")
_KEPT_HEADERS = {"url": "WARC-Target-URI", "date": "WARC-Date"}
_SHA1_IN_BASE32 = re.compile(r"sha1:(?P<digest>[A-Z2-7]{32})")
# Arrow's names for the values of Content-Encoding. Its gzip also reads zlib's format, which HTTP calls deflate.
_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "gzip", "br": "brotli", "zstd": "zstd"}
_CHARSET = re.compile(r"""charset\s*=\s*["']?(?P<label>[\w-]+)""", re.IGNORECASE)
_BYTES_WITH_META_CHARSET = 2048


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    return batches_of(_pages(file, reading_log), reading_log)


def _pages(file: LocalFile, reading_log: ReadingLog) -> Iterator[Document]:
    other_responses = 0
    for record, content in _whole_records(file):
        if record.rec_type not in _PAGE_RECORD_TYPES:
            continue
        headers, body = _headers_and_body(record, content)
        is_success = headers is record.rec_headers or headers.get_statuscode() == "200"
        content_type = headers.get_header("Content-Type", "text/plain").lower()
        if not is_success or not content_type.startswith(_TEXT_CONTENT_TYPES):
            other_responses += 1
            continue

        reading_log.records += 1
        try:
            page = _decoded(_unpacked(body, headers), content_type, number=reading_log.records)
        except OSError:
            reading_log.bad.append(BadRecord(reading_log.records, "a compressed page that is cut short or damaged"))
            continue
        except UnicodeError:
            reading_log.bad.append(BadRecord(reading_log.records, "not in the encoding that it states"))
            continue
        text = page.replace("\r\n", "\n").strip() if "plain" in content_type else pages.main_text(page, reading_log)
        kept_names = [name for name in file.settings.keep if name.lower() in _KEPT_HEADERS]
        kept = {name: record.rec_headers.get_header(_KEPT_HEADERS[name.lower()]) for name in kept_names}
        yield Document(reading_log.records, text, kept=kept)
    if other_responses:
        reading_log.notes.append(f"passed over {other_responses:,} response(s) that are not pages of text")


def _whole_records(file: LocalFile) -> Iterator[tuple[ArcWarcRecord, bytes]]:
    """Each record with its content, or with the start of one that is too long. warcio says nothing of a cut."""
    records = ArchiveIterator(file.byte_stream(), no_record_parse=True)
    number = 0
    try:
        for number, record in enumerate(records, 1):
            content = record.raw_stream.read(decoding.MAX_RECORD_CHARACTERS + 1)
            bytes_past_limit = sum(map(len, decoding.blocks_of(record.raw_stream)))
            length = len(content) + bytes_past_limit
            stated_length = record.rec_headers.get_header("Content-Length", "")
            has_stated_length = stated_length.isdigit() and length == int(stated_length)
            if not has_stated_length or records.err_count:
                raise _damaged(number)
            if bytes_past_limit == 0 and not _matches_its_digest(record, content):
                raise _damaged(number)
            yield record, content
    except ArchiveLoadFailed:
        raise _damaged(number + 1) from None
    if records.err_count:
        raise _damaged(number)


def _damaged(number: int) -> Unreadable:
    return Unreadable(f"it is not a whole WARC file: it is damaged or cut short at record {number}. Get it again.")


def _matches_its_digest(record: ArcWarcRecord, content: bytes) -> bool:
    stated = _SHA1_IN_BASE32.fullmatch(record.rec_headers.get_header("WARC-Block-Digest", ""))
    return stated is None or base64.b32decode(stated["digest"]) == hashlib.sha1(content).digest()


def _headers_and_body(record: ArcWarcRecord, content: bytes) -> tuple[StatusAndHeaders, io.BytesIO]:
    body = io.BytesIO(content)
    if record.rec_type == "response" and content.startswith(b"HTTP/"):
        return StatusAndHeadersParser(["HTTP/"], verify=False).parse(body), body
    return record.rec_headers, body  # A WET file has no HTTP headers.


def _unpacked(body: io.BytesIO, headers: StatusAndHeaders) -> bytes:
    is_chunked = headers.get_header("Transfer-Encoding", "").lower() == "chunked"
    content = ChunkedDataReader(body).read() if is_chunked else body.read()
    codec = _CODECS.get(headers.get_header("Content-Encoding", "").lower())
    # Some crawlers store a page unpacked, and leave the header.
    if codec is None or content.lstrip().startswith(b"<"):
        return content
    return pa.input_stream(pa.py_buffer(content), compression=codec).read(decoding.MAX_RECORD_CHARACTERS + 1)


def _decoded(content: bytes, content_type: str, *, number: int) -> str:
    """In the encoding that the header or the page states, or else UTF-8."""
    if len(content) >= decoding.MAX_RECORD_CHARACTERS:
        raise decoding.too_long(number)
    start = content[:_BYTES_WITH_META_CHARSET].decode("latin-1") if "html" in content_type else ""
    stated = _CHARSET.search(f"{content_type} {start}")
    encoding = webencodings.lookup(stated["label"]) if stated else None
    text, _ = webencodings.decode(content, encoding or "utf-8", errors="strict")
    return text
