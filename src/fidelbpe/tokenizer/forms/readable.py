"""vocab.tsv: the vocabulary for people to read."""

import re

from fidelbpe.text import bytelevel
from fidelbpe.tokenizer.forms.form import Export, Files, Form

FILE = "vocab.tsv"
# A spreadsheet would run such a cell as a formula, or take it for the start of a quotation.
_STARTS_FORMULA = re.compile(r'^( *)([=+@"-])')


def _write(export: Export) -> Files:
    """The count is in the training text, and is empty where it is not known."""
    backend, rows = export.backend, ["id\ttoken\tcount\n"]
    for number, (token, count) in enumerate(
        zip(backend.vocabulary, backend.counts or [None] * backend.size, strict=True)
    ):
        cell = bytelevel.readable(token)
        if start := _STARTS_FORMULA.match(cell):
            cell = f"{start[1]}<0x{ord(start[2]):02X}>{cell[start.end() :]}"
        rows.append(f"{number}\t{cell}\t{'' if count is None else count}\n")
    return {FILE: "".join(rows).encode()}


FORM = Form((FILE,), _write)
