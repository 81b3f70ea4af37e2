"""vocab.tsv: the vocabulary for people to read."""

import re

from fidelbpe.text import bytelevel
from fidelbpe.tokenizer.forms.form import Export, Files, Form

FILE = "vocab.tsv"
# A spreadsheet would run such a cell as a formula, or take it for the start of a quotation.
_STARTS_FORMULA = re.compile(r'^( *)([=+@"-])')


def _write(export: Export) -> Files:
    rows = ["id\ttoken\n"]
    for number, token in enumerate(export.backend.vocabulary):
        cell = _STARTS_FORMULA.sub(lambda start: f"{start[1]}<0x{ord(start[2]):02X}>", bytelevel.readable(token))
        rows.append(f"{number}\t{cell}\n")
    return {FILE: "".join(rows).encode()}


FORM = Form((FILE,), _write)
