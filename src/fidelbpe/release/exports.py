"""Every form in which a tokenizer is released."""

import base64
import json
import re
from collections.abc import Mapping

from fidelbpe import bytelevel, compression, jsonfile, storage
from fidelbpe.backends import JSON_FILE, SENTENCEPIECE_FILE, JsonBackend, SentencePieceBackend
from fidelbpe.bpe import splitting
from fidelbpe.config import Compress
from fidelbpe.errors import InputError
from fidelbpe.jsonfile import Json
from fidelbpe.loading import CONFIG_FILE, MODEL_FILES
from fidelbpe.release import catalog, packed
from fidelbpe.tokenizer import Tokenizer
from fidelbpe.urls import join, redact

VOCAB_FILE, MERGES_FILE = "vocab.json", "merges.txt"
TIKTOKEN_FILE, TIKTOKEN_SETTINGS_FILE = "tokenizer.tiktoken", "tiktoken.json"
# What a base tokenizer may bring along. config.json is only read: beside a tokenizer it can change the rule.
INHERITED = (
    CONFIG_FILE,
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
)
MODEL_CONFIG = "config.json"
NEW_TOKENS_FILE, SENTENCEPIECE_VOCAB_FILE = "new_tokens.json", "tokenizer.vocab"
# The files that one release may have and the next may lack.
OPTIONAL = (
    *MODEL_FILES,
    *(SENTENCEPIECE_FILE + suffix for suffix in compression.SUFFIXES.values()),
    *INHERITED,
    VOCAB_FILE,
    MERGES_FILE,
    TIKTOKEN_FILE,
    TIKTOKEN_SETTINGS_FILE,
    NEW_TOKENS_FILE,
    SENTENCEPIECE_VOCAB_FILE,
)
_SAVED_LIST = ".fidelbpe.json"
_STARTS_FORMULA = re.compile(r'^( *)([=+@"-])')


def build(tokenizer: Tokenizer, settings: Compress) -> tuple[dict[str, bytes], dict[str, str]]:
    """The files by name, and the reason for each form that this tokenizer can't take."""
    backend = tokenizer.backend
    files = {backend.filename: backend.data, "vocab.tsv": _readable_vocabulary(tokenizer)}
    if settings.format != "none":
        name = backend.filename + compression.SUFFIXES[settings.format]
        files[name] = compression.compress(backend.data, settings.format, settings.level)
    if isinstance(backend, SentencePieceBackend):
        files[SENTENCEPIECE_VOCAB_FILE] = _sentencepiece_vocabulary(backend)
        return files, {JSON_FILE: "a SentencePiece model has no list of merges, which the other forms need"}
    document = json.loads(backend.data)
    files[CONFIG_FILE] = jsonfile.dumps(_transformers_config(tokenizer))
    if document["model"]["type"] != "BPE":
        return files, {packed.FILE: "this is not a BPE model"}
    files[packed.FILE] = packed.pack(backend.data)
    files[VOCAB_FILE] = json.dumps(document["model"]["vocab"], ensure_ascii=False).encode()
    files[MERGES_FILE] = "".join(["#version: 0.2\n", *(f"{a} {b}\n" for a, b in document["model"]["merges"])]).encode()
    if pattern := _tiktoken_pattern(document):
        return files | _tiktoken(backend, pattern), {}
    return files, {TIKTOKEN_FILE: "tiktoken takes only byte-level BPE with one regex and no normalizer"}


def inherit(files: Mapping[str, bytes], base: Mapping[str, bytes], tokenizer: Tokenizer) -> dict[str, bytes]:
    """The base's own settings files. Its config gains only what a model's config.json used to supply."""
    config = json.loads(base.get(CONFIG_FILE, files[CONFIG_FILE]))
    if "tokenizer_class" not in config:
        model = json.loads(base.get(MODEL_CONFIG, b"{}"))
        ids = {role: model.get(f"{role}_token_id") for role in ("bos", "eos", "pad")}
        # GPT-2's class, which the config.json would have chosen, also takes its EOS token for unknown text.
        ids["unk"] = ids["eos"] if model.get("model_type") == "gpt2" else None
        tokens = {f"{role}_token": tokenizer.backend.spelling(n) for role, n in ids.items() if isinstance(n, int)}
        config = json.loads(files[CONFIG_FILE]) | tokens | config
    return {name: base[name] for name in INHERITED if name in base} | {CONFIG_FILE: jsonfile.dumps(config)}


def save(tokenizer: Tokenizer, folder: str) -> None:
    from fidelbpe.release import reloading

    files, _ = build(tokenizer, Compress())
    for form in reloading.mismatches(files, tokenizer, reloading.PROBES):
        files = reloading.without(files, form)
    replace_in(folder, files)


def replace_in(folder: str, files: Mapping[str, bytes]) -> None:
    """Write the files, and remove the forms of one that we saved there before, which could be loaded in their place."""
    if catalog.manifest(folder) or catalog.latest(folder):
        raise InputError(f"{redact(folder)} holds a release, which never changes. Save to another folder.")
    earlier = set((jsonfile.read_if_sound(join(folder, _SAVED_LIST)) or {}).get("files", ()))
    if JSON_FILE not in {*files, *earlier} and storage.kind(join(folder, JSON_FILE)):
        raise InputError(f"{redact(folder)} has a {JSON_FILE} that would be loaded in this one's place. Move it away.")
    for name, data in files.items():
        storage.write(join(folder, name), data)
    for name in earlier & {*OPTIONAL, f"{VOCAB_FILE}.gz"} - set(files):
        storage.remove(join(folder, name))
    jsonfile.write(join(folder, _SAVED_LIST), {"files": sorted(files)})


def _transformers_config(tokenizer: Tokenizer) -> Json:
    return {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
        **{f"{role}_token": token for role, token in tokenizer.roles.items()},
    }


def _readable_vocabulary(tokenizer: Tokenizer) -> bytes:
    rows = ["id\ttoken\n"]
    for number in range(tokenizer.vocab_size):
        token = bytelevel.readable(tokenizer.backend.token(number))
        # A spreadsheet would run such a cell as a formula, or take it for the start of a quotation.
        token = _STARTS_FORMULA.sub(lambda start: f"{start[1]}<0x{ord(start[2]):02X}>", token)
        rows.append(f"{number}\t{token}\n")
    return "".join(rows).encode()


def _sentencepiece_vocabulary(backend: SentencePieceBackend) -> bytes:
    pieces = ((backend.stock.id_to_piece(n), backend.stock.get_score(n)) for n in range(backend.size))
    return "".join(f"{piece}\t{score:g}\n" for piece, score in pieces).encode()


def _tiktoken_pattern(document: Json) -> str | None:
    rule = document["pre_tokenizer"] or {}
    *splits, last = rule.get("pretokenizers") or [rule]
    if document["normalizer"] or last.get("type") != "ByteLevel" or last["add_prefix_space"]:
        return None
    if last["use_regex"]:
        return None if splits else splitting.GPT2_PATTERN
    return splits[0].get("pattern", {}).get("Regex") if len(splits) == 1 else None


def _tiktoken(backend: JsonBackend, pattern: str) -> dict[str, bytes]:
    ordinary = sorted(set(range(backend.size)) - set(backend.specials.values()))
    ranks = b"".join(b"%s %d\n" % (base64.b64encode(backend.token(number)), number) for number in ordinary)
    settings = {"pat_str": pattern, "special_tokens": backend.specials}
    return {TIKTOKEN_FILE: ranks, TIKTOKEN_SETTINGS_FILE: jsonfile.versioned(settings)}
