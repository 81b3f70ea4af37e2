"""The two kinds of model behind a Tokenizer: a tokenizer.json, and a SentencePiece model.

Both have the same attributes and methods. `stock` is the object of the library that runs the model. A token's
*spelling* is how the model's file writes it, such as "Ġa" or "▁a"; the *token* is the bytes of text behind that.
"""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import tokenizers

from fidelbpe.errors import missing_extra
from fidelbpe.text import bytelevel

JSON_FILE = "tokenizer.json"
SENTENCEPIECE_FILE = "tokenizer.model"

SPACE_MARK = "▁"  # SentencePiece's spelling of a space.
_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")  # Its spelling of a single byte.
_ID_LIMIT = 2**32  # `tokenizers` overflows on an id from here on.
# How `tokenizers` lays out the merges, which end its file.
_BEFORE_MERGES = '\n    "merges": [\n'
_MERGE_INDENT = "      "
_AFTER_MERGES = "\n    ]\n  }\n}"


class JsonBackend:
    filename = JSON_FILE
    counts: Sequence[int | None] | None = None  # Of each token in the training text, if it was trained just now.

    def __init__(self, stock: tokenizers.Tokenizer) -> None:
        self.stock = stock
        self.size: int = stock.get_vocab_size()
        self._added_tokens = stock.get_added_tokens_decoder()
        self.specials: dict[str, int] = {}
        for token_id, token in sorted(self._added_tokens.items()):
            if token.special:
                self.specials[token.content] = token_id
        self.special_ids = frozenset(self.specials.values())
        self.is_byte_level = isinstance(stock.decoder, tokenizers.decoders.ByteLevel)
        self.has_all_bytes = self.is_byte_level or _has_lossless_byte_fallback(stock)

        if stock.padding or stock.truncation:
            # The saved file must keep these settings, so the cached property is filled before they are turned off.
            self._json_text = stock.to_str(pretty=True)
        _turn_off_padding_and_truncation(stock)
        stock.encode_special_tokens = True  # This makes "<s>" in a text encode as ordinary text.

    @cached_property
    def _json_text(self) -> str:
        return self.stock.to_str(pretty=True)

    @cached_property
    def document(self) -> dict[str, Any]:
        """The tokenizer.json, parsed, with its merges as pairs. It is shared, so change only a copy."""
        return json.loads(self._json_text)

    @cached_property
    def data(self) -> bytes:
        """The tokenizer.json. Merges are written "a b" where they can be, since tokenizers 0.19 reads no pairs."""
        head, has_merges, _ = self._json_text.partition(_BEFORE_MERGES)
        if not has_merges:
            return self._json_text.encode()
        merges = [f"{left} {right}" for left, right in self.document["model"]["merges"]]
        has_token_with_space = any(merge.count(" ") > 1 for merge in merges)
        if has_token_with_space:
            return self._json_text.encode()
        # Only the merges are written anew, so that the rest stays as `tokenizers` wrote it.
        between_merges = f",\n{_MERGE_INDENT}"
        json_list = json.dumps(merges, ensure_ascii=False, separators=(between_merges, ":"))
        merge_lines = _MERGE_INDENT + json_list.removeprefix("[").removesuffix("]")
        return f"{head}{_BEFORE_MERGES}{merge_lines}{_AFTER_MERGES}".encode()

    @cached_property
    def vocabulary(self) -> list[bytes]:
        return [self.token(token_id) for token_id in range(self.size)]

    @cached_property
    def _stock_allowing_specials(self) -> tokenizers.Tokenizer:
        """A copy that reads "<s>" as the special token. Switching `stock` back and forth would not be thread-safe."""
        copy = tokenizers.Tokenizer.from_buffer(self.data)
        _turn_off_padding_and_truncation(copy)
        return copy

    def encode(self, texts: Sequence[str], allow_special: bool) -> list[list[int]]:
        stock = self._stock_allowing_specials if allow_special else self.stock
        encodings = stock.encode_batch_fast(texts, add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def offsets(self, text: str) -> list[tuple[int, int]]:
        return self.stock.encode(text, add_special_tokens=False).offsets

    def decode(self, ids: Sequence[int]) -> str:
        return self.stock.decode(ids, skip_special_tokens=False)

    def spelling(self, token_id: int) -> str | None:
        """None if there is no such id."""
        if 0 <= token_id < _ID_LIMIT:
            return self.stock.id_to_token(token_id)
        return None

    def id_of(self, spelling: str) -> int | None:
        return self.stock.token_to_id(spelling)

    @property
    def unknown_id(self) -> int | None:
        """The id that the model gives for text that it has no token for."""
        model = self.document["model"]
        if model.get("unk_token"):
            return self.id_of(model["unk_token"])
        return model.get("unk_id")  # Unigram names it by its id.

    def token(self, token_id: int) -> bytes:
        """The bytes of text that the token stands for."""
        spelling = self.spelling(token_id) or ""
        if self.is_byte_level:
            # An added token is written as plain text, and not in the byte alphabet.
            if token_id in self._added_tokens:
                return spelling.encode()
            unspelled = bytelevel.unspell(spelling)
            if unspelled is None:  # It has a letter outside the byte alphabet, so it is plain text too.
                return spelling.encode()
            return unspelled
        if spelling in self.specials:
            return spelling.encode()
        # A model with all bytes takes text as it is, so for it "▁" is a character like any other.
        return _bytes_of_piece(spelling, marks_spaces=not self.has_all_bytes)

    def unreachable(self) -> int | None:
        """How many tokens the merges never produce. None for any model but a plain BPE."""
        model = self.stock.model
        if not isinstance(model, tokenizers.models.BPE):
            return None
        if model.end_of_word_suffix or model.continuing_subword_prefix:
            return None
        count = 0
        for spelling, token_id in self.stock.get_vocab(with_added_tokens=False).items():
            if token_id in self._added_tokens or _BYTE_PIECE.fullmatch(spelling):
                continue
            encodes_as_one_token = len(model.tokenize(spelling)) == 1
            if not encodes_as_one_token:
                count += 1
        return count


class SentencePieceBackend:
    filename = SENTENCEPIECE_FILE
    is_byte_level = False
    has_all_bytes = False
    counts: Sequence[int | None] | None = None

    def __init__(self, data: bytes) -> None:
        try:
            from sentencepiece import SentencePieceProcessor
        except ImportError:
            raise missing_extra("sentencepiece", "A SentencePiece model") from None
        stock = SentencePieceProcessor()
        stock.load_from_serialized_proto(data)
        self.stock = stock
        self.data = data
        self.size: int = stock.get_piece_size()
        self.specials: dict[str, int] = {}
        for token_id in range(self.size):
            if stock.is_control(token_id) or stock.is_unknown(token_id):
                self.specials[stock.id_to_piece(token_id)] = token_id
        self.special_ids = frozenset(self.specials.values())

    @cached_property
    def vocabulary(self) -> list[bytes]:
        return [self.token(token_id) for token_id in range(self.size)]

    def encode(self, texts: Sequence[str], allow_special: bool) -> list[list[int]]:
        if not allow_special:
            return self.stock.encode(list(texts))
        return [self._encode_with_specials(text) for text in texts]

    def _encode_with_specials(self, text: str) -> list[int]:
        """SentencePiece never reads a special token from text, so the text is split around them."""
        ids = []
        for part in self._special_token_pattern.split(text):
            if part in self.specials:
                ids.append(self.specials[part])
            else:
                ids += self.stock.encode(part)
        return ids

    @cached_property
    def _special_token_pattern(self) -> re.Pattern[str]:
        any_special = "|".join(re.escape(token) for token in self.specials)
        return re.compile(f"({any_special})")  # The group makes `split` keep the tokens.

    def offsets(self, text: str) -> list[tuple[int, int]]:
        encoding = self.stock.encode(text, out_type="offset_mapping")
        return [(start, end) for start, end in encoding["offsets"]]

    def decode(self, ids: Sequence[int]) -> str:
        return self.stock.decode(list(ids))

    def spelling(self, token_id: int) -> str | None:
        if 0 <= token_id < self.size:
            return self.stock.id_to_piece(token_id)
        return None

    def id_of(self, spelling: str) -> int | None:
        token_id = self.stock.piece_to_id(spelling)  # For a missing piece this is the id of the unknown one.
        return token_id if self.spelling(token_id) == spelling else None

    @property
    def unknown_id(self) -> int | None:
        return self.stock.unk_id()

    def token(self, token_id: int) -> bytes:
        spelling = self.spelling(token_id) or ""
        return _bytes_of_piece(spelling, marks_spaces=True)

    def unreachable(self) -> int | None:
        return None


Backend = JsonBackend | SentencePieceBackend


def of(model: tokenizers.Tokenizer | bytes) -> Backend:
    """The backend for a tokenizer of the `tokenizers` library, or for the bytes of a SentencePiece model."""
    if isinstance(model, bytes):
        return SentencePieceBackend(model)
    return JsonBackend(model)


def _has_lossless_byte_fallback(stock: tokenizers.Tokenizer) -> bool:
    takes_text_as_it_is = stock.normalizer is None and stock.pre_tokenizer is None
    has_byte_pieces = stock.token_to_id("<0xFF>") is not None
    return takes_text_as_it_is and has_byte_pieces


def _turn_off_padding_and_truncation(stock: tokenizers.Tokenizer) -> None:
    """`Tokenizer.encode` pads and cuts by its own arguments."""
    stock.no_padding()
    stock.no_truncation()


def _bytes_of_piece(piece: str, *, marks_spaces: bool) -> bytes:
    """The bytes behind a spelling in SentencePiece's style: "<0x0A>" is a newline, and "▁a" may be " a"."""
    byte_piece = _BYTE_PIECE.fullmatch(piece)
    if byte_piece:
        return bytes.fromhex(byte_piece[1])
    if marks_spaces:
        piece = piece.replace(SPACE_MARK, " ")
    return piece.encode()
