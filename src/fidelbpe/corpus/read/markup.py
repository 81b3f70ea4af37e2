"""XML as a stream of elements, within the limits on a record. No entity is expanded, and nothing outside is read."""

from collections.abc import Iterator
from typing import Any, cast
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.records import LocalFile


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
    for element, ancestors in elements_as_they_end(file):
        if name_of(element) in names:
            yield element
            if ancestors:
                parent = ancestors[-1]
                parent.remove(element)


def elements_as_they_end(file: LocalFile) -> Iterator[tuple[Element, list[Element]]]:
    """Each element at its end tag, with its ancestors from the root down."""
    feed = _ParserFeed(file)
    source = cast(Any, decoding.FileLikeBlocks(feed.blocks()))
    open_elements: list[Element] = []
    try:
        for event, element in ElementTree.iterparse(source, events=("start", "end")):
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

    def __init__(self, file: LocalFile) -> None:
        self._file = file
        self.characters_since_tag = 0

    def blocks(self) -> Iterator[str]:
        line = 1
        for number, block in enumerate(self._file.text_blocks()):
            self.characters_since_tag += len(block)
            if self.characters_since_tag > decoding.MAX_RECORD_CHARACTERS:
                raise decoding.too_long(line)
            line += block.count("\n")
            # The parser refuses whitespace before "<?xml".
            yield block.lstrip() if number == 0 else block
