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
    suffixes: tuple[str, ...]
    library: str | None = None  # One that comes with the extra `formats`.

    def is_installed(self) -> bool:
        return not self.library or importlib.util.find_spec(self.library) is not None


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
    "mediawiki": Format("fidelbpe.corpus.read.formats.mediawiki", (), "mwparserfromhell"),
    "html": Format("fidelbpe.corpus.read.formats.html", (".html", ".htm", ".xhtml"), "trafilatura"),
    "warc": Format("fidelbpe.corpus.read.formats.warc", (".warc", ".wet"), "warcio"),
    "docx": Format("fidelbpe.corpus.read.formats.docx", (".docx",), "docx"),
    "xlsx": Format("fidelbpe.corpus.read.formats.xlsx", (".xlsx",), "openpyxl"),
    "zip": Format("fidelbpe.corpus.read.formats.archive", (".zip",)),
    "tar": Format("fidelbpe.corpus.read.formats.archive", (".tar",)),
}
BY_SUFFIX = {suffix: name for name, found in FORMATS.items() for suffix in found.suffixes}
# Parallel corpora name their plain text after its language, as in train.am or dev.tir_Ethi.
_LANGUAGE_SUFFIX = re.compile(
    r"\.(?!md|py|js|sh|db|7z)(?:[a-z]{2}|amh|tir|gez|tig|byn|sgw|orm|som|aar|eng|ewe|fon|ara|fra|swa)(?:[-_][a-z]{2,4})?"
)


def check(name: str) -> None:
    if name not in ("auto", *FORMATS):
        raise InputError(f"input.format can't be {name!r}. {suggestion(name, ['auto', *FORMATS])}")


def format_of(plain_name: str, is_named_directly: bool) -> str | None:
    """The format that a lower-case file name stands for, once any suffix for compression is off."""
    # A part of a wiki's dump is called pages-articles1.xml-p1p41242.
    suffix = re.sub(r"-p\d+p\d+$", "", os.path.splitext(plain_name)[1])
    is_plain_text = is_named_directly and (not suffix or _LANGUAGE_SUFFIX.fullmatch(suffix))
    return BY_SUFFIX.get(suffix, "txt" if is_plain_text else None)


def reader_of(name: str) -> "Reader":
    if not FORMATS[name].is_installed():
        raise missing_extra("formats", f"Reading {name}")
    return importlib.import_module(FORMATS[name].module).read
