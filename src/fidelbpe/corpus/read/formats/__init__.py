"""The formats that a corpus may have. To add one, write a module with a `read` and list it here."""

import importlib
import importlib.util
import os
import re
from typing import TYPE_CHECKING, NamedTuple

from fidelbpe.errors import InputError, missing_extra, suggestion

if TYPE_CHECKING:
    from fidelbpe.corpus.read.records import Reader


class Format(NamedTuple):
    module: str  # By name, so that a run loads only the libraries of the formats that it meets.
    suffixes: tuple[str, ...]  # A format that has none is recognised by `sniffing`.
    library: str | None = None  # What it needs from the extra `formats`.

    def is_installed(self) -> bool:
        if self.library is None:
            return True
        return importlib.util.find_spec(self.library) is not None


FORMATS = {
    "txt": Format("fidelbpe.corpus.read.formats.text", (".txt",)),
    "json": Format("fidelbpe.corpus.read.formats.json", (".json",)),
    "jsonl": Format("fidelbpe.corpus.read.formats.json", (".jsonl", ".ndjson")),
    "csv": Format("fidelbpe.corpus.read.formats.delimited", (".csv",)),
    "tsv": Format("fidelbpe.corpus.read.formats.delimited", (".tsv",)),
    "parquet": Format("fidelbpe.corpus.read.formats.parquet", (".parquet",)),
    "arrow": Format("fidelbpe.corpus.read.formats.arrow", (".arrow", ".feather")),
    "conll": Format("fidelbpe.corpus.read.formats.conll", (".conll", ".conllu", ".iob", ".iob2")),
    "fasttext": Format("fidelbpe.corpus.read.formats.fasttext", ()),
    "xml": Format("fidelbpe.corpus.read.formats.xml", (".xml",)),
    "tmx": Format("fidelbpe.corpus.read.formats.tmx", (".tmx",)),
    "mediawiki": Format("fidelbpe.corpus.read.formats.mediawiki", (), library="mwparserfromhell"),
    "html": Format("fidelbpe.corpus.read.formats.html", (".html", ".htm", ".xhtml"), library="trafilatura"),
    "warc": Format("fidelbpe.corpus.read.formats.warc", (".warc", ".wet"), library="warcio"),
    "docx": Format("fidelbpe.corpus.read.formats.docx", (".docx",), library="docx"),
    "xlsx": Format("fidelbpe.corpus.read.formats.xlsx", (".xlsx",), library="openpyxl"),
    "zip": Format("fidelbpe.corpus.read.formats.archive", (".zip",)),
    "tar": Format("fidelbpe.corpus.read.formats.archive", (".tar",)),
}


def _format_names_by_suffix() -> dict[str, str]:
    names = {}
    for name, file_format in FORMATS.items():
        for suffix in file_format.suffixes:
            names[suffix] = name
    return names


BY_SUFFIX = _format_names_by_suffix()

# Parallel corpora name their plain text after its language, as in train.am or dev.tir_Ethi.
_LANGUAGE_SUFFIX = re.compile(
    r"\.(?!md|py|js|sh|db|7z)"  # Common extensions that would pass for a language's code.
    r"(?:[a-z]{2}|amh|tir|gez|tig|byn|sgw|orm|som|aar|eng|ewe|fon|ara|fra|swa)"
    r"(?:[-_][a-z]{2,4})?"  # A region or a script.
)
# One part of a wiki's dump has its pages after the extension, as in pages-articles1.xml-p1p41242.
_PAGE_RANGE = re.compile(r"-p\d+p\d+$")


def check(name: str) -> None:
    """Refuse a value of `input.format` that is no format."""
    allowed = ["auto", *FORMATS]
    if name not in allowed:
        raise InputError(f"input.format can't be {name!r}. {suggestion(name, allowed)}")


def format_of(plain_name: str, *, is_named_directly: bool) -> str | None:
    """The format that a lower-case file name stands for, once any suffix for compression is off.

    A name with no extension, or with a language's, is plain text only if the user named that very file.
    """
    _, extension = os.path.splitext(plain_name)
    suffix = _PAGE_RANGE.sub("", extension)
    if suffix in BY_SUFFIX:
        return BY_SUFFIX[suffix]
    may_be_plain_text = not suffix or _LANGUAGE_SUFFIX.fullmatch(suffix)
    if is_named_directly and may_be_plain_text:
        return "txt"
    return None


def reader_of(name: str) -> "Reader":
    """The `read` function of the format's module."""
    file_format = FORMATS[name]
    if not file_format.is_installed():
        raise missing_extra("formats", f"Reading {name}")
    module = importlib.import_module(file_format.module)
    return module.read
