"""Special tokens: the defaults, the role that each plays, and which ones are unsafe."""

import re
from collections.abc import Sequence

from tokenizers import Regex, Tokenizer, pre_tokenizers, processors

from fidelbpe import bytelevel
from fidelbpe.bpe import splitting

DEFAULT = ("<pad>", "<unk>", "<s>", "</s>")
_BERT_STYLE = ("[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]")
_ROLE_NAMES = {
    "pad": ("pad",),
    "unk": ("unk",),
    "bos": ("s", "bos", "startoftext", "begin_of_text"),
    "eos": ("/s", "eos", "endoftext", "end_of_text"),
    "cls": ("cls",),
    "sep": ("sep",),
    "mask": ("mask",),
}
_TEMPLATE_ROLES = {"none": (), "bos_eos": ("bos", "eos"), "cls_sep": ("cls", "sep")}


def chosen(recipe: str, asked: Sequence[str] | None, template: str) -> tuple[str, ...]:
    if asked is not None:
        return tuple(asked)
    return _BERT_STYLE if recipe == "char" or template == "cls_sep" else DEFAULT


def roles(tokens: Sequence[str]) -> dict[str, str]:
    """Which token plays each role, going by its name: "<s>" and "[BOS]" are both `bos`."""
    named = {token.strip("<>[]|").lower(): token for token in reversed(tokens)}
    return {role: named[name] for role, names in _ROLE_NAMES.items() for name in names[::-1] if name in named}


def check(tokens: Sequence[str], recipe: str, digits: str, template: str) -> None:
    for position, token in enumerate(tokens):
        if not token or token != token.strip() or not token.isprintable():
            raise ValueError(f"special token {token!r} is empty or has blank or control characters")
        if re.search(r"[>\]][, ]+[<\[]", token):
            raise ValueError(f"special token {token!r} looks like several. Write a list, as in ['<s>', '</s>']")
        if token in tokens[:position]:
            raise ValueError(f"special token {token!r} is listed twice")
        if recipe not in ("char", "sentencepiece"):
            _check_byte_level(token, splitting.pattern_of(recipe, digits))
    if recipe == "sentencepiece" and (tuple(tokens[:4]) != DEFAULT or template != "none"):
        raise ValueError(f"sentencepiece takes no template, and special tokens that start {' '.join(DEFAULT)}")
    for role in (*_TEMPLATE_ROLES[template], *(["unk"] if recipe == "char" else [])):
        if role not in roles(tokens):
            raise ValueError(f"train.special_tokens lacks a token for {role}, such as <{role}>")


def _check_byte_level(token: str, pattern: str) -> None:
    if bytelevel.unspell(token) not in (None, token.encode()):
        raise ValueError(f"special token {token!r} would decode wrongly, as its letters stand for bytes. Use ASCII")
    pieces = pre_tokenizers.Split(Regex(pattern), "isolated").pre_tokenize_str(token)
    if len(pieces) == 1:
        raise ValueError(f"special token {token!r} could collide with a learned token. Use a form such as <name>")


def add_template(tokenizer: Tokenizer, tokens: Sequence[str], template: str) -> None:
    if template == "none":
        return
    first, last = (roles(tokens)[role] for role in _TEMPLATE_ROLES[template])
    second = f"{first}:1 $B:1" if template == "bos_eos" else "$B:1"
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{first} $A {last}",
        pair=f"{first} $A {last} {second} {last}:1",
        special_tokens=[(token, tokens.index(token)) for token in (first, last)],
    )
