"""Android's string resources. Each string is a document, without its quotes, escapes and styles."""

import re
from collections.abc import Iterator

from fidelbpe.corpus.read import markup, pages
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog, batches_of_texts

_ESCAPE_OR_QUOTE = re.compile(r'\\u(?P<code>[0-9a-fA-F]{4})|\\(?P<escaped>.)|"', re.DOTALL)
_ESCAPED_LETTERS = {"n": "\n", "t": "\t"}
_REFERENCE_STARTS = ("@", "?")
_LISTS = ("string-array", "plurals")


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    return batches_of_texts(_strings(file), reading_log)


def _strings(file: LocalFile) -> Iterator[str]:
    for resource in markup.elements_named(file, "string", *_LISTS):
        if resource.get("translatable") == "false":  # Such as a key or an address.
            continue
        elements = list(resource) if markup.name_of(resource) in _LISTS else [resource]
        for element in elements:
            written = markup.single_spaced("".join(element.itertext()))
            if not written.startswith(_REFERENCE_STARTS):
                yield pages.without_tags(_unescaped(written))


def _unescaped(written: str) -> str:
    text = _ESCAPE_OR_QUOTE.sub(_meaning, written)
    # A character such as an emoji is written as two escapes, which going through UTF-16 joins.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")


def _meaning(match: re.Match[str]) -> str:
    if match["code"]:
        return chr(int(match["code"], 16))
    if match["escaped"]:
        return _ESCAPED_LETTERS.get(match["escaped"], match["escaped"])
    return ""  # A quote that is not escaped only guards the spaces inside it.
