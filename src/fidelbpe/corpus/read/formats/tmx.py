"""Translation memories: each segment, with its language."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from fidelbpe.corpus.read import markup
from fidelbpe.corpus.read.records import Account, Batches, LocalFile, batched
from fidelbpe.text import language_codes

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the formatting codes of the document that was translated.
_CODES = {"bpt", "ept", "it", "ph", "ut"}


def read(file: LocalFile, account: Account) -> Batches:
    def segments() -> Iterator[tuple[int, str, str | None]]:
        for unit in markup.named(file, "tu"):
            for variant in markup.children(unit, "tuv"):
                account.records += 1
                lang = variant.get(_XML_LANG) or variant.get("lang")
                text = "".join(map(_text, markup.children(variant, "seg"))).strip()
                yield account.records, text, lang and language_codes.canonical(lang)

    return batched(segments())


def _text(element: Element) -> str:
    parts = (("" if markup.name_of(child) in _CODES else _text(child)) + (child.tail or "") for child in element)
    return (element.text or "") + "".join(parts)
