"""Any XML. Each element or attribute that holds prose is a document, and markup within a text is a part of it."""

import itertools
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from fidelbpe.corpus.read import fields, markup, pages
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog, Record, Records

# An element with more children than this, and no text between them, is a list. Its children are read and dropped as
# they end, so that a large file fits in memory.
_LONG_LIST = 64
# Annotated corpora put each word or mark of a sentence in one of these.
_WORD_ELEMENTS = {"w", "tok", "token", "pc"}
_HEADER_ELEMENTS = {"teiheader", "cesheader", "header", "metadata", "meta"}
_CODE_ELEMENTS = {"style", "script"}
# Within a text, these are an editor's: notes, deletions, and the readings of other copies.
_ASIDE_ELEMENTS = {"note", "footnote", "del", "rdg", "fw", "figdesc"}
# Of the readings in TEI's <choice>, these are the edited ones.
_CHOSEN_ELEMENTS = ("corr", "reg", "expan")
_BREAK_ELEMENTS = {"br", "lb", "pb", "cb", "p", "l", "li", "item", "div", "td", "cell", "head", "title"}

_NamedTexts = Iterator[tuple[str, str]]  # Each is the name of a field, and a text.


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    return fields.batches(records(file, layout), layout, reading_log, keep=())


def records(file: LocalFile, layout: FileLayout) -> Records:
    for number, (name, text) in enumerate(_texts_of_file(file), start=1):
        yield Record(number, {name: text})


def _texts_of_file(file: LocalFile) -> _NamedTexts:
    for element, ancestors in markup.elements_as_they_end(file.text_blocks()):
        if not ancestors:
            yield from _texts_in(element)  # The root, with all that is still in it.
        elif _is_in_long_list(ancestors):
            yield from _take_texts_before(element, ancestors)


def _is_in_long_list(ancestors: list[Element]) -> bool:
    parent = ancestors[-1]
    return len(parent) > _LONG_LIST and all(map(_is_container, ancestors))


def _take_texts_before(element: Element, ancestors: list[Element]) -> _NamedTexts:
    """Yield the texts of the elements that ended before this one began, and remove those elements from the tree."""
    path_from_root = [*ancestors, element]
    for parent, child in itertools.pairwise(path_from_root):
        earlier_children = _children_before(child, parent)
        for earlier_child in earlier_children:
            yield from _texts_in(earlier_child)
        del parent[: len(earlier_children)]


def _children_before(last_child: Element, parent: Element) -> list[Element]:
    children = []
    for child in parent:
        if child is last_child:
            break
        children.append(child)
    return children


def _texts_in(element: Element) -> _NamedTexts:
    """Each text in the element, under the name of its tag, or under `tag.attribute` if it is an attribute's."""
    name = markup.name_of(element)
    if name in _CODE_ELEMENTS:
        return
    if name in _HEADER_ELEMENTS:
        yield _aside(element)
        return

    for attribute, value in element.items():
        may_be_prose = " " in value or not value.isascii()
        if may_be_prose:
            yield f"{name}.{attribute}", value

    if _has_own_text(element):
        asides: list[Element] = []
        text = _running_text(element, asides)
        yield name, pages.without_tags(markup.single_spaced(text))  # A feed has HTML inside its elements.
        yield from map(_aside, asides)
    elif _is_made_of_words(element):
        yield name, _text_with_tags_as_spaces(element)
    else:
        for child in element:
            yield from _texts_in(child)


def _is_container(element: Element) -> bool:
    """Whether its children are texts of their own, and not parts of one."""
    return not _has_own_text(element) and not _is_made_of_words(element)


def _has_own_text(element: Element) -> bool:
    """Whether there is text directly inside it: at its start, or after one of its first children."""
    if _is_text(element.text):
        return True
    return any(_is_text(child.tail) for child in element[:_LONG_LIST])


def _is_text(text: str | None) -> bool:
    return bool(text and not text.isspace())


def _is_made_of_words(element: Element) -> bool:
    return len(element) > 0 and markup.name_of(element[0]) in _WORD_ELEMENTS


def _running_text(element: Element, asides: list[Element]) -> str:
    """The text as a reader sees it. What interrupts it is added to `asides`."""
    parts = [element.text or ""]
    for child in element:
        name = markup.name_of(child)
        if name in _ASIDE_ELEMENTS:
            asides.append(child)
        elif name == "choice" and len(child) > 0:
            chosen = [reading for reading in child if markup.name_of(reading) in _CHOSEN_ELEMENTS]
            parts.append(_running_text(chosen[0] if chosen else child[0], asides))
        elif name in _BREAK_ELEMENTS and child.get("break") != "no":
            parts.append(f" {_running_text(child, asides)} ")
        elif name not in _CODE_ELEMENTS:
            parts.append(_running_text(child, asides))
        parts.append(child.tail or "")
    return "".join(parts)


def _aside(element: Element) -> tuple[str, str]:
    """A field under `aside` is left out unless the user names it."""
    return f"aside.{markup.name_of(element)}", _text_with_tags_as_spaces(element)


def _text_with_tags_as_spaces(element: Element) -> str:
    return markup.single_spaced(" ".join(element.itertext()))
