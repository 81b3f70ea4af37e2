"""Translation memories. Each segment is a document, and has its language."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from fidelbpe.corpus.read import markup
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, Document, LocalFile, ReadingLog, batches_of
from fidelbpe.text import language_codes

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the formatting codes of the document that was translated.
_FORMATTING_ELEMENTS = {"bpt", "ept", "it", "ph", "ut"}


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    return batches_of(_segments(file, reading_log), reading_log)


def _segments(file: LocalFile, reading_log: ReadingLog) -> Iterator[Document]:
    """A translation unit (<tu>) has a variant (<tuv>) for each language, whose text is in a segment (<seg>)."""
    for unit in markup.elements_named(file, "tu"):
        for variant in markup.descendants(unit, "tuv"):
            reading_log.records += 1
            segments = markup.descendants(variant, "seg")
            text = "".join(map(_text_without_formatting, segments))
            yield Document(reading_log.records, text.strip(), lang=_language_of(variant))


def _language_of(variant: Element) -> str | None:
    code = variant.get(_XML_LANG)
    if not code:
        code = variant.get("lang")  # As old versions of TMX spell it.
    if not code:
        return code
    return language_codes.canonical(code)


def _text_without_formatting(element: Element) -> str:
    parts = [element.text or ""]
    for child in element:
        if markup.name_of(child) not in _FORMATTING_ELEMENTS:
            parts.append(_text_without_formatting(child))
        parts.append(child.tail or "")  # The text between this child and the next.
    return "".join(parts)
