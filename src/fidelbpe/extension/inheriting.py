"""The files of an extension that come from its base, and the check that it still behaves as the base does."""

import json
from collections.abc import Mapping, Sequence

from fidelbpe.extension import base_files, completing, mapping, sentencepiece_model, stock_loading
from fidelbpe.extension.bases import SHIPPED_FOLDER
from fidelbpe.storage import versioned
from fidelbpe.tokenizer.backends import JSON_FILE, JsonBackend
from fidelbpe.tokenizer.forms import Written
from fidelbpe.tokenizer.forms.form import CannotHold
from fidelbpe.tokenizer.loading import CONFIG_FILE

NEW_TOKENS_FILE = "new_tokens.json"
_OTHER_SCRIPTS = ("Good morning,  world! It's 2016.\n", " ¿Qué tal? Ça va.", "Добрый день", "你好，世界。", "مرحبا 🌧")


def inherit(written: Written, base: Mapping[str, bytes], texts: Sequence[str], *, with_transformers: bool) -> None:
    """Add to `written` the files that come from the base, and note there any that is left out or broken.

    `base` is a `Base.files`. `texts` are lines of the corpus, on which a SentencePiece model is checked.
    """
    old = completing.opened(base[JSON_FILE], name=JSON_FILE)
    new = completing.opened(written.files[JSON_FILE], name=JSON_FILE)

    config = json.loads(base.get(CONFIG_FILE, b"{}"))
    if "tokenizer_class" not in config:
        # `transformers` needs a class, so our own config fills in what the base's leaves out.
        config = json.loads(written.files[CONFIG_FILE]) | config
    for name, data in base.items():
        if base_files.is_carried_over(name):
            written.files[name] = data
    written.files[CONFIG_FILE] = versioned.dumps(base_files.without_paths(config))

    old_ids_by_new_id = mapping.of_extension(new, old).pieces
    written.files[NEW_TOKENS_FILE] = versioned.dumps_versioned({"old_ids": old_ids_by_new_id})

    shipped = _shipped_files(base)
    for name in base_files.SENTENCEPIECE_FILES:
        if name not in shipped:
            continue
        try:
            written.files[name] = sentencepiece_model.extended(
                shipped[name], base=old, extension=new, texts=[*_OTHER_SCRIPTS, *texts]
            )
        except CannotHold as reason:
            written.left_out[name] = str(reason)

    # The plain class only reads tokenizer.json, which was checked when it was written.
    if with_transformers and config.get("tokenizer_class") != stock_loading.PLAIN_CLASS:
        new_ids = {str(new.spelling(new_id)): new_id for new_id in old_ids_by_new_id}
        differences = stock_loading.differences(
            base_files=shipped,
            extension_files=written.files,
            new_ids=new_ids,
            texts=_unchanged_texts(old, new),
        )
        if differences:
            written.broken[CONFIG_FILE] = "; ".join(differences)


def _shipped_files(base: Mapping[str, bytes]) -> dict[str, bytes]:
    shipped = {}
    for name, data in base.items():
        if name.startswith(SHIPPED_FOLDER):
            shipped[name.removeprefix(SHIPPED_FOLDER)] = data
    return shipped


def _unchanged_texts(base: JsonBackend, extension: JsonBackend) -> list[str]:
    """The texts of `_OTHER_SCRIPTS` that keep their ids. One that is in `extend.script` is meant to get new ones."""
    unchanged = []
    for text in _OTHER_SCRIPTS:
        if base.encode([text], allow_special=False) == extension.encode([text], allow_special=False):
            unchanged.append(text)
    return unchanged
