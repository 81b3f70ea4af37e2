"""The files of an extension that come from its base, and the check that it still behaves as the base does."""

import json
from collections.abc import Mapping, Sequence

from fidelbpe.extension import base_files, sentencepiece_model, stock_loading
from fidelbpe.extension.bases import ORIGINAL
from fidelbpe.storage import versioned
from fidelbpe.tokenizer import loading
from fidelbpe.tokenizer.backends import JSON_FILE, JsonBackend
from fidelbpe.tokenizer.forms import Written
from fidelbpe.tokenizer.forms.form import CannotHold
from fidelbpe.tokenizer.loading import CONFIG_FILE

NEW_TOKENS_FILE = "new_tokens.json"
_OTHER_SCRIPTS = ("Good morning,  world! It's 2016.\n", " ¿Qué tal? Ça va.", "Добрый день", "你好，世界。", "مرحبا 🌧")


def inherit(written: Written, base: Mapping[str, bytes], texts: Sequence[str], with_transformers: bool) -> None:
    """Add the base's files to the forms that were written. `base` is a `Base.files`."""
    old, new = (loading.from_files({JSON_FILE: side[JSON_FILE]}, JSON_FILE).backend for side in (base, written.files))
    assert isinstance(old, JsonBackend) and isinstance(new, JsonBackend)
    config = json.loads(base.get(CONFIG_FILE, b"{}"))
    config = config if "tokenizer_class" in config else json.loads(written.files[CONFIG_FILE]) | config
    written.files |= {name: data for name, data in base.items() if base_files.is_carried_over(name)}
    parts = old_ids(old, new)
    written.files |= {
        CONFIG_FILE: versioned.dumps(config),
        NEW_TOKENS_FILE: versioned.dumps_versioned({"old_ids": parts}),
    }
    shipped = {name.removeprefix(ORIGINAL): data for name, data in base.items() if name.startswith(ORIGINAL)}
    for name in shipped.keys() & set(base_files.SENTENCEPIECE_FILES):
        try:
            written.files[name] = sentencepiece_model.extended(shipped[name], old, new, [*_OTHER_SCRIPTS, *texts])
        except CannotHold as reason:
            written.left_out[name] = str(reason)
    if with_transformers and config.get("tokenizer_class") != "PreTrainedTokenizerFast":
        # With extend.script set to one of theirs, some of these texts are meant to change.
        unchanged = [text for text in _OTHER_SCRIPTS if old.encode([text], False) == new.encode([text], False)]
        new_ids = {str(new.spelling(number)): number for number in parts}
        if problems := list(stock_loading.differences(shipped, written.files, new_ids, unchanged)):
            written.broken[CONFIG_FILE] = "; ".join(problems)


def old_ids(base: JsonBackend, extended: JsonBackend) -> dict[int, list[int]]:
    """For each new id, the ids that the base gives the same text."""
    old, model = base.stock.get_vocab(), base.stock.model
    prefix = base.document["model"].get("continuing_subword_prefix")

    def parts(token: str) -> list[int]:
        if not (prefix and token.startswith(prefix)):
            return [part.id for part in model.tokenize(token)]
        # WordPiece can split the rest of a word only after a start.
        start, *rest = model.tokenize(f"0{token.removeprefix(prefix)}")
        return [part.id for part in rest or [start]]

    new = sorted((number, token) for token, number in extended.stock.get_vocab().items() if token not in old)
    return {number: parts(token) for number, token in new}
