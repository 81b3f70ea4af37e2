"""The tokenizer that an extension starts from: one tokenizer.json with every token that the base has an id for."""

import json
import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fidelbpe.config.settings import Config
from fidelbpe.errors import InputError
from fidelbpe.extension import appending, base_files, converting, families, growing, stock_loading
from fidelbpe.storage import versioned
from fidelbpe.storage.urls import basename, without_folders
from fidelbpe.storage.versioned import Json
from fidelbpe.text import unicode_scripts
from fidelbpe.tokenizer import loading
from fidelbpe.tokenizer.backends import JSON_FILE, JsonBackend
from fidelbpe.tokenizer.loading import CONFIG_FILE

log = logging.getLogger(__name__)
ORIGINAL = "original/"
_USED_IN_EXTENDING = {"grow", "min_frequency", "temperature", "memory_gb", "pad_to"}
_USED_IN_GROWING = {"switch", "max_words", "forbid"}
# The class that `transformers` takes from a model's config.json, for when it is not installed to be asked.
_CLASSES = {
    "bart": "BartTokenizer", "bert": "BertTokenizer", "distilbert": "DistilBertTokenizer", "gemma": "GemmaTokenizer",
    "gpt2": "GPT2Tokenizer", "gpt_neox": "GPTNeoXTokenizer", "llama": "LlamaTokenizer", "qwen2": "Qwen2Tokenizer",
    "roberta": "RobertaTokenizer", "t5": "T5Tokenizer", "xlm-roberta": "XLMRobertaTokenizer",
}  # fmt: skip
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


@dataclass(frozen=True)
class Base:
    name: str
    files: dict[str, bytes]  # tokenizer.json and those that carry over. Under ORIGINAL, all as they were shipped.
    add: int
    script: str
    origin: growing.Origin | None
    inputs_digest: str | None = None  # Of the text that a release which is being grown has learned from.


def of_extension(config: Config) -> Base | None:
    if not config.extend:
        return None
    name, usual = config.extend.base, Config()
    if config.extend.script not in ("auto", appending.ANY_SCRIPT):
        unicode_scripts.pattern(config.extend.script)
    base = completed(name, base_files.read(name), config.extend.add, config.extend.script)
    if config.train.require or (config.train.forbid and not base.origin):
        raise InputError(
            f"train.{'require' if config.train.require else 'forbid'} can't be honoured in extending {name}."
        )
    used = _USED_IN_EXTENDING | (_USED_IN_GROWING if base.origin else set())
    unused = [key for key in ("recipe", "vocab_size") if getattr(config, key) != getattr(usual, key)]
    unused += [f"train.{key}" for key in config.train.model_dump(exclude_defaults=True, exclude=used)]
    if unused:
        log.warning("An extension follows its base, so these settings have no effect: %s", ", ".join(unused))
    return base


def named_after_base(config: Config, suffix: str) -> Config:
    """Under the usual name, an extension would be gated against, and replace, a tokenizer trained from scratch."""
    if not config.extend or "name" in config.model_fields_set:
        return config
    base = re.sub(r"\W+", "-", basename(config.extend.base).removesuffix(".json")).strip("-")[:60]
    return config.model_copy(update={"name": f"{base or 'base'}-{suffix}"})


def completed(name: str, shipped: Mapping[str, bytes], add: int, script: str) -> Base:
    try:
        files, backend = _completed(shipped)
        families.check(backend.document, files.get(CONFIG_FILE, b""))
    except InputError as error:
        raise InputError(f"{name} can't be extended: {error}") from None
    originals = {ORIGINAL + file: data for file, data in shipped.items()}
    return Base(without_folders(name), files | originals, add, script, growing.origin_of(backend.document))


def _completed(shipped: Mapping[str, bytes]) -> tuple[dict[str, bytes], JsonBackend]:
    config, model_config = (_settings(shipped, name) for name in (CONFIG_FILE, base_files.MODEL_CONFIG))
    named_class = config.get("tokenizer_class") or model_config.get("tokenizer_class")
    is_plain = JSON_FILE in shipped and named_class == "PreTrainedTokenizerFast"
    has_class = bool(named_class or "model_type" in model_config) and not is_plain
    stock = stock_loading.auto_tokenizer(shipped) if has_class and stock_loading.is_installed() else None
    data = shipped.get(JSON_FILE) or (
        stock.backend_tokenizer.to_str().encode() if stock else converting.converted(shipped, config)
    )
    document = _opened(data).document
    declared = (
        json.loads(stock.backend_tokenizer.to_str())["added_tokens"] if stock else _declared(shipped, config, document)
    )
    backend = _opened(json.dumps(_with_added_tokens(document, list(declared))).encode())
    files = {name: data for name, data in shipped.items() if base_files.is_carried_over(name)}
    chosen = named_class or (type(stock).__name__ if stock else _CLASSES.get(model_config.get("model_type", "")))
    if chosen and "tokenizer_class" not in config:
        files[CONFIG_FILE] = versioned.dumps(config | {"tokenizer_class": chosen})
    return {JSON_FILE: backend.data} | files, backend


def _opened(data: bytes) -> JsonBackend:
    backend = loading.from_files({JSON_FILE: data}, f"its {JSON_FILE}").backend
    assert isinstance(backend, JsonBackend)
    return backend


def _settings(files: Mapping[str, bytes], name: str) -> Json:
    try:
        return dict(json.loads(files.get(name, b"{}")))
    except (ValueError, TypeError) as error:
        raise InputError(f"its {name} is not valid JSON ({error}).") from None


def _declared(files: Mapping[str, bytes], config: Json, document: Json) -> Iterator[Json]:
    """The tokens that the other files give ids, then those that they only name, which take the next ids."""
    ids = appending.ids_of(document)
    numbered = [token | {"id": int(number)} for number, token in config.get("added_tokens_decoder", {}).items()]
    numbered += [{"content": token, "id": number} for token, number in _settings(files, "added_tokens.json").items()]
    yield from numbered
    ids |= {token["content"]: token["id"] for token in numbered}
    roles = _settings(files, "special_tokens_map.json") | config
    named = [roles.get(f"{role}_token") for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
    for token in filter(None, [*named, *(roles.get("additional_special_tokens") or [])]):
        content = token["content"] if isinstance(token, dict) else token
        yield {"content": content, "id": ids.setdefault(content, max(ids.values()) + 1), "special": True}


def _with_added_tokens(document: Json, declared: list[Json]) -> Json:
    added = {token["content"]: token for token in document["added_tokens"]}
    for token in declared:
        usual = dict.fromkeys(_FLAGS, False) | {"normalized": not token.get("special")}
        added.setdefault(
            token["content"], usual | {key: token[key] for key in ("id", "content", *_FLAGS) if key in token}
        )
    if len(added) == len(document["added_tokens"]):
        return document
    return appending.with_added_in_model(
        document | {"added_tokens": sorted(added.values(), key=lambda token: token["id"])}
    )
