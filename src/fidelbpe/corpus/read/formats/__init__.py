"""The formats that a corpus may have. To add one, write a module and list it here.

Each module has `read(file, layout, reading_log)`. If its format has fields, it also has `records(file, layout)`, which
`decide` surveys, and if that is a table, `rows(file, layout)`.
"""

import importlib
import importlib.util
import os
import re
from types import ModuleType
from typing import NamedTuple

from fidelbpe.config.input import AUTO
from fidelbpe.errors import InputError, missing_extra, suggestion


class Format(NamedTuple):
    module: str  # By name, so that a run loads only the libraries of the formats that it meets.
    suffixes: tuple[str, ...]  # A format that has none is recognised by its content.
    has_fields: bool = False
    library: str | None = None  # What it needs from the extra `formats`.

    def is_installed(self) -> bool:
        if self.library is None:
            return True
        return importlib.util.find_spec(self.library) is not None


FORMATS = {
    "txt": Format("fidelbpe.corpus.read.formats.text", (".txt",)),
    "json": Format("fidelbpe.corpus.read.formats.json", (".json",), has_fields=True),
    "jsonl": Format("fidelbpe.corpus.read.formats.json", (".jsonl", ".ndjson"), has_fields=True),
    "csv": Format("fidelbpe.corpus.read.formats.delimited", (".csv",), has_fields=True),
    "tsv": Format("fidelbpe.corpus.read.formats.delimited", (".tsv",), has_fields=True),
    "xlsx": Format("fidelbpe.corpus.read.formats.xlsx", (".xlsx",), has_fields=True, library="openpyxl"),
    "parquet": Format("fidelbpe.corpus.read.formats.parquet", (".parquet",), has_fields=True),
    "arrow": Format("fidelbpe.corpus.read.formats.arrow", (".arrow", ".feather"), has_fields=True),
    "xml": Format("fidelbpe.corpus.read.formats.xml", (".xml", ".rss", ".atom", ".tei"), has_fields=True),
    "conll": Format("fidelbpe.corpus.read.formats.conll", (".conll", ".conllu", ".iob", ".iob2")),
    "fasttext": Format("fidelbpe.corpus.read.formats.fasttext", ()),
    "tmx": Format("fidelbpe.corpus.read.formats.tmx", (".tmx",)),
    "android": Format("fidelbpe.corpus.read.formats.android", ()),
    "gettext": Format("fidelbpe.corpus.read.formats.gettext", (".po",), library="polib"),
    "subtitles": Format("fidelbpe.corpus.read.formats.subtitles", (".srt", ".vtt", ".ass", ".ssa")),
    "markdown": Format("fidelbpe.corpus.read.formats.markdown", (".md", ".markdown")),
    "mediawiki": Format("fidelbpe.corpus.read.formats.mediawiki", (), library="mwparserfromhell"),
    "wikiextractor": Format("fidelbpe.corpus.read.formats.wikiextractor", ()),
    "html": Format("fidelbpe.corpus.read.formats.html", (".html", ".htm", ".xhtml")),
    "warc": Format("fidelbpe.corpus.read.formats.warc", (".warc", ".wet"), library="warcio"),
    "epub": Format("fidelbpe.corpus.read.formats.epub", (".epub",)),
    "docx": Format("fidelbpe.corpus.read.formats.docx", (".docx",)),
    "wordxml": Format("fidelbpe.corpus.read.formats.docx", ()),
    "zip": Format("fidelbpe.corpus.read.formats.archive", (".zip",)),
    "tar": Format("fidelbpe.corpus.read.formats.archive", (".tar",)),
}
ARCHIVES = ("zip", "tar")
# What to do with the documents that have no reader.
CONVERSIONS = {
    ".pdf": "PDF, whose Ge'ez text often comes out garbled. Convert it with pdftotext or OCR, and look at the result",
    ".doc": "Word's old format. Save it as .docx",
    ".rtf": "RTF. Save it as .docx",
    ".odt": "OpenDocument. Save it as .docx",
    ".xls": "Excel's old format. Save it as .xlsx",
    ".ods": "OpenDocument. Save it as .xlsx",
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
    r"\.(?!py|js|sh|db)"  # Common extensions that would pass for a language's code.
    r"(?:[a-z]{2}|amh|tir|gez|tig|byn|sgw|orm|som|aar|eng|ewe|fon|ara|fra|swa)"
    r"(?:[-_][a-z]{2,4})?"  # A region or a script.
)
# One part of a wiki's dump has its pages after the extension, as in pages-articles1.xml-p1p41242.
_PAGE_RANGE = re.compile(r"-p\d+p\d+$")
_WIKIEXTRACTOR_NAME = re.compile(r"wiki_\d+")
# These are about a corpus, and no part of it.
_PROJECT_PAGE = re.compile(
    r"(?:readme|licen[cs]e|changelog|contributing|citation|code_of_conduct|sources|credits)\b.*\.md"
)


def check(name: str) -> None:
    """Refuse a value of `input.format` that is no format."""
    allowed = [AUTO, *FORMATS]
    if name not in allowed:
        raise InputError(f"input.format can't be {name!r}. {suggestion(name, allowed)}")


def format_of(plain_name: str, *, is_named_directly: bool) -> str | None:
    """The format that a lower-case file name stands for, once any suffix for compression is off.

    A name with no extension, or with a language's, is plain text only if the user named that very file.
    """
    _, extension = os.path.splitext(plain_name)
    suffix = _PAGE_RANGE.sub("", extension)
    if _WIKIEXTRACTOR_NAME.fullmatch(plain_name):
        return "wikiextractor"
    if suffix in BY_SUFFIX:
        return BY_SUFFIX[suffix]
    may_be_plain_text = not suffix or _LANGUAGE_SUFFIX.fullmatch(suffix)
    if is_named_directly and may_be_plain_text:
        return "txt"
    return None


def is_project_page(plain_name: str) -> bool:
    return bool(_PROJECT_PAGE.fullmatch(plain_name))


def module_of(name: str) -> ModuleType:
    file_format = FORMATS[name]
    if not file_format.is_installed():
        raise missing_extra("formats", f"Reading {name}")
    return importlib.import_module(file_format.module)
