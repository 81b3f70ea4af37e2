"""Any XML: each element or attribute that holds prose. Markup within a text is a part of that text."""

import itertools
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from fidelbpe.corpus.read import markup, structured
from fidelbpe.corpus.read.records import Account, Batches, LocalFile, Record

# An element with this many children and no text of its own is a list, and they need not wait for its end.
_LONG_LIST = 64
_WORD_ELEMENTS = {"w", "tok", "token", "pc"}
_ABOUT_THE_FILE = {"teiheader", "cesheader", "header", "metadata", "meta"}


def read(file: LocalFile, account: Account) -> Batches:
    def records(_: list[str]) -> structured.Records:
        return (Record(number, {name: text}) for number, (name, text) in enumerate(_fields(file), 1))

    return structured.read(records, file.settings.columns, account)


def _fields(file: LocalFile) -> Iterator[tuple[str, str]]:
    for element, around in markup.ended(file):
        if not around:
            yield from _inside([element])
        elif len(around[-1]) > _LONG_LIST and all(map(_is_container, around)):
            for parent, still_open in itertools.pairwise([*around, element]):
                finished = list(itertools.takewhile(lambda child, last=still_open: child is not last, parent))  # type: ignore[misc]
                yield from _inside(finished)
                del parent[: len(finished)]


def _inside(elements: Iterable[Element]) -> Iterator[tuple[str, str]]:
    for element in elements:
        name = markup.name_of(element)
        if name in _ABOUT_THE_FILE:
            name, element = f"{name}.type", _as_one_text(element)  # Named as metadata is, so that it is left out.
        yield from ((f"{name}.{key}", value) for key, value in element.items() if " " in value or not value.isascii())
        if _is_container(element):
            yield from _inside(element)
        elif _has_own_text(element):
            yield name, " ".join("".join(element.itertext()).split())
        else:
            yield name, _as_one_text(element).text or ""


def _is_container(element: Element) -> bool:
    return not _has_own_text(element) and not (len(element) and markup.name_of(element[0]) in _WORD_ELEMENTS)


def _has_own_text(element: Element) -> bool:
    return any(text and not text.isspace() for text in (element.text, *(child.tail for child in element[:_LONG_LIST])))


def _as_one_text(element: Element) -> Element:
    flat = Element(element.tag)
    flat.text = " ".join(" ".join(element.itertext()).split())
    return flat
