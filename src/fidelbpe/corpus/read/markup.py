"""XML as a stream of elements, within the limits on a record. No entity is expanded, and nothing outside is read."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.records import LocalFile

# XML forbids these, but programs write them, most often Word's line break.
_CONTROL_CHARACTER = re.compile(
    r"[\x01-\x08\x0b\x0c\x0e-\x1f]|&#(?:x0*(?:[1-8bcef]|1[0-9a-f])|[1-8]|1[124-9]|2\d|3[01]);", re.I
)
# The parser builds all the elements of what it is given before it reports the first.
_CHARACTERS_PER_FEED = 1 << 14


def name_of(element: Element) -> str:
    """The tag in lower case, without the "{namespace}" that the parser puts in front."""
    _, _, name = element.tag.rpartition("}")
    return name.lower()


def single_spaced(text: str) -> str:
    return " ".join(text.split())


def descendants(element: Element, name: str) -> list[Element]:
    return [descendant for descendant in element.iter() if name_of(descendant) == name]


def elements_named(file: LocalFile, *names: str) -> Iterator[Element]:
    """The elements with these names. Each leaves the tree after use, so that a large file fits in memory."""
    for element, ancestors in elements_as_they_end(file.text_blocks()):
        if name_of(element) in names:
            yield element
            if ancestors:
                parent = ancestors[-1]
                parent.remove(element)


def elements_as_they_end(blocks: Iterator[str]) -> Iterator[tuple[Element, list[Element]]]:
    """Each element at its end tag, with its ancestors from the root down."""
    feed = _ParserFeed(blocks)
    open_elements: list[Element] = []
    try:
        for event, element in ElementTree.iterparse(feed, events=("start", "end")):
            feed.characters_since_tag = 0  # Every event is a tag.
            if event == "end":
                open_elements.pop()
                yield element, open_elements
            elif len(open_elements) < decoding.MAX_DEPTH:
                open_elements.append(element)
            else:
                raise Unreadable(f"its elements are nested deeper than the limit of {decoding.MAX_DEPTH} levels.")
    except ParseError as error:
        raise Unreadable(f"the XML is invalid or cut short ({error}).") from None
    except DefusedXmlException:
        raise Unreadable("it declares entities, which are never expanded. Write them out in the text.") from None


class _ParserFeed:
    """Gives the parser its text. The parser holds all the text between two tags in memory, so that has a limit."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._pieces = self._pieces_of(blocks)
        self.characters_since_tag = 0

    def read(self, size: int) -> str:
        return next(self._pieces, "")

    def _pieces_of(self, blocks: Iterator[str]) -> Iterator[str]:
        line = 1
        for number, block in enumerate(blocks):
            self.characters_since_tag += len(block)
            if self.characters_since_tag > decoding.MAX_RECORD_CHARACTERS:
                raise decoding.too_long(line)
            line += block.count("\n")
            block = _CONTROL_CHARACTER.sub(" ", block)
            if number == 0:
                block = block.lstrip()  # The parser refuses whitespace before "<?xml".
            for start in range(0, len(block), _CHARACTERS_PER_FEED):
                yield block[start : start + _CHARACTERS_PER_FEED]
