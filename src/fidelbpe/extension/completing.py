"""Making one tokenizer.json that has every token of a base.

A base may ship only older files, such as vocab.txt. And `transformers` gives ids to tokens that only a config file
or the tokenizer's class names. If tokenizer.json didn't list those, new tokens would take their ids.
"""

import json
from collections.abc import Mapping
from typing import Any

from tokenizers.implementations import BertWordPieceTokenizer, ByteLevelBPETokenizer

from fidelbpe.errors import InputError
from fidelbpe.extension import appending, base_files, sentencepiece_model, stock_loading
from fidelbpe.storage import versioned
from fidelbpe.storage.versioned import Json
from fidelbpe.tokenizer import loading
from fidelbpe.tokenizer.backends import JSON_FILE, JsonBackend
from fidelbpe.tokenizer.loading import CONFIG_FILE

# The class that `transformers` picks for a `model_type`, for when it is not installed to be asked.
_CLASS_OF_MODEL_TYPE = {
    "bart": "BartTokenizer",
    "bert": "BertTokenizer",
    "distilbert": "DistilBertTokenizer",
    "gemma": "GemmaTokenizer",
    "gpt2": "GPT2Tokenizer",
    "gpt_neox": "GPTNeoXTokenizer",
    "llama": "LlamaTokenizer",
    "qwen2": "Qwen2Tokenizer",
    "roberta": "RobertaTokenizer",
    "t5": "T5Tokenizer",
    "xlm-roberta": "XLMRobertaTokenizer",
}
# In the order in which `transformers` gives them ids.
_ROLE_KEYS = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")


def complete(shipped: Mapping[str, bytes]) -> tuple[JsonBackend, dict[str, bytes]]:
    """The base with all its tokens, and the files that carry over to an extension."""
    config = _read_json(shipped, CONFIG_FILE)
    model_config = _read_json(shipped, base_files.MODEL_CONFIG)
    auto_tokenizer = as_transformers_loads_it(shipped)

    # Start from the base's tokenizer.json, or else make one.
    if shipped.get(JSON_FILE):
        data = shipped[JSON_FILE]
    elif auto_tokenizer is not None:
        data = auto_tokenizer.backend_tokenizer.to_str().encode()
    else:
        data = _from_older_files(shipped, config).encode()
    document = opened(data).document

    # Add the tokens that `transformers` would add. With no `auto_tokenizer`, work them out from the config files.
    if auto_tokenizer is not None:
        auto_document = json.loads(auto_tokenizer.backend_tokenizer.to_str())
        declared = auto_document["added_tokens"]
        default_class: str | None = type(auto_tokenizer).__name__
    else:
        declared = _declared_tokens(shipped, config, document)
        default_class = _CLASS_OF_MODEL_TYPE.get(model_config.get("model_type", ""))
    document = _with_added_tokens(document, declared)
    backend = opened(json.dumps(document).encode())

    carried_over = {name: data for name, data in shipped.items() if base_files.is_carried_over(name)}
    # A release has no config.json to take the class from, so its tokenizer_config.json must name it.
    tokenizer_class = _named_class(shipped) or default_class
    if tokenizer_class and "tokenizer_class" not in config:
        carried_over[CONFIG_FILE] = versioned.dumps(config | {"tokenizer_class": tokenizer_class})
    return backend, carried_over


def opened(data: bytes, *, name: str = f"its {JSON_FILE}") -> JsonBackend:
    """A tokenizer.json, loaded. `name` is what an error calls it."""
    backend = loading.from_files({JSON_FILE: data}, name).backend
    assert isinstance(backend, JsonBackend)
    return backend


def _read_json(files: Mapping[str, bytes], name: str) -> Json:
    data = files.get(name, b"{}")
    try:
        return dict(json.loads(data))
    except (ValueError, TypeError) as error:
        raise InputError(f"its {name} is not valid JSON ({error}).") from None


def _named_class(shipped: Mapping[str, bytes]) -> str | None:
    config = _read_json(shipped, CONFIG_FILE)
    model_config = _read_json(shipped, base_files.MODEL_CONFIG)
    return config.get("tokenizer_class") or model_config.get("tokenizer_class")


def as_transformers_loads_it(shipped: Mapping[str, bytes]) -> Any:
    """Loading is slow, so this is None unless the base has a tokenizer class that may add tokens to its files."""
    named_class = _named_class(shipped)
    model_config = _read_json(shipped, base_files.MODEL_CONFIG)
    if not named_class and "model_type" not in model_config:
        return None
    if named_class == stock_loading.PLAIN_CLASS and JSON_FILE in shipped:
        return None
    if not stock_loading.is_installed():
        return None
    return stock_loading.auto_tokenizer(shipped)


def _from_older_files(shipped: Mapping[str, bytes], config: Json) -> str:
    """A tokenizer.json for a base that ships none."""
    if "vocab.json" in shipped and "merges.txt" in shipped:
        vocab = json.loads(shipped["vocab.json"])
        merges = _read_merges(shipped["merges.txt"])
        add_prefix_space = bool(config.get("add_prefix_space"))
        return ByteLevelBPETokenizer(vocab, merges, add_prefix_space=add_prefix_space).to_str()

    for name in base_files.SENTENCEPIECE_FILES:
        if name in shipped:
            return sentencepiece_model.converted(shipped[name]).to_str()

    if "vocab.txt" in shipped:
        vocab = _read_wordpiece_vocab(shipped["vocab.txt"])
        lowercase = config.get("do_lower_case", True)  # The default of BERT's class in `transformers`.
        return BertWordPieceTokenizer(vocab, lowercase=lowercase).to_str()

    raise InputError("it has no tokenizer.json, no SentencePiece model, and no vocab.json with merges.txt.")


def _read_merges(data: bytes) -> list[Any]:
    merges = []
    for line in data.decode("utf-8-sig").splitlines():
        if line and not line.startswith("#version"):
            merges.append(tuple(line.split(" ")))
    return merges


def _read_wordpiece_vocab(data: bytes) -> dict[str, int]:
    text = data.decode("utf-8-sig").replace("\r\n", "\n")
    # A token can hold a character such as U+2028, at which `splitlines` would split it and shift the later ids.
    tokens = text.removesuffix("\n").split("\n")
    return {token: token_id for token_id, token in enumerate(tokens)}


def _declared_tokens(shipped: Mapping[str, bytes], config: Json, document: Json) -> list[Json]:
    """The tokens that the files beside tokenizer.json declare, each with its `content` and its `id`."""
    declared = []
    for token_id, token in config.get("added_tokens_decoder", {}).items():
        declared.append(token | {"id": int(token_id)})
    for content, token_id in _read_json(shipped, base_files.ADDED_TOKENS).items():
        declared.append({"content": content, "id": token_id})

    ids = appending.ids_of(document)
    for token in declared:
        ids[token["content"]] = token["id"]

    # Special tokens are declared with no id, so one that has none yet takes the next that is free.
    settings = _read_json(shipped, "special_tokens_map.json") | config
    for content in _special_tokens(settings):
        if content not in ids:
            ids[content] = appending.next_id(ids)
        declared.append({"content": content, "id": ids[content], "special": True})
    return declared


def _special_tokens(settings: Json) -> list[str]:
    """The special tokens that the settings name. Each is written either as "<s>" or as {"content": "<s>", ...}."""
    entries = [settings.get(key) for key in _ROLE_KEYS]
    entries += settings.get("additional_special_tokens") or []
    contents = []
    for entry in entries:
        if not entry:
            continue
        content = entry["content"] if isinstance(entry, dict) else entry
        contents.append(content)
    return contents


def _with_added_tokens(document: Json, declared: list[Json]) -> Json:
    """The tokenizer.json with those of the declared tokens that it lacks."""
    added = {token["content"]: token for token in document["added_tokens"]}
    for token in declared:
        if token["content"] not in added:
            added[token["content"]] = _with_every_flag(token)
    lacked_none = len(added) == len(document["added_tokens"])
    if lacked_none:
        return document
    in_id_order = sorted(added.values(), key=lambda token: token["id"])
    return appending.with_added_tokens_in_model(document | {"added_tokens": in_id_order})


def _with_every_flag(token: Json) -> Json:
    """tokenizer.json must spell out the flags that the other files may leave to their defaults."""
    is_special = token.get("special", False)
    return {
        "id": token["id"],
        "content": token["content"],
        "single_word": token.get("single_word", False),
        "lstrip": token.get("lstrip", False),
        "rstrip": token.get("rstrip", False),
        "normalized": token.get("normalized", not is_special),
        "special": is_special,
    }
