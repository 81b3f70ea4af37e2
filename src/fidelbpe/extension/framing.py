"""The ids that go around each document of a token shard, as the tokenizer's own library gives them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fidelbpe.errors import InputError
from fidelbpe.extension import base_files, completing, stock_loading
from fidelbpe.tokenizer import Tokenizer, loading
from fidelbpe.tokenizer.backends import JsonBackend

# What `AutoTokenizer` reads beside the model's own file.
COMPANIONS = (*loading.COMPANIONS, base_files.ADDED_TOKENS, base_files.MODEL_CONFIG)
_ANY_TEXT = "a"


@dataclass(frozen=True)
class Framing:
    start_ids: list[int]  # Before each document. As a rule this is the BOS, or nothing.
    eos_id: int
    vocab_size: int  # With any special tokens that only a config file names.


def of(tokenizer: Tokenizer, files: Mapping[str, bytes], *, bos: bool | None, name: str) -> Framing:
    """`bos` says whether a document starts with the BOS. With None, it starts as the tokenizer's `encode` starts it."""
    auto_tokenizer = completing.as_transformers_loads_it(files)
    is_eos_only_in_config = "eos" in tokenizer.roles and tokenizer.eos_id is None
    if auto_tokenizer is None and is_eos_only_in_config and stock_loading.is_installed():
        auto_tokenizer = stock_loading.auto_tokenizer(files)

    if auto_tokenizer is None:
        start_ids = _start_by_template(tokenizer)
        bos_id = tokenizer.bos_id
        eos_id = tokenizer.eos_id
        vocab_size = tokenizer.vocab_size
    else:
        start_ids = _start_by_class(auto_tokenizer)
        bos_id = _first_known(auto_tokenizer.bos_token_id, auto_tokenizer.cls_token_id)
        eos_id = _first_known(auto_tokenizer.eos_token_id, auto_tokenizer.sep_token_id)
        vocab_size = max(len(auto_tokenizer), tokenizer.vocab_size)

    if eos_id is None:
        raise InputError(f"{name} has no EOS token to put after each document.")
    if bos is False:
        start_ids = []
    if bos is True and not start_ids:
        if bos_id is None:
            raise InputError(f"{name} has no BOS token, which tokenize.bos asks for.")
        start_ids = [bos_id]
    return Framing(start_ids=start_ids, eos_id=eos_id, vocab_size=vocab_size)


def _start_by_template(tokenizer: Tokenizer) -> list[int]:
    """What tokenizer.json puts before a text. SentencePiece's `encode` puts nothing."""
    if not isinstance(tokenizer.backend, JsonBackend):
        return []
    encoding = tokenizer.backend.stock.encode(_ANY_TEXT, add_special_tokens=True)
    return _before_the_text(encoding.ids, is_added=encoding.special_tokens_mask)


def _start_by_class(auto_tokenizer: Any) -> list[int]:
    encoding = auto_tokenizer(_ANY_TEXT, return_special_tokens_mask=True)
    return _before_the_text(encoding["input_ids"], is_added=encoding["special_tokens_mask"])


def _before_the_text(ids: list[int], *, is_added: list[int]) -> list[int]:
    if all(is_added):  # The tokenizer drops the letter. Of two added tokens the second ends the text.
        return ids[:1] if len(ids) > 1 else []
    text_start = is_added.index(0)
    return ids[:text_start]


def _first_known(*ids: int | None) -> int | None:
    known_ids = [token_id for token_id in ids if token_id is not None]
    return known_ids[0] if known_ids else None
