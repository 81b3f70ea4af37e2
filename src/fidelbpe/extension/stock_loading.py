"""What `transformers` makes of a tokenizer's files. Its classes add tokens and rules that the files don't show."""

import importlib.util
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from fidelbpe import storage
from fidelbpe.storage.urls import join

_CHAT = [{"role": "user", "content": "Good morning!"}, {"role": "assistant", "content": "Good morning to you."}]
_KEPT = ("special_tokens_map", "chat_template", "model_max_length", "padding_side", "add_prefix_space")


def is_installed() -> bool:
    return importlib.util.find_spec("transformers") is not None


def quiet_transformers() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def auto_tokenizer(files: Mapping[str, bytes]) -> Any:
    """None if `AutoTokenizer` can't load them without running their code."""
    transformers = quiet_transformers()
    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as folder, warnings.catch_warnings(action="ignore"):
        for name, data in files.items():
            storage.write(join(folder, name), data, durable=False)
        try:
            loaded = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
        except Exception:  # It raises a dozen types.
            return None
    return loaded if hasattr(loaded, "backend_tokenizer") else None


def differences(
    base_files: Mapping[str, bytes], files: Mapping[str, bytes], new_ids: Mapping[str, int], texts: Sequence[str]
) -> Iterator[str]:
    """How an extension differs from its base, as `AutoTokenizer` loads them. `texts` are in other scripts."""
    old, new = auto_tokenizer(base_files), auto_tokenizer(files)
    if old is None:
        return
    if new is None:
        yield "AutoTokenizer loads the base and not the extension"
        return
    ids = new.get_vocab()
    if moved := [token for token, number in (old.get_vocab() | new_ids).items() if ids.get(token) != number]:
        yield f"under AutoTokenizer, {len(moved):,} tokens such as {moved[0]!r} don't have their ids"
    for name in _KEPT:
        if getattr(old, name, None) != getattr(new, name, None):
            yield f"under AutoTokenizer, {name} differs from the base's"
    texts = [*texts, " ".join(["a", *old.all_special_tokens, *list(old.get_added_vocab())[:500], "b"])]
    if isinstance(old.chat_template, str):
        with suppress(Exception):  # A template may refuse such a chat.
            texts.append(old.apply_chat_template(_CHAT, tokenize=False))
    if text := next((text for text in texts if old(text)["input_ids"] != new(text)["input_ids"]), None):
        yield f"under AutoTokenizer, {text[:40]!r} gets other ids than with the base"
