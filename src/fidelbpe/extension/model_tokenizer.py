"""The tokenizer of a model that is being changed: the one that it has, and the one that it gets."""

import itertools
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fidelbpe.config.releasing import Compress
from fidelbpe.errors import InputError
from fidelbpe.extension import base_files, completing, mapping, stock_loading
from fidelbpe.extension.inheriting import NEW_TOKENS_FILE
from fidelbpe.extension.mapping import TokenMap
from fidelbpe.storage import versioned
from fidelbpe.storage.versioned import Json
from fidelbpe.tokenizer import forms
from fidelbpe.tokenizer.backends import JSON_FILE, JsonBackend
from fidelbpe.tokenizer.forms.form import Export
from fidelbpe.tokenizer.loading import CONFIG_FILE

_ROLES_IN_CHATS = (("user", "assistant", "user"), ("system", "user", "assistant", "user"))


@dataclass(frozen=True)
class ShippedTokenizer:
    """A tokenizer as a model or a release ships it."""

    name: str
    shipped: Mapping[str, bytes]

    @cached_property
    def _completed(self) -> tuple[JsonBackend, dict[str, bytes]]:
        try:
            return completing.complete(self.shipped)
        except InputError as error:
            raise InputError(f"The tokenizer of {self.name} can't be used: {error}") from None

    @property
    def backend(self) -> JsonBackend:
        """With every token, even those that only its configs name."""
        return self._completed[0]

    @property
    def companions(self) -> dict[str, bytes]:
        """The files that say how it is used, such as tokenizer_config.json and the chat template."""
        return self._completed[1]

    @property
    def config(self) -> Json:
        return json.loads(self.companions.get(CONFIG_FILE, b"{}"))

    @cached_property
    def auto(self) -> Any:
        """As `AutoTokenizer` loads it."""
        loaded = stock_loading.auto_tokenizer(self.shipped)
        if loaded is None:
            raise InputError(
                f"AutoTokenizer can't load the tokenizer of {self.name} as a tokenizer.json, and fidelbpe runs no "
                "remote code."
            )
        return loaded

    def chat_texts(self) -> list[str]:
        """Its chat templates, each as it is written and as it renders some chats. So they have every word of theirs."""
        named_templates = self.auto.chat_template or {}
        templates = [named_templates] if isinstance(named_templates, str) else list(named_templates.values())
        texts = list(templates)
        for template, roles in itertools.product(templates, _ROLES_IN_CHATS):
            chat = [{"role": role, "content": "a"} for role in roles]
            with suppress(Exception):  # A template may refuse a chat, such as one with no system message.
                texts.append(
                    self.auto.apply_chat_template(
                        chat, chat_template=template, tokenize=False, add_generation_prompt=True
                    )
                )
        return texts


@dataclass(frozen=True)
class NewTokenizer:
    files: dict[str, bytes]  # Those that go in the model's folder.
    token_map: TokenMap


def of_extension(files: Mapping[str, bytes], base: ShippedTokenizer) -> NewTokenizer:
    """`files` are those of an extension of the base, as a release has them."""
    # A release may carry the base's config.json, but the model is written with one of its own.
    kept = {name: data for name, data in files.items() if base_files.is_tokenizer_file(name)}
    kept.pop(base_files.MODEL_CONFIG, None)
    token_map = mapping.of_extension(completing.opened(files[JSON_FILE]), base.backend)
    return with_list_of_new_tokens(kept, token_map)


def with_list_of_new_tokens(files: Mapping[str, bytes], token_map: TokenMap) -> NewTokenizer:
    listing = versioned.dumps_versioned({"old_ids": token_map.pieces})
    return NewTokenizer({**files, NEW_TOKENS_FILE: listing}, token_map)


def vocabulary_files(backend: JsonBackend) -> dict[str, bytes]:
    """tokenizer.json, and the older files such as vocab.txt where they can hold the same."""
    export = Export(backend=backend, roles={}, compress=Compress(format="none"), is_ours=False)
    written = forms.write_all(export, only=base_files.is_tokenizer_file)
    written.files.pop(CONFIG_FILE, None)
    return written.files
