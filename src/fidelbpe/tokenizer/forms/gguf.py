"""tokenizer.gguf: a vocabulary with no weights, for llama.cpp."""

import tempfile
from pathlib import Path

from fidelbpe.storage.versioned import Json
from fidelbpe.text.bytelevel import GPT2_PATTERN, SUPERBPE_PATTERN
from fidelbpe.tokenizer.forms.form import CannotHold, Export, Files, Form

FILE = "tokenizer.gguf"
_LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|"
    r"\s+(?!\S)|\s+"
)
# llama.cpp has a fixed list of splitting rules. These are its names for the steps that a tokenizer.json may have.
_RULES = {
    (SUPERBPE_PATTERN,): "superbpe",
    (GPT2_PATTERN,): "gpt-2",
    ("single digits", GPT2_PATTERN): "smollm",
    (_LLAMA3_PATTERN,): "llama-bpe",
}
_NORMAL, _CONTROL, _USER_DEFINED = 1, 3, 4


def _write(export: Export) -> Files:
    import gguf

    backend = export.bpe()
    document, rule = backend.document, _rule_of(backend.document)
    added = {token["id"]: _CONTROL if token["special"] else _USER_DEFINED for token in document["added_tokens"]}
    around = _tokens_around_a_text(export)
    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as folder:
        writer = gguf.GGUFWriter(Path(folder, FILE), "llama")
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(rule)
        writer.add_token_list([backend.spelling(number) or f"[PAD{number}]" for number in range(backend.size)])
        writer.add_token_types([added.get(number, _NORMAL) for number in range(backend.size)])
        writer.add_token_merges([f"{left} {right}" for left, right in document["model"]["merges"]])
        ids = {role: backend.specials.get(token) for role, token in export.roles.items()} | around
        for role in ("bos", "eos", "unk", "pad"):
            if ids.get(role) is not None:
                getattr(writer, f"add_{role}_token_id")(ids[role])
        writer.add_add_bos_token("bos" in around)
        writer.add_add_eos_token("eos" in around)
        if export.chat_template:
            writer.add_chat_template(export.chat_template)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return {FILE: Path(folder, FILE).read_bytes()}


def _rule_of(document: Json) -> str:
    if document["normalizer"]:
        raise CannotHold("llama.cpp applies no normalizer, such as train.lowercase adds")
    if not document["model"]["merges"]:
        raise CannotHold("llama.cpp needs at least one merge")
    top = document["pre_tokenizer"] or {}
    rule = _RULES.get(tuple(filter(None, map(_step_name, top.get("pretokenizers") or [top]))))
    if not rule or (rule == "llama-bpe") != document["model"]["ignore_merges"]:
        raise CannotHold(
            "llama.cpp lacks its splitting rule. It has that of recipe gpt2, and of recipe phrase with "
            "train.digits = thousands"
        )
    return rule


def _step_name(step: Json) -> str:
    if step.get("type") == "ByteLevel" and not step["add_prefix_space"]:
        return GPT2_PATTERN if step["use_regex"] else ""
    if step.get("type") == "Digits" and step["individual_digits"]:
        return "single digits"
    return step.get("pattern", {}).get("Regex", "unknown") if step.get("behavior") == "Isolated" else "unknown"


def _tokens_around_a_text(export: Export) -> dict[str, int]:
    """What the tokenizer's template adds, which llama.cpp knows as BOS and EOS."""
    found = export.bpe().stock.encode("a")
    ends = (("bos", 0), ("eos", -1)) if len(found.ids) > 1 else ()
    return {role: found.ids[at] for role, at in ends if found.special_tokens_mask[at]}


FORM = Form((FILE,), _write)
