"""What `transformers` makes of a tokenizer's files. Its classes add tokens and rules that the files don't show."""

import importlib.util
import os
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from fidelbpe import storage
from fidelbpe.storage.urls import join

PLAIN_CLASS = "PreTrainedTokenizerFast"  # It adds nothing to tokenizer.json.
_CHAT = [{"role": "user", "content": "Good morning!"}, {"role": "assistant", "content": "Good morning to you."}]
_KEPT_ATTRIBUTES = ("special_tokens_map", "chat_template", "model_max_length", "padding_side", "add_prefix_space")
_MAX_ADDED_TOKENS_TRIED = 500


def is_installed() -> bool:
    return importlib.util.find_spec("transformers") is not None


def quiet_transformers() -> Any:
    """Import `transformers`, with its telemetry, warnings and progress bars off."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    os.environ["USE_HUB_KERNELS"] = "NO"  # A kernel is code from the Hub.
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def auto_tokenizer(files: Mapping[str, bytes]) -> Any:
    """The files as `AutoTokenizer` loads them, or None if it can't do so without running code of theirs."""
    transformers = quiet_transformers()
    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as folder, warnings.catch_warnings(action="ignore"):
        for name, data in files.items():
            storage.write(join(folder, name), data, durable=False)
        try:
            loaded = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
        except Exception:  # It raises a dozen types.
            return None
    if not hasattr(loaded, "backend_tokenizer"):  # A class written in Python alone has no tokenizer.json.
        return None
    return loaded


def differences(
    *,
    base_files: Mapping[str, bytes],
    extension_files: Mapping[str, bytes],
    new_ids: Mapping[str, int],
    texts: Sequence[str],
) -> list[str]:
    """How an extension differs from its base, as `AutoTokenizer` loads them. `texts` ought to keep their ids."""
    base = auto_tokenizer(base_files)
    if base is None:
        return []
    # Beside some models' config.json, `transformers` takes another class. An extension will lie beside the same.
    beside = {name: data for name, data in base_files.items() if name == "config.json"}
    extension = auto_tokenizer({**extension_files, **beside})
    if extension is None:
        return ["AutoTokenizer loads the base and not the extension"]

    problems = []
    expected_ids = base.get_vocab() | new_ids
    actual_ids = extension.get_vocab()
    moved = [token for token, token_id in expected_ids.items() if actual_ids.get(token) != token_id]
    if moved:
        problems.append(f"under AutoTokenizer, {len(moved):,} tokens such as {moved[0]!r} don't have their ids")

    for attribute in _KEPT_ATTRIBUTES:
        if getattr(base, attribute, None) != getattr(extension, attribute, None):
            problems.append(f"under AutoTokenizer, {attribute} differs from the base's")

    for text in [*texts, *_texts_with_special_tokens(base)]:
        if base(text)["input_ids"] != extension(text)["input_ids"]:
            problems.append(f"under AutoTokenizer, {text[:40]!r} gets other ids than with the base")
            break
    return problems


def _texts_with_special_tokens(tokenizer: Any) -> list[str]:
    """A text with its special and added tokens between two ordinary words, and a chat if it has a template."""
    added_tokens = list(tokenizer.get_added_vocab())[:_MAX_ADDED_TOKENS_TRIED]
    words = ["a", *tokenizer.all_special_tokens, *added_tokens, "b"]
    texts = [" ".join(words)]
    if isinstance(tokenizer.chat_template, str):
        with suppress(Exception):  # A template may refuse a chat, such as one with no system message.
            texts.append(tokenizer.apply_chat_template(_CHAT, tokenize=False))
    return texts
