"""Special tokens: the defaults, which ones are unsafe, and the templates that put them around a text."""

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

# For each value of `train.template`, the roles of the tokens that open and close a text.
_TEMPLATE_ROLES = {"none": (), "bos_eos": ("bos", "eos"), "cls_sep": ("cls", "sep")}
# Where one token closes and the next opens, as in "<s>, </s>".
_SEVERAL_TOKENS = re.compile(r"[>\]][, ]+[<\[]")


def check(tokens: Sequence[str], template: str) -> None:
    """Refuse the tokens that no recipe can take."""
    for position, token in enumerate(tokens):
        has_blank_or_control = token != token.strip() or not token.isprintable()
        if not token or has_blank_or_control:
            raise InputError(f"Special token {token!r} is empty or has blank or control characters.")
        if _SEVERAL_TOKENS.search(token):
            raise InputError(f"Special token {token!r} looks like several. Write a list, as in ['<s>', '</s>'].")
        if token in tokens[:position]:
            raise InputError(f"Special token {token!r} is listed twice.")
    for role in _TEMPLATE_ROLES[template]:
        check_has_role(tokens, role)


def check_has_role(tokens: Sequence[str], role: str) -> None:
    if role not in roles.by_name(tokens):
        raise InputError(f"train.special_tokens lacks a token for {role}, such as <{role}>.")


def check_byte_level(tokens: Sequence[str], pattern: str) -> None:
    """Refuse the tokens that a byte-level tokenizer with this splitting rule would mistake for text."""
    for token in tokens:
        # In the byte alphabet "é" stands for the one byte E9, so "<é>" would not decode as itself.
        read_as_bytes = bytelevel.unspell(token)
        if read_as_bytes is not None and read_as_bytes != token.encode():
            raise InputError(
                f"Special token {token!r} would decode wrongly, as its letters stand for bytes. Use ASCII."
            )
    check_not_learnable(tokens, pattern)


def check_not_learnable(tokens: Sequence[str], pattern: str) -> None:
    """A token that the splitting rule cuts in two can never be learned from text, so only those are safe."""
    for token in tokens:
        if splitting.is_one_piece(token, pattern=pattern):
            raise InputError(f"Special token {token!r} could collide with a learned token. Use a form such as <name>.")


def reserve(tokenizer: Tokenizer, settings: Train) -> int:
    """Add the reserved tokens at the last ids, and more up to a multiple of `pad_to`. Returns how many in all."""
    unpadded_size = tokenizer.get_vocab_size() + settings.reserved_tokens
    padding = -unpadded_size % settings.pad_to  # The distance to the next multiple: -1000 % 64 is 24.
    names: list[str] = []
    number = 0
    while len(names) < settings.reserved_tokens + padding:
        name = f"<|reserved_{number}|>"
        if tokenizer.token_to_id(name) is None:
            names.append(name)
        number += 1
    return tokenizer.add_special_tokens(names)


def add_template(tokenizer: Tokenizer, tokens: Sequence[str], template: str) -> None:
    """Have stock libraries put tokens around each text. `tokens` are the special ones, which have the first ids."""
    if template == "none":
        return
    opening_role, closing_role = _TEMPLATE_ROLES[template]
    token_by_role = roles.by_name(tokens)
    opening = token_by_role[opening_role]
    closing = token_by_role[closing_role]

    # $A and $B stand for the two texts of a pair, and :1 gives a part the second text's type id.
    first_text = f"{opening} $A {closing}"
    second_text = f"$B:1 {closing}:1"
    if template == "bos_eos":
        second_text = f"{opening}:1 {second_text}"
    tokenizer.post_processor = processors.TemplateProcessing(
        single=first_text,
        pair=f"{first_text} {second_text}",
        special_tokens=[(opening, tokens.index(opening)), (closing, tokens.index(closing))],
    )
