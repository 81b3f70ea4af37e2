"""README.md: the model card."""

import re
from collections.abc import Collection

import yaml

from fidelbpe.bpe.learn import token_rules
from fidelbpe.config import parsing
from fidelbpe.config.settings import Config
from fidelbpe.evaluation.metrics import Metrics
from fidelbpe.report import corpus_tables, tables
from fidelbpe.report.findings import Wording
from fidelbpe.text import markdown
from fidelbpe.tokenizer import Tokenizer
from fidelbpe.tokenizer.backends import JSON_FILE

# The Hub refuses a card with any other kind of `language`.
_ISO_639_CODE = re.compile("[a-z]{2,3}")

_JSON_EXAMPLE = """from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file("tokenizer.json")
ids = tokenizer.encode("ሰላም ለዓለም።").ids
print(ids, tokenizer.decode(ids))"""
_SENTENCEPIECE_EXAMPLE = """from sentencepiece import SentencePieceProcessor

tokenizer = SentencePieceProcessor(model_file="tokenizer.model")
ids = tokenizer.encode("ሰላም ለዓለም።")
print(ids, tokenizer.decode(ids))"""
_ON_JOINED_WORDS = """## Tokens that span words

Some of its tokens hold several words, which has two effects.

- With `is_split_into_words=True`, words are glued together unless each has its space. Pass
  `[" " + word for word in words]`.
- A token can span the end of a prompt and the start of its answer. An evaluation harness that encodes the two as one
  text, and then cuts off the prompt's tokens, can be left with an empty or a wrong continuation. Encode them apart and
  join the ids, as in `encode(prompt) + encode(" " + answer)`, with no special tokens added to the answer."""
_SPECIAL_TOKENS_LIMIT = (
    "`tokenizers` and `transformers` read a special token in text as that token; `fidelbpe.load` keeps it as text."
)
_QWEN_CONFIG_LIMIT = (
    "Beside a Qwen 2 `config.json`, `transformers` 5 keeps the splitting rule only while `tokenizer_config.json` has "
    "its `trust_remote_code` key, which runs no code. `save_pretrained` drops it, so copy that file again afterwards."
)
_VOCAB_AND_MERGES_LIMIT = (
    "`vocab.json` and `merges.txt` lack the splitting rule. Use them with the `pre_tokenizer` of `tokenizer.json`."
)


def render(metrics: Metrics, wording: Wording, config: Config, files: Collection[str], tokenizer: Tokenizer) -> bytes:
    """`files` are the names of the tokenizer's exported forms."""
    has_json_file = JSON_FILE in files
    parts = [
        _front_matter(config, has_json_file=has_json_file),
        f"# {markdown.escape(metrics.name)}",
        _introduction(metrics, wording),
        markdown.escape(wording.verdict),
        "## Use",
        "In this folder:",
    ]
    if has_json_file:
        parts.append(markdown.fenced(_JSON_EXAMPLE, "python"))
        parts.append('With transformers: `AutoTokenizer.from_pretrained(".")`.')
    else:
        parts.append(markdown.fenced(_SENTENCEPIECE_EXAMPLE, "python"))

    if _joins_words(tokenizer):
        parts.append(_ON_JOINED_WORDS)

    parts.append("## Figures")
    for table in tables.summary(metrics):
        parts.append(markdown.table(table))
    parts.append(markdown.table(tables.quality(metrics.tokenizers)))
    parts.append(markdown.table(tables.vocabulary(metrics.tokenizers)))

    parts.append("## Sources")
    parts.append(markdown.table(corpus_tables.overview(metrics.corpus)))

    parts.append("## Limits")
    limits = _limits(metrics, config, files)
    parts.append("\n".join(f"- {limit}" for limit in limits))

    parts.append("## Config")
    parts.append(
        "These settings differ from the defaults. `training_config.yaml` has them all. Locations are left out."
    )
    parts.append(markdown.fenced(parsing.to_yaml(config, with_defaults=False), "yaml"))

    text = "\n\n".join(part.rstrip() for part in parts)
    return f"{text}\n".encode()


def _joins_words(tokenizer: Tokenizer) -> bool:
    for token_id, token in enumerate(tokenizer.backend.vocabulary):
        if token_id not in tokenizer.backend.special_ids and token_rules.is_phrase(token.decode(errors="ignore")):
            return True
    return False


def _front_matter(config: Config, *, has_json_file: bool) -> str:
    metadata: dict[str, str | list[str]] = {
        "library_name": "transformers" if has_json_file else "sentencepiece",
        "tags": ["tokenizer", "bpe", "fidelbpe"],
    }
    codes = {source.lang.lower() for source in config.sources if source.lang}
    languages = sorted(code for code in codes if _ISO_639_CODE.fullmatch(code))
    if languages:
        metadata["language"] = languages
    if config.publish.license:
        metadata["license"] = config.publish.license
    return f"---\n{yaml.safe_dump(metadata, allow_unicode=True)}---"


def _introduction(metrics: Metrics, wording: Wording) -> str:
    what = f"A tokenizer of {metrics.ours.vocab_size:,} tokens, made by fidelbpe with recipe `{metrics.recipe}`."
    if metrics.gate_failures:
        return f"{what} {markdown.escape(wording.headline)} `report.html` says why."
    return f"{what} This is release `{metrics.version}`; `report.html` shows it at work."


def _limits(metrics: Metrics, config: Config, files: Collection[str]) -> list[str]:
    limits = [markdown.escape(note) for note in metrics.notes]
    limits.append("The figures hold for text like the sources. Other languages and domains take more tokens.")
    limits.append("The vocabulary can hold names and phrases that the corpus repeats.")
    if JSON_FILE in files:
        limits.append(_SPECIAL_TOKENS_LIMIT)
        if not config.extend:
            limits.append(_QWEN_CONFIG_LIMIT)
    if "merges.txt" in files:
        limits.append(_VOCAB_AND_MERGES_LIMIT)
    for form, reason in metrics.left_out.items():
        limits.append(f"There is no `{form}`: {markdown.escape(reason)}.")
    return limits
