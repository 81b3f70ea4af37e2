"""What an extended tokenizer takes over from its base's folder."""

import json
from collections.abc import Mapping

import tokenizers

from fidelbpe.models import extension
from fidelbpe.storage import versioned
from fidelbpe.tokenizer import Tokenizer
from fidelbpe.tokenizer.backends import JSON_FILE
from fidelbpe.tokenizer.loading import CONFIG_FILE

# What a base tokenizer may bring along. config.json is only read: beside a tokenizer it can change the rule.
INHERITED = (
    CONFIG_FILE,
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
)
MODEL_CONFIG = "config.json"
NEW_TOKENS_FILE = "new_tokens.json"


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
    old, new = (tokenizers.Tokenizer.from_buffer(side[JSON_FILE]) for side in (base, files))
    made = {
        CONFIG_FILE: versioned.dumps(config),
        NEW_TOKENS_FILE: versioned.dumps_versioned({"old_ids": extension.old_ids(old, new)}),
    }
    return {name: base[name] for name in INHERITED if name in base} | made
