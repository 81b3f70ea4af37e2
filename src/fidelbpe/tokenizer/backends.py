"""The two kinds of model behind a Tokenizer: a tokenizer.json, and a SentencePiece model."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import tokenizers

from fidelbpe.errors import missing_extra
from fidelbpe.text import bytelevel

JSON_FILE, SENTENCEPIECE_FILE = "tokenizer.json", "tokenizer.model"


class JsonBackend:
    filename = JSON_FILE
    counts: Sequence[int | None] | None = None  # Of each token in the training text, if it was trained just now.

    def __init__(self, stock: tokenizers.Tokenizer) -> None:
        self.stock = stock
        self.size: int = stock.get_vocab_size()
        self._added = stock.get_added_tokens_decoder()
        self.specials = {token.content: number for number, token in sorted(self._added.items()) if token.special}
        self.is_byte_level = isinstance(stock.decoder, tokenizers.decoders.ByteLevel)
        takes_text_as_it_is = stock.normalizer is None and stock.pre_tokenizer is None
        self.has_all_bytes = self.is_byte_level or (takes_text_as_it_is and stock.token_to_id("<0xFF>") is not None)
        if stock.padding or stock.truncation:
            self._saved = stock.to_str(pretty=True)  # The file keeps them, though our calls have their own.
        without_limits(stock)
        stock.encode_special_tokens = True

    @cached_property
    def _saved(self) -> str:
        return self.stock.to_str(pretty=True)

    @cached_property
    def data(self) -> bytes:
        """The tokenizer.json. Merges are strings where they can be, since tokenizers 0.19 reads no pairs."""
        head, has_merges, _ = self._saved.partition('\n    "merges": [\n')
        merges = [f"{left} {right}" for left, right in self.document["model"].get("merges", ())]
        if not has_merges or any(merge.count(" ") > 1 for merge in merges):
            return self._saved.encode()
        listed = json.dumps(merges, ensure_ascii=False, separators=(",\n      ", ":"))[1:-1]
        return f"{head}{has_merges}      {listed}\n    ]\n  }}\n}}".encode()

    @cached_property
    def document(self) -> dict[str, Any]:
        """The tokenizer.json, parsed, with its merges as pairs. It is shared, so change only a copy."""
        return json.loads(self._saved)

    @cached_property
    def vocabulary(self) -> list[bytes]:
        return list(map(self.token, range(self.size)))

    @cached_property
    def _reading_specials(self) -> tokenizers.Tokenizer:
        """A copy, since switching the flag on one object would not be safe between threads."""
        return without_limits(tokenizers.Tokenizer.from_buffer(self.data))

    def encode(self, texts: Sequence[str], allow_special: bool) -> list[list[int]]:
        stock = self._reading_specials if allow_special else self.stock
        return [encoding.ids for encoding in stock.encode_batch_fast(texts, add_special_tokens=False)]

    def offsets(self, text: str) -> list[tuple[int, int]]:
        return self.stock.encode(text, add_special_tokens=False).offsets

    def decode(self, ids: Sequence[int]) -> str:
        return self.stock.decode(ids, skip_special_tokens=False)

    def spelling(self, number: int) -> str | None:
        return self.stock.id_to_token(number) if 0 <= number < 2**32 else None

    def token(self, number: int) -> bytes:
        """The bytes of text that the token stands for."""
        spelled = self.spelling(number) or ""
        if self.is_byte_level:
            return (None if number in self._added else bytelevel.unspell(spelled)) or spelled.encode()
        return (
            spelled.encode() if spelled in self.specials else _from_piece(spelled, "▁" if self.has_all_bytes else " ")
        )

    def unreachable(self) -> int | None:
        """How many tokens the merges never produce. Other kinds of model have no such tokens to count."""
        model = self.stock.model
        if not isinstance(model, tokenizers.models.BPE) or model.end_of_word_suffix or model.continuing_subword_prefix:
            return None
        learned = self.stock.get_vocab(with_added_tokens=False)
        return sum(
            number not in self._added and not _BYTE_PIECE.fullmatch(token) and len(model.tokenize(token)) != 1
            for token, number in learned.items()
        )


class SentencePieceBackend:
    filename = SENTENCEPIECE_FILE
    is_byte_level = has_all_bytes = False
    counts: Sequence[int | None] | None = None

    def __init__(self, data: bytes) -> None:
        try:
            from sentencepiece import SentencePieceProcessor
        except ImportError:
            raise missing_extra("sentencepiece", "A SentencePiece model") from None
        self.data = data
        self.stock = stock = SentencePieceProcessor()
        stock.load_from_serialized_proto(data)
        self.size: int = stock.get_piece_size()
        self.specials: dict[str, int] = {
            stock.id_to_piece(number): number
            for number in range(self.size)
            if stock.is_control(number) or stock.is_unknown(number)
        }

    @cached_property
    def vocabulary(self) -> list[bytes]:
        return list(map(self.token, range(self.size)))

    def encode(self, texts: Sequence[str], allow_special: bool) -> list[list[int]]:
        if not allow_special:
            return self.stock.encode(list(texts))
        pattern = re.compile(f"({'|'.join(map(re.escape, self.specials))})")
        return [[number for part in pattern.split(text) for number in self._part(part)] for text in texts]

    def _part(self, part: str) -> list[int]:
        return [self.specials[part]] if part in self.specials else self.stock.encode(part)

    def offsets(self, text: str) -> list[tuple[int, int]]:
        return [tuple(span) for span in self.stock.encode(text, out_type="offset_mapping")["offsets"]]

    def decode(self, ids: Sequence[int]) -> str:
        return self.stock.decode(list(ids))

    def spelling(self, number: int) -> str | None:
        return self.stock.id_to_piece(number) if 0 <= number < self.size else None

    def token(self, number: int) -> bytes:
        return _from_piece(self.spelling(number) or "")

    def unreachable(self) -> int | None:
        return None


Backend = JsonBackend | SentencePieceBackend
_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")


def of(model: tokenizers.Tokenizer | bytes) -> Backend:
    return SentencePieceBackend(model) if isinstance(model, bytes) else JsonBackend(model)


def without_limits(stock: tokenizers.Tokenizer) -> tokenizers.Tokenizer:
    stock.no_padding()
    stock.no_truncation()
    return stock


def _from_piece(piece: str, for_marker: str = " ") -> bytes:
    byte = _BYTE_PIECE.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else piece.replace("▁", for_marker).encode()
