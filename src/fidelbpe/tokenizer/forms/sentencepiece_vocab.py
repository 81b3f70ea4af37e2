"""tokenizer.vocab, which SentencePiece's own trainer writes beside a model."""

from fidelbpe.text.bytelevel import readable
from fidelbpe.tokenizer.backends import SentencePieceBackend
from fidelbpe.tokenizer.forms.form import Export, Files, Form

FILE = "tokenizer.vocab"


def _write(export: Export) -> Files:
    if not isinstance(export.backend, SentencePieceBackend):
        return {}
    stock = export.backend.stock
    rows = (
        f"{readable(stock.id_to_piece(number))}\t{stock.get_score(number):g}\n" for number in range(export.backend.size)
    )
    return {FILE: "".join(rows).encode()}


FORM = Form((FILE,), _write)
