"""Which of a base's tokens each token of another tokenizer is, or is spelled with. A model's rows follow this map."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from fidelbpe.extension import appending
from fidelbpe.text import bytelevel
from fidelbpe.tokenizer.backends import SPACE_MARK, JsonBackend

_BYTE_PIECE = re.compile(r"<0x[0-9A-F]{2}>")


@dataclass(frozen=True)
class TokenMap:
    """A token's *pieces* are the base's tokens that spell it."""

    base_size: int
    old_ids: list[int | None]  # For each id, the base's id of the same token, or None if the base lacks it.
    pieces: dict[int, list[int]]  # For each id that the base lacks.

    @property
    def size(self) -> int:
        return len(self.old_ids)

    @cached_property
    def keeps_ids(self) -> bool:
        """Whether the tokenizer only adds tokens after the base's."""
        return self.old_ids[: self.base_size] == list(range(self.base_size))

    @cached_property
    def new_ids(self) -> dict[int, int]:
        """By the base's ids, for the tokens that both have."""
        return {old_id: new_id for new_id, old_id in enumerate(self.old_ids) if old_id is not None}


def size_of(tokenizer: JsonBackend) -> int:
    """One more than its highest id. That is more than it has tokens if its ids have gaps."""
    return appending.next_id(appending.ids_of(tokenizer.document))


def grew_from(tokenizer: JsonBackend, base: JsonBackend) -> bool:
    """Whether every token of the base has the same id in the tokenizer."""
    return appending.ids_of(base.document).items() <= appending.ids_of(tokenizer.document).items()


def of_extension(extension: JsonBackend, base: JsonBackend) -> TokenMap:
    """The map of a tokenizer that grew from the base."""
    base_size = size_of(base)
    pieces = {}
    for token_id in range(base_size, size_of(extension)):
        pieces[token_id] = _pieces_of_spelling(extension.spelling(token_id) or "", base)
    old_ids: list[int | None] = list(range(base_size))
    old_ids += [None] * len(pieces)
    return TokenMap(base_size, old_ids, pieces)


def of_another(tokenizer: JsonBackend, base: JsonBackend, *, stand_ins: Mapping[str, str]) -> TokenMap:
    """The map of any tokenizer. `stand_ins` has its special token for each of the base's."""
    old_id_of_special = {stand_in: base.stock.token_to_id(token) for token, stand_in in stand_ins.items()}
    old_id_of_text = _ids_by_text(base)

    old_ids = []
    pieces = {}
    for token_id in range(size_of(tokenizer)):
        spelling = tokenizer.spelling(token_id) or ""
        text = text_of(tokenizer, token_id)
        old_id = old_id_of_special.get(spelling) if spelling in tokenizer.specials else old_id_of_text.get(text)
        old_ids.append(old_id)
        if old_id is None:
            pieces[token_id] = _pieces_of_text(text, base)
    return TokenMap(size_of(base), old_ids, pieces)


def text_of(tokenizer: JsonBackend, token_id: int) -> bytes:
    """The text that a token stands for, in any family. One that starts a word has a space before it."""
    text = tokenizer.token(token_id)
    continuation = _continuation_mark(tokenizer).encode()
    if not continuation or tokenizer.spelling(token_id) in tokenizer.specials:
        return text
    if text.startswith(continuation):
        return text.removeprefix(continuation)
    return b" " + text


def _continuation_mark(tokenizer: JsonBackend) -> str:
    """WordPiece's "##", or else an empty string."""
    return tokenizer.document["model"].get("continuing_subword_prefix") or ""


def _ids_by_text(tokenizer: JsonBackend) -> dict[bytes, int]:
    ids: dict[bytes, int] = {}
    for spelling, token_id in appending.ids_of(tokenizer.document).items():
        text = text_of(tokenizer, token_id)
        # "A" and "<0x41>" stand for the same text, and a model has learned only the first.
        is_spare_byte = text in ids and _BYTE_PIECE.fullmatch(spelling)
        if spelling not in tokenizer.specials and not is_spare_byte:
            ids[text] = token_id
    return ids


def _pieces_of_text(text: bytes, base: JsonBackend) -> list[int]:
    if base.is_byte_level:
        return _pieces_of_spelling(bytelevel.spell(text), base)
    if bytelevel.is_partial(text):
        byte_ids = [base.stock.token_to_id(f"<0x{byte:02X}>") for byte in text]
        return [byte_id for byte_id in byte_ids if byte_id is not None]
    if text.startswith(b" "):
        # The base puts its own mark on the start of a word, and may lowercase it.
        [ids] = base.encode([text.decode().removeprefix(" ")], allow_special=False)
        return ids
    if _continuation_mark(base):
        return _pieces_inside_a_word(text.decode(), base)
    return _pieces_of_spelling(text.decode().replace(" ", SPACE_MARK), base)


def _pieces_of_spelling(spelling: str, base: JsonBackend) -> list[int]:
    """`spelling` is written as the base writes its own tokens."""
    continuation = _continuation_mark(base)
    if continuation and spelling.startswith(continuation):
        return _pieces_inside_a_word(spelling.removeprefix(continuation), base)
    return [piece.id for piece in base.stock.model.tokenize(spelling)]


def _pieces_inside_a_word(text: str, base: JsonBackend) -> list[int]:
    """WordPiece splits only whole words, so "ab" is split as "0ab", into "0", "##a", "##b", and "0" is dropped."""
    [ids] = base.encode([f"0{text}"], allow_special=False)
    # A word that the base can't spell comes back as one unknown token, which is kept.
    return ids[1:] if len(ids) > 1 else ids
