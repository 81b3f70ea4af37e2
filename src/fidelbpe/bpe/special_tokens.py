"""Special tokens: the defaults, which ones are unsafe, and the templates that put them around a text."""

import itertools
import re
from collections.abc import Sequence

from tokenizers import Tokenizer, processors

from fidelbpe.bpe.count import splitting
from fidelbpe.config.training import Train
from fidelbpe.errors import InputError
from fidelbpe.text import bytelevel
from fidelbpe.tokenizer import roles

DEFAULT = ("<pad>", "<unk>", "<s>", "</s>")
BERT_STYLE = ("[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]")
_TEMPLATE_ROLES = {"none": (), "bos_eos": ("bos", "eos"), "cls_sep": ("cls", "sep")}


def check(tokens: Sequence[str], template: str) -> None:
    """Refuse the tokens that no recipe can take."""
    for position, token in enumerate(tokens):
        if not token or token != token.strip() or not token.isprintable():
            raise InputError(f"Special token {token!r} is empty or has blank or control characters.")
        if re.search(r"[>\]][, ]+[<\[]", token):
            raise InputError(f"Special token {token!r} looks like several. Write a list, as in ['<s>', '</s>'].")
        if token in tokens[:position]:
            raise InputError(f"Special token {token!r} is listed twice.")
    for role in _TEMPLATE_ROLES[template]:
        require(tokens, role)


def require(tokens: Sequence[str], role: str) -> None:
    if role not in roles.by_name(tokens):
        raise InputError(f"train.special_tokens lacks a token for {role}, such as <{role}>.")


def check_byte_level(tokens: Sequence[str], pattern: str) -> None:
    """Refuse the tokens that a byte-level tokenizer with this splitting rule would mistake for text."""
    for token in tokens:
        if bytelevel.unspell(token) not in (None, token.encode()):
            raise InputError(
                f"Special token {token!r} would decode wrongly, as its letters stand for bytes. Use ASCII."
            )
    check_not_learnable(tokens, pattern)


def check_not_learnable(tokens: Sequence[str], pattern: str) -> None:
    for token in tokens:
        if splitting.is_one_piece(token, pattern):
            raise InputError(f"Special token {token!r} could collide with a learned token. Use a form such as <name>.")


def reserve(tokenizer: Tokenizer, settings: Train) -> int:
    """Add the reserved tokens at the last ids, and more up to a multiple of `pad_to`. Returns how many in all."""
    count = settings.reserved_tokens + -(tokenizer.get_vocab_size() + settings.reserved_tokens) % settings.pad_to
    names = (f"<|reserved_{number}|>" for number in itertools.count())
    return tokenizer.add_special_tokens(
        list(itertools.islice((name for name in names if tokenizer.token_to_id(name) is None), count))
    )


def unknown_id(tokens: Sequence[str], otherwise: int) -> int:
    unknown = roles.by_name(tokens).get("unk")
    return tokens.index(unknown) if unknown else otherwise


def add_template(tokenizer: Tokenizer, tokens: Sequence[str], template: str) -> None:
    if template == "none":
        return
    first, last = (roles.by_name(tokens)[role] for role in _TEMPLATE_ROLES[template])
    second = f"{first}:1 $B:1" if template == "bos_eos" else "$B:1"
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{first} $A {last}",
        pair=f"{first} $A {last} {second} {last}:1",
        special_tokens=[(token, tokens.index(token)) for token in (first, last)],
    )
