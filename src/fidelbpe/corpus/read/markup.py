"""XML as a stream of elements, within the limits on a record. No entity is expanded, and nothing outside is read."""

from collections.abc import Iterator
from typing import Any, cast
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.records import LocalFile


def name_of(element: Element) -> str:
    return element.tag.rpartition("}")[2].lower()


def ended(file: LocalFile) -> Iterator[tuple[Element, list[Element]]]:
    """Each element as it ends, with those that are still open around it."""
    around: list[Element] = []
    line = since_last = 0

    def blocks() -> Iterator[str]:
        nonlocal line, since_last
        for number, block in enumerate(file.text_blocks()):
            if (since_last := since_last + len(block)) > decoding.MAX_RECORD_CHARACTERS:
                raise decoding.too_long(line + 1)
            line += block.count("\n")
            yield block if number else block.lstrip()

    try:
        for event, element in ElementTree.iterparse(cast(Any, decoding.Stream(blocks())), ("start", "end")):
            since_last = 0
            if event == "end":
                yield around.pop(), around
            elif len(around) < decoding.MAX_DEPTH:
                around.append(element)
            else:
                raise Unreadable(f"its elements are nested deeper than the limit of {decoding.MAX_DEPTH} levels.")
    except ParseError as error:
        raise Unreadable(f"the XML is invalid or cut short ({error}).") from None
    except DefusedXmlException:
        raise Unreadable("it declares entities, which are never expanded. Write them out in the text.") from None


def named(file: LocalFile, *names: str) -> Iterator[Element]:
    """The elements with these names, each forgotten once it has been used."""
    for element, around in ended(file):
        if name_of(element) in names:
            yield element
            if around:
                around[-1].remove(element)


def children(element: Element, name: str) -> list[Element]:
    return [child for child in element.iter() if name_of(child) == name]
