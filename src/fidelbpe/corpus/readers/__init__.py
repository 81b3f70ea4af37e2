"""The formats that a corpus may have. To add one, write a module with a `read` and list it here."""

import importlib
from typing import TYPE_CHECKING, NamedTuple

from fidelbpe.errors import InputError, suggestion

if TYPE_CHECKING:
    from fidelbpe.corpus.records import Reader


class Format(NamedTuple):
    module: str  # By name, so that a run loads only the libraries of the formats that it meets.
    suffixes: tuple[str, ...]


FORMATS = {
    "txt": Format("fidelbpe.corpus.readers.text", (".txt",)),
    "json": Format("fidelbpe.corpus.readers.json", (".json",)),
    "jsonl": Format("fidelbpe.corpus.readers.json", (".jsonl", ".ndjson")),
    "csv": Format("fidelbpe.corpus.readers.delimited", (".csv",)),
    "tsv": Format("fidelbpe.corpus.readers.delimited", (".tsv",)),
    "parquet": Format("fidelbpe.corpus.readers.parquet", (".parquet",)),
}
BY_SUFFIX = {suffix: name for name, found in FORMATS.items() for suffix in found.suffixes}


def check(name: str) -> None:
    if name not in ("auto", *FORMATS):
        raise InputError(f"input.format can't be {name!r}. {suggestion(name, ['auto', *FORMATS])}")


def reader_of(name: str) -> "Reader":
    return importlib.import_module(FORMATS[name].module).read
