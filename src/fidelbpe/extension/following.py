"""The files with which a model follows a given tokenizer, as `adapt --to` asks.

The model goes on using its own special tokens and chat template. Where the tokenizer lacks one of those tokens, another
of its special tokens is the *stand-in*.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from tokenizers import Tokenizer, processors

from fidelbpe.errors import InputError
from fidelbpe.extension import base_files, mapping, model_tokenizer, stock_loading
from fidelbpe.extension.model_tokenizer import NewTokenizer, ShippedTokenizer
from fidelbpe.storage import versioned
from fidelbpe.storage.versioned import Json
from fidelbpe.tokenizer.backends import JsonBackend
from fidelbpe.tokenizer.loading import CONFIG_FILE

# For each role, the roles whose token can stand in for it. A token with two roles goes by the earlier.
_STAND_IN_ROLES = {
    "eos_token": ("eos_token", "sep_token"),
    "bos_token": ("bos_token", "cls_token"),
    "pad_token": ("pad_token",),
    "unk_token": ("unk_token",),
    "cls_token": ("cls_token", "bos_token"),
    "sep_token": ("sep_token", "eos_token"),
    "mask_token": ("mask_token",),
}
_RESERVED = re.compile(r"<\|reserved_\d+\|>")
# These belong to the model, whatever its tokens are.
_KEPT_SETTINGS = ("model_max_length", "model_input_names", "padding_side", "truncation_side")


def follow(
    target: ShippedTokenizer, base: ShippedTokenizer, *, ids_in_configs: Collection[int], fixed_pad_id: int | None
) -> NewTokenizer:
    """The model's own configs name the `ids_in_configs`, and it counts positions from `fixed_pad_id`."""
    if mapping.grew_from(target.backend, base.backend):
        return _grown(target, base)

    fixed = {} if fixed_pad_id is None else _stand_in_at_same_id(target, base, fixed_pad_id)
    stand_ins = _stand_ins(target, base, needed=_tokens_in_use(base, ids_in_configs), fixed=fixed)
    backend = _with_frame_of(base, target.backend, stand_ins)
    files = model_tokenizer.vocabulary_files(backend)
    files[CONFIG_FILE] = versioned.dumps(_config(target, base, stand_ins))
    token_map = mapping.of_another(backend, base.backend, stand_ins=stand_ins)
    return model_tokenizer.with_list_of_new_tokens(files, token_map)


def _grown(target: ShippedTokenizer, base: ShippedTokenizer) -> NewTokenizer:
    """The model keeps its own settings and chat template, which may be newer than the release that it began with."""
    document = target.backend.document | {"post_processor": base.backend.document["post_processor"]}
    backend = JsonBackend(Tokenizer.from_str(json.dumps(document)))
    files = model_tokenizer.vocabulary_files(backend) | base.companions
    for name in base_files.SENTENCEPIECE_FILES:
        if name in target.shipped:
            files[name] = target.shipped[name]
    return model_tokenizer.of_extension(files, base)


def _tokens_in_use(base: ShippedTokenizer, ids_in_configs: Collection[int]) -> list[str]:
    """The base's special tokens that the model can't do without."""
    tokens = [token for role, token in _roles(base).items() if role != "unk_token"]
    templates = json.dumps(base.auto.chat_template, ensure_ascii=False)
    framing_ids = base.auto("")["input_ids"]
    for token, token_id in base.backend.specials.items():
        if token in templates or token_id in framing_ids or token_id in ids_in_configs:
            tokens.append(token)
    return list(dict.fromkeys(tokens))


def _roles(tokenizer: ShippedTokenizer) -> dict[str, str]:
    named = tokenizer.auto.special_tokens_map
    return {role: named[role] for role in _STAND_IN_ROLES if role in named}


def _stand_in_at_same_id(target: ShippedTokenizer, base: ShippedTokenizer, pad_id: int) -> dict[str, str]:
    stand_in = target.backend.spelling(pad_id) or ""
    if stand_in not in target.backend.specials:
        raise InputError(
            f"The model counts positions from its padding id, {pad_id}, so {target.name} needs a special token there."
        )
    return {base.backend.spelling(pad_id) or "": stand_in}


def _stand_ins(
    target: ShippedTokenizer, base: ShippedTokenizer, *, needed: list[str], fixed: dict[str, str]
) -> dict[str, str]:
    """For each of the base's special tokens, the target's of that name, or else of that role, or a reserved one."""
    stand_ins = dict(fixed)
    _add_namesakes(stand_ins, needed, target)

    target_roles = _roles(target)
    for role, token in _roles(base).items():
        for target_role in _STAND_IN_ROLES[role]:
            stand_in = target_roles.get(target_role)
            if stand_in and token not in stand_ins and stand_in not in stand_ins.values():
                stand_ins[token] = stand_in

    # The tokens that the model can do without come last, so that they take no stand-in that it needs.
    _add_namesakes(stand_ins, base.backend.specials, target)

    lacking = [token for token in needed if token not in stand_ins]
    free = [
        token for token in target.backend.specials if _RESERVED.fullmatch(token) and token not in stand_ins.values()
    ]
    if len(lacking) > len(free):
        raise InputError(
            f"The model needs special tokens that {target.name} lacks: {', '.join(lacking)}. "
            f"Train that tokenizer with them in train.special_tokens, or with train.reserved_tokens={len(lacking)}."
        )
    return stand_ins | dict(zip(lacking, free, strict=False))


def _add_namesakes(stand_ins: dict[str, str], tokens: Iterable[str], target: ShippedTokenizer) -> None:
    """A token that the target has too stands in for itself, unless it already stands in for another."""
    for token in tokens:
        if token in target.backend.specials and token not in stand_ins.values():
            stand_ins.setdefault(token, token)


def _with_frame_of(base: ShippedTokenizer, target: JsonBackend, stand_ins: Mapping[str, str]) -> JsonBackend:
    """The target, made to put around a text what the base does, such as BOS, or CLS and SEP."""
    stock = Tokenizer.from_buffer(target.data)
    single = _frame(base.auto.backend_tokenizer.encode("a"), stand_ins)
    pair = _frame(base.auto.backend_tokenizer.encode("a", "b"), stand_ins)
    in_frames = {part.rpartition(":")[0] for part in single + pair}  # "<s>:0" → "<s>"
    used = [token for token in stand_ins.values() if token in in_frames]
    if used or stock.num_special_tokens_to_add(is_pair=False):
        special_tokens = [(token, target.specials[token]) for token in used]
        stock.post_processor = processors.TemplateProcessing(single=single, pair=pair, special_tokens=special_tokens)
    return JsonBackend(stock)


def _frame(encoding: Any, stand_ins: Mapping[str, str]) -> list[str]:
    """An encoded text as a template, such as ["<s>:0", "$A:0", "</s>:0"]. The numbers are type ids."""
    parts: list[str] = []
    for token, text_number, type_id in zip(encoding.tokens, encoding.sequence_ids, encoding.type_ids, strict=True):
        if text_number is None:
            parts.append(f"{stand_ins[token]}:{type_id}")
            continue
        placeholder = f"${'AB'[text_number]}:{type_id}"
        if placeholder not in parts:  # A text may have several tokens.
            parts.append(placeholder)
    return parts


def _config(target: ShippedTokenizer, base: ShippedTokenizer, stand_ins: Mapping[str, str]) -> Json:
    config = base_files.without_paths(target.config)
    config.setdefault("tokenizer_class", stock_loading.PLAIN_CLASS)
    config |= _roles(target)
    for role, token in _roles(base).items():
        if token in stand_ins:
            config[role] = stand_ins[token]
    for setting in _KEPT_SETTINGS:
        config[setting] = getattr(base.auto, setting)

    template = base.auto.chat_template or target.auto.chat_template
    renames = stand_ins if base.auto.chat_template else {}
    if isinstance(template, str):
        config["chat_template"] = _renamed(template, renames)
    elif template:
        config["chat_template"] = [
            {"name": name, "template": _renamed(text, renames)} for name, text in template.items()
        ]
    return config


def _renamed(template: str, stand_ins: Mapping[str, str]) -> str:
    if not stand_ins:
        return template
    longest_first = sorted(stand_ins, key=len, reverse=True)
    any_token = "|".join(re.escape(token) for token in longest_first)
    return re.sub(any_token, lambda token: stand_ins[token[0]], template)
