"""The card of an adapted model, and the figures that it shares with the terminal and the UI."""

from contextlib import suppress
from dataclasses import dataclass

import yaml

from fidelbpe.storage.versioned import Json
from fidelbpe.text import markdown
from fidelbpe.text.markdown import Table

_HOW_MEASURED = {
    "causal": "Each passage is predicted token by token.",
    "masked": "A fifth of each passage's tokens is masked, and their cost is scaled up to the whole passage.",
    "encoder-decoder": "The encoder reads the first quarter of each passage, and the decoder predicts the rest.",
}
_EXAMPLE = """from transformers import {auto_class}, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(".")
model = {auto_class}.from_pretrained(".")"""
NEEDS_TRAINING = "The model still needs training on the new language before it can use its new tokens."


@dataclass(frozen=True)
class Adaptation:
    """What was done to a model. The fields are the keys of `model` in `adapt --json`."""

    kind: str
    auto_class: str
    added: int
    method: str  # How the new rows were started.
    bits_per_byte: dict[str, dict[str, float]]  # By method and then by text. Empty if the model was not run.


def figures(adaptation: Adaptation) -> Table:
    rows = []
    for method, bits_by_text in adaptation.bits_per_byte.items():
        label = f"{method} (used)" if method == adaptation.method else method
        cells = [f"{bits:.3f}" for bits in bits_by_text.values()]
        rows.append([label, *cells])
    return Table("Bits per byte, where lower is better", ("New rows", "Held-out text", "Other languages"), rows)


def render(adaptation: Adaptation, *, base_name: str, base_card: str) -> bytes:
    base = markdown.escape(base_name)
    metadata = {"library_name": "transformers", "tags": ["fidelbpe"], **_licence_keys(base_card)}
    parts = [
        f"---\n{yaml.safe_dump(metadata)}---",
        f"# {base}, with {adaptation.added:,} more tokens",
        f"**{NEEDS_TRAINING}** fidelbpe added them to the tokenizer of {base}, and gave each a starting row "
        f"({adaptation.method}). The old tokens' rows and all other weights are as they were. So are the base's "
        "licence and its limits.",
        markdown.fenced(_EXAMPLE.format(auto_class=adaptation.auto_class), "python"),
    ]
    if adaptation.bits_per_byte:
        parts.append(markdown.table(figures(adaptation)))
        parts.append(
            f"{_HOW_MEASURED[adaptation.kind]} The held-out text is a few dozen passages of the corpus, and the other "
            "text is ten model-written passages, mostly in English. A base that reads the corpus as unknown tokens "
            "looks better than it is, since it predicts no letters."
        )
    else:
        parts.append("The model was not run, so there are no figures.")
    text = "\n\n".join(part.rstrip() for part in parts)
    return f"{text}\n".encode()


def _licence_keys(card: str) -> Json:
    """The keys such as `license` and `license_link` in the YAML between the first two `---` of a card."""
    # The card may have no such part, or one that is not a YAML mapping.
    with suppress(yaml.YAMLError, AttributeError, IndexError):
        front_matter = card.split("---")[1]
        metadata = yaml.safe_load(front_matter)
        return {key: value for key, value in metadata.items() if key.startswith("license")}
    return {}
