"""tokenizer_config.json, with which `transformers` loads a tokenizer.json as it is."""

from fidelbpe.storage import versioned
from fidelbpe.tokenizer.backends import JsonBackend
from fidelbpe.tokenizer.forms.form import Export, Files, Form

FILE = "tokenizer_config.json"


def _write(export: Export) -> Files:
    if not isinstance(export.backend, JsonBackend):
        return {}
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
        **{f"{role}_token": token for role, token in export.roles.items()},
        # Beside some models' config.json, such as Qwen 2's, transformers 5 takes that model's class whatever is named
        # here, and the class puts in its own splitting rule unless it finds this key. It permits no code to run.
        "trust_remote_code": True,
        **({"chat_template": export.chat_template} if export.chat_template else {}),
    }
    return {FILE: versioned.dumps(config)}


FORM = Form((FILE,), _write)
