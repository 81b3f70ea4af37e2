"""The three forms that list the vocabulary, with a token on each line."""

import re

from fidelbpe.text import bytelevel
from fidelbpe.tokenizer.backends import SentencePieceBackend
from fidelbpe.tokenizer.forms.form import Export, Files, Form

_READABLE_LIST = "vocab.tsv"
_SENTENCEPIECE_LIST = "tokenizer.vocab"
_WORDPIECE_LIST = "vocab.txt"
# A spreadsheet would run a cell that starts so as a formula, or take it for the start of a quotation.
_FORMULA_START = re.compile(r'(?P<spaces> *)(?P<sign>[=+@"-])')


def _write_readable(export: Export) -> Files:
    """For people: each id, its token, and its count in the training text where that is known."""
    backend = export.backend
    counts = backend.counts or [None] * backend.size
    lines = ["id\ttoken\tcount\n"]
    for token_id, token, count in zip(range(backend.size), backend.vocabulary, counts, strict=True):
        token_cell = _safe_in_a_spreadsheet(bytelevel.readable(token))
        count_cell = "" if count is None else count
        lines.append(f"{token_id}\t{token_cell}\t{count_cell}\n")
    return {_READABLE_LIST: "".join(lines).encode()}


def _safe_in_a_spreadsheet(cell: str) -> str:
    """Show the sign that would start a formula as its byte: "=A1" becomes "<0x3D>A1"."""
    start = _FORMULA_START.match(cell)
    if not start:
        return cell
    sign_byte = ord(start["sign"])
    rest = cell[start.end() :]
    return f"{start['spaces']}<0x{sign_byte:02X}>{rest}"


def _write_sentencepiece(export: Export) -> Files:
    """Each piece and its score, as SentencePiece's own trainer writes them beside a model."""
    backend = export.backend
    if not isinstance(backend, SentencePieceBackend):
        return {}
    lines = []
    for token_id in range(backend.size):
        piece = bytelevel.readable(backend.stock.id_to_piece(token_id))
        score = backend.stock.get_score(token_id)
        lines.append(f"{piece}\t{score:g}\n")
    return {_SENTENCEPIECE_LIST: "".join(lines).encode()}


def _write_wordpiece(export: Export) -> Files:
    """The tokens alone, as BERT was released."""
    if not export.has_model_type("WordPiece"):
        return {}
    backend = export.backend
    lines = [f"{backend.spelling(token_id)}\n" for token_id in range(backend.size)]
    return {_WORDPIECE_LIST: "".join(lines).encode()}


READABLE_FORM = Form(names=(_READABLE_LIST,), write=_write_readable)
SENTENCEPIECE_FORM = Form(names=(_SENTENCEPIECE_LIST,), write=_write_sentencepiece)
WORDPIECE_FORM = Form(names=(_WORDPIECE_LIST,), write=_write_wordpiece)
