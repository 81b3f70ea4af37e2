"""README.md: the model card."""

from collections.abc import Collection

import yaml

from fidelbpe.config import parsing
from fidelbpe.config.settings import Config
from fidelbpe.corpus import audit
from fidelbpe.report import findings, tables
from fidelbpe.storage.versioned import Json
from fidelbpe.text import markdown
from fidelbpe.tokenizer.backends import JSON_FILE

_JSON_EXAMPLE = """from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file("tokenizer.json")
ids = tokenizer.encode("ሰላም ለዓለም።").ids
print(ids, tokenizer.decode(ids))"""
_SENTENCEPIECE_EXAMPLE = """from sentencepiece import SentencePieceProcessor

tokenizer = SentencePieceProcessor(model_file="tokenizer.model")
ids = tokenizer.encode("ሰላም ለዓለም።")
print(ids, tokenizer.decode(ids))"""
_SPECIAL_TOKENS = (
    "`tokenizers` and `transformers` read a special token in text as that token; `fidelbpe.load` keeps it as text."
)
_BESIDE_A_MODEL = (
    "Beside a Qwen 2 `config.json`, `transformers` 5 keeps the splitting rule only while `tokenizer_config.json` has "
    "its `trust_remote_code` key, which runs no code. `save_pretrained` drops it, so copy that file again afterwards."
)
_TWO_FILES = (
    "`vocab.json` and `merges.txt` lack the splitting rule. Use them with the `pre_tokenizer` of `tokenizer.json`."
)


def render(metrics: Json, config: Config, files: Collection[str]) -> bytes:
    is_json = JSON_FILE in files
    limits = [
        *map(markdown.escape, metrics["notes"]),
        "The figures hold for text like the sources. Other languages and domains take more tokens.",
        *([_SPECIAL_TOKENS] if is_json else []),
        *([_BESIDE_A_MODEL] if is_json and not config.extend else []),
        *([_TWO_FILES] if "merges.txt" in files else []),
        *(f"There is no `{form}`: {markdown.escape(why)}." for form, why in metrics["left_out"].items()),
    ]
    parts = [
        f"---\n{yaml.safe_dump(_metadata(config, is_json), allow_unicode=True)}---",
        f"# {markdown.escape(metrics['name'])}",
        f"A tokenizer of {metrics['tokenizers'][0]['vocab_size']:,} tokens, made by fidelbpe with recipe "
        f"`{metrics['recipe']}`. This is release `{metrics['version']}`; `report.html` shows it at work.",
        markdown.escape(f"{findings.verdict(metrics)} {findings.costs(metrics) or ''}"),
        "## Use",
        "In this folder:",
        markdown.fenced(_JSON_EXAMPLE if is_json else _SENTENCEPIECE_EXAMPLE, "python"),
        *(['With transformers: `AutoTokenizer.from_pretrained(".")`.'] if is_json else []),
        "## Figures",
        *map(markdown.table, [*tables.summary(metrics), *tables.details(metrics["tokenizers"])[:2]]),
        "## Sources",
        markdown.table(audit.overview(metrics["corpus"])),
        "## Limits",
        "\n".join(f"- {limit}" for limit in limits),
        "## Config",
        "These settings differ from the defaults. `training_config.yaml` has them all.",
        markdown.fenced(parsing.to_yaml(config, for_card=True), "yaml"),
    ]
    return ("\n\n".join(part.rstrip() for part in parts) + "\n").encode()


def _metadata(config: Config, is_json: bool) -> Json:
    # The Hub refuses a `language` that is not a lower-case ISO 639 code.
    codes = [source.lang.lower() for source in config.sources if source.lang]
    languages = sorted({code for code in codes if code.isascii() and code.isalpha() and len(code) in (2, 3)})
    metadata = {
        "library_name": "transformers" if is_json else "sentencepiece",
        "tags": ["tokenizer", "bpe", "fidelbpe"],
        "language": languages,
        "license": config.publish.license,
    }
    return {key: value for key, value in metadata.items() if value}
