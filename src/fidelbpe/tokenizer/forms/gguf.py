"""tokenizer.gguf: a vocabulary with no weights, for llama.cpp."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from fidelbpe.storage.versioned import Json
from fidelbpe.text.bytelevel import GPT2_PATTERN, SUPERBPE_PATTERN
from fidelbpe.tokenizer.backends import JsonBackend
from fidelbpe.tokenizer.forms.form import CannotHold, Export, Files, Form, pre_tokenizer_steps

if TYPE_CHECKING:
    from gguf import GGUFWriter

FILE = "tokenizer.gguf"
_LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|"
    r"\s+(?!\S)|\s+"
)
# A split is described by its regex, or else by one of these.
_SINGLE_DIGITS = "single digits"
_UNKNOWN_SPLIT = "unknown"
# llama.cpp has a fixed list of splitting rules. This gives its name for each sequence of splits that we recognise.
_RULE_NAMES: dict[tuple[str, ...], str] = {
    (SUPERBPE_PATTERN,): "superbpe",
    (GPT2_PATTERN,): "gpt-2",
    (_SINGLE_DIGITS, GPT2_PATTERN): "smollm",
    (_LLAMA3_PATTERN,): "llama-bpe",
}
# The types of token, as GGUF numbers them.
_NORMAL = 1
_CONTROL = 3
_USER_DEFINED = 4


def _write(export: Export) -> Files:
    from gguf import GGUFWriter

    backend = export.bpe()
    rule_name = _rule_name(backend.document)
    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as folder:
        path = Path(folder, FILE)
        writer = GGUFWriter(path, arch="llama")
        writer.add_tokenizer_model("gpt2")  # llama.cpp's name for any byte-level BPE.
        writer.add_tokenizer_pre(rule_name)
        _add_vocabulary(writer, backend)
        _add_special_ids(writer, export)
        if export.chat_template:
            writer.add_chat_template(export.chat_template)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return {FILE: path.read_bytes()}


def _add_vocabulary(writer: "GGUFWriter", backend: JsonBackend) -> None:
    ids = range(backend.size)
    # GGUF lists tokens by position, so a gap in the ids needs a filler.
    spellings = []
    for token_id in ids:
        filler = f"[PAD{token_id}]"
        spellings.append(backend.spelling(token_id) or filler)
    writer.add_token_list(spellings)

    added_types = {}
    for token in backend.document["added_tokens"]:
        added_types[token["id"]] = _CONTROL if token["special"] else _USER_DEFINED
    writer.add_token_types([added_types.get(token_id, _NORMAL) for token_id in ids])

    merges = backend.document["model"]["merges"]
    writer.add_token_merges([f"{left} {right}" for left, right in merges])


def _add_special_ids(writer: "GGUFWriter", export: Export) -> None:
    backend = export.bpe()
    template_ids = _ids_added_by_template(backend)
    id_by_role = {role: backend.specials.get(token) for role, token in export.roles.items()}
    id_by_role["eot"] = backend.specials.get(export.end_of_turn() or "")
    id_by_role.update(template_ids)  # What the template adds wins, so BERT's [CLS] becomes the BOS.
    adders = {
        "bos": writer.add_bos_token_id,
        "eos": writer.add_eos_token_id,
        "eot": writer.add_eot_token_id,
        "unk": writer.add_unk_token_id,
        "pad": writer.add_pad_token_id,
    }
    for role, add_id in adders.items():
        token_id = id_by_role.get(role)
        if token_id is not None:
            add_id(token_id)
    writer.add_add_bos_token("bos" in template_ids)
    writer.add_add_eos_token("eos" in template_ids)


def _ids_added_by_template(backend: JsonBackend) -> dict[str, int]:
    """What the tokenizer puts before and after every text, which llama.cpp knows as BOS and EOS."""
    encoding = backend.stock.encode("a")  # A text of one token, so any more ids are the template's.
    if len(encoding.ids) <= 1:
        return {}
    is_from_template = encoding.special_tokens_mask
    id_by_role = {}
    if is_from_template[0]:
        id_by_role["bos"] = encoding.ids[0]
    if is_from_template[-1]:
        id_by_role["eos"] = encoding.ids[-1]
    return id_by_role


def _rule_name(document: Json) -> str:
    """llama.cpp's name for the way that this tokenizer.json splits text."""
    model = document["model"]
    if document["normalizer"]:
        raise CannotHold("llama.cpp applies no normalizer, such as train.lowercase adds")
    if not model["merges"]:
        raise CannotHold("llama.cpp needs at least one merge")
    splits = [_split_of(step) for step in pre_tokenizer_steps(document)]
    real_splits = tuple(split for split in splits if split)
    rule_name = _RULE_NAMES.get(real_splits)
    # llama.cpp has no setting for `ignore_merges`. It is on for this one rule, and off for the others.
    rule_ignores_merges = rule_name == "llama-bpe"
    if not rule_name or rule_ignores_merges != model["ignore_merges"]:
        raise CannotHold(
            "llama.cpp lacks its splitting rule. It has that of recipe gpt2, and of balanced and phrase with "
            "train.digits = thousands"
        )
    return rule_name


def _split_of(step: Json) -> str | None:
    """How one step of a pre-tokenizer splits text, or None if it only spells the bytes."""
    if step.get("type") == "ByteLevel" and not step["add_prefix_space"]:
        return GPT2_PATTERN if step["use_regex"] else None
    if step.get("type") == "Digits" and step["individual_digits"]:
        return _SINGLE_DIGITS
    if step.get("behavior") == "Isolated":
        pattern = step.get("pattern", {})
        return pattern.get("Regex", _UNKNOWN_SPLIT)
    return _UNKNOWN_SPLIT


FORM = Form(names=(FILE,), write=_write)
