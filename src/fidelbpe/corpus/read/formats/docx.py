"""Word documents, as .docx or saved as XML. Each paragraph of the body, a table, a text box or a note is a document."""

import re
import zipfile
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import webencodings

from fidelbpe.corpus.read import containers, decoding, markup
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog, batches_of_texts

_PART_WITH_TEXT = re.compile(r"word/(?:document|footnotes|endnotes|header|footer|comments|diagrams/data)\d*\.xml")
# The root element of each part that is about the document, or is repeated on its pages.
_OMITTED_PARTS = {"hdr": "page headers", "ftr": "page footers", "comments": "comments", "glossarydocument": "templates"}
# Tracked deletions, the second copy of a text box that is kept for older programs, a gloss, and tab stops.
_UNSEEN_ELEMENTS = {"del", "movefrom", "fallback", "rt", "ppr"}
_CHARACTER_ELEMENTS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "nobreakhyphen": "-"}


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    if layout.format == "wordxml":
        yield from batches_of_texts(_paragraphs(file.text_blocks(), reading_log), reading_log)
        return
    with containers.opened_zip(file, described_as="Word document") as stream, zipfile.ZipFile(stream) as package:
        names = [name for name in package.namelist() if _PART_WITH_TEXT.fullmatch(name)]
        body_names = [name for name in names if name.startswith("word/document")]
        if not body_names:
            raise zipfile.BadZipFile("it has no word/document.xml")
        for name in dict.fromkeys([*body_names, *sorted(names)]):
            with package.open(name) as part:
                blocks, _ = webencodings.iter_decode(decoding.blocks_of(part), "utf-8", errors="strict")
                yield from batches_of_texts(_paragraphs(blocks, reading_log), reading_log)


def _paragraphs(blocks: Iterator[str], reading_log: ReadingLog) -> Iterator[str]:
    for element, ancestors in markup.elements_as_they_end(blocks):
        if markup.name_of(element) == "altchunk":
            raise Unreadable("a part of it is an embedded page. Open it in Word and save it, which converts that part.")
        if markup.name_of(element) != "p":
            continue
        text = _text_in(element)
        # A text box's paragraphs are inside another. They end first, and are taken out of it here.
        element.clear()
        around = {markup.name_of(ancestor) for ancestor in ancestors}
        omitted_parts = around.intersection(_OMITTED_PARTS)
        if not around.isdisjoint(_UNSEEN_ELEMENTS):
            continue
        if omitted_parts:
            reading_log.omit(_OMITTED_PARTS[omitted_parts.pop()], text)
        else:
            yield text.strip()


def _text_in(element: Element) -> str:
    name = markup.name_of(element)
    if name == "t":
        return element.text or ""
    if name in _UNSEEN_ELEMENTS or (name == "r" and _is_hidden(element)):
        return ""
    if name in _CHARACTER_ELEMENTS:
        return _CHARACTER_ELEMENTS[name]
    return "".join(map(_text_in, element))


def _is_hidden(run: Element) -> bool:
    """A run's first child has its properties, where <w:vanish w:val="0"/> means that it is shown after all."""
    properties = list(run[0]) if len(run) > 0 else []
    for setting in properties:
        if markup.name_of(setting) == "vanish":
            return {"0", "false"}.isdisjoint(setting.attrib.values())
    return False
