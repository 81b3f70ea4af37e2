"""tokenizer_config.json, with which `transformers` loads a tokenizer.json as it is."""

from fidelbpe.storage import versioned
from fidelbpe.storage.versioned import Json
from fidelbpe.tokenizer.backends import JsonBackend
from fidelbpe.tokenizer.forms.form import Export, Files, Form

FILE = "tokenizer_config.json"


def _write(export: Export) -> Files:
    if not isinstance(export.backend, JsonBackend):
        return {}
    config: Json = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
    }
    for role, token in export.roles.items():
        config[f"{role}_token"] = token
    end_of_turn = export.end_of_turn()
    if end_of_turn:
        config["eot_token"] = end_of_turn
        config["extra_special_tokens"] = {"eot_token": end_of_turn}  # Where transformers 4 looks for it.
    # Beside some models' config.json, such as Qwen 2's, transformers 5 ignores `tokenizer_class` and takes that model's
    # class, which puts in its own splitting rule unless it finds this key. Despite its name, the key lets no code run.
    config["trust_remote_code"] = True
    if export.chat_template:
        config["chat_template"] = export.chat_template
    return {FILE: versioned.dumps(config)}


FORM = Form(names=(FILE,), write=_write)
