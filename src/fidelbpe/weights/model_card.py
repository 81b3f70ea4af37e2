"""The card of an adapted model, and the figures that it shares with the terminal and the UI."""

from contextlib import suppress

import yaml

from fidelbpe.storage.versioned import Json
from fidelbpe.text import markdown
from fidelbpe.text.markdown import Table

_HOW_MEASURED = {
    "causal": "Each passage is predicted token by token.",
    "masked": "A fifth of each passage's tokens is masked, and their cost is scaled up to the whole passage.",
    "encoder-decoder": "The encoder reads the first quarter of each passage, and the decoder predicts the rest.",
}
_EXAMPLE = """from transformers import {0}, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(".")
model = {0}.from_pretrained(".")"""
NEEDS_TRAINING = "The model still needs training on the new language before it can use its new tokens."


def figures(summary: Json) -> Table:
    rows = [
        (f"{method} (used)" if method == summary["method"] else method, *(f"{bits:.3f}" for bits in found.values()))
        for method, found in summary["bits_per_byte"].items()
    ]
    return Table("Bits per byte, where lower is better", ("New rows", "Held-out text", "Other languages"), rows)


def render(summary: Json, base_card: str) -> bytes:
    base = markdown.escape(summary["base"])
    parts = [
        f"---\n{yaml.safe_dump({'library_name': 'transformers', 'tags': ['fidelbpe'], **_licence(base_card)})}---",
        f"# {base}, with {summary['added']:,} more tokens",
        f"**{NEEDS_TRAINING}** fidelbpe added them to the tokenizer of {base}, and gave each a starting row "
        f"({summary['method']}). The old tokens' rows and all other weights are as they were. So are the base's "
        "licence and its limits.",
        markdown.fenced(_EXAMPLE.format(summary["auto_class"]), "python"),
    ]
    if summary["bits_per_byte"]:
        parts += [
            markdown.table(figures(summary)),
            f"{_HOW_MEASURED[summary['kind']]} The held-out text is a few dozen passages of the corpus, and the other "
            "text is ten model-written passages, mostly in English. A base that reads the corpus as unknown tokens "
            "looks better than it is, since it predicts no letters.",
        ]
    else:
        parts.append("The model was not run, so there are no figures.")
    return ("\n\n".join(part.rstrip() for part in parts) + "\n").encode()


def _licence(card: str) -> Json:
    with suppress(yaml.YAMLError, AttributeError, IndexError):
        return {key: value for key, value in yaml.safe_load(card.split("---")[1]).items() if key.startswith("license")}
    return {}
