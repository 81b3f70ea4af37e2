"""E-books. Each chapter is a document."""

import posixpath
import zipfile
from collections.abc import Iterator
from urllib.parse import unquote

import webencodings
from defusedxml import ElementTree

from fidelbpe.corpus.read import containers, markup, pages
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog, batches_of_texts


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    with containers.opened_zip(file, described_as="e-book") as stream, zipfile.ZipFile(stream) as book:
        yield from batches_of_texts(_chapters(book, reading_log), reading_log)


def _chapters(book: zipfile.ZipFile, reading_log: ReadingLog) -> Iterator[str]:
    """The book's package file lists its items, and its *spine* has the chapters among them in order."""
    container = ElementTree.fromstring(book.read("META-INF/container.xml"))
    package_path = markup.descendants(container, "rootfile")[0].attrib["full-path"]
    package = ElementTree.fromstring(book.read(package_path))
    items = {item.get("id"): item for item in markup.descendants(package, "item")}

    for reference in markup.descendants(package, "itemref"):
        item = items[reference.get("idref")]
        if "html" not in item.get("media-type", "html"):
            continue  # A page that is only a picture.
        path = posixpath.join(posixpath.dirname(package_path), unquote(item.attrib["href"]))
        chapter, _ = webencodings.decode(book.read(posixpath.normpath(path)), "utf-8", errors="strict")
        text = pages.all_text(chapter)
        if "nav" in item.get("properties", "").split():
            reading_log.omit("the table of contents", text)
        else:
            yield text
