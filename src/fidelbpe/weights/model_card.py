"""The card of an adapted or trimmed model, and the figures that it shares with the terminal and the UI."""

from contextlib import suppress
from dataclasses import dataclass

import yaml

from fidelbpe.storage.versioned import Json
from fidelbpe.text import markdown
from fidelbpe.text.markdown import Table
from fidelbpe.weights.texts import HELD_OUT, OTHER_LANGUAGES

# The ways to set a model's rows, and what they are measured beside.
CALIBRATED = "calibrated"
MEAN_OF_PIECES = "mean of pieces"
OLD_ROWS = "old rows"  # There is no new token.
BASE = "base"
UNIGRAM_TABLE = "unigram table"

_HOW_MEASURED = {
    "causal": "Each passage is predicted token by token.",
    "masked": "A fifth of each passage's tokens is masked, and their cost is scaled up to the whole passage.",
    "encoder-decoder": "The encoder reads the first quarter of each passage, and the decoder predicts the rest.",
    "encoder": "A passage's vector is the mean of the last states of its tokens.",
}
_EXAMPLE = """from transformers import {auto_class}, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(".")
model = {auto_class}.from_pretrained(".")"""
_SENTENCE_TRANSFORMER_EXAMPLE = """from sentence_transformers import SentenceTransformer

model = SentenceTransformer(".")"""
_TOKENS_SHOWN = 3
_NEEDS_TRAINING = "The model still needs training on the new language before it can use its new tokens."


@dataclass(frozen=True)
class Adaptation:
    """What was done to a model. The fields are the keys of `model` in `adapt --json` and `trim --json`."""

    kind: str
    auto_class: str
    added: int
    removed: int
    vocab_size: int
    keeps_ids: bool
    method: str  # How the new rows were started.
    renamed_special_tokens: dict[str, str | None]  # With the stand-in of each, or None if it is gone.
    # Both are empty if the model was not run. Otherwise one with a head has the first, and an encoder the second.
    bits_per_byte: dict[str, dict[str, float]]  # By method and then by text.
    cosine: dict[str, float]  # By text.
    # These three have the names of texts and languages. The last is the other two together.
    ids_changed: list[str]
    scored_worse: list[str]
    worse_on: list[str]


def what_changed(adaptation: Adaptation) -> str:
    """Such as "8,000 new tokens (calibrated)"."""
    new_tokens = f"{adaptation.added:,} new tokens ({adaptation.method})"
    if adaptation.added and adaptation.keeps_ids:
        return new_tokens
    kept = adaptation.vocab_size - adaptation.added
    kept_tokens = f"{kept:,} of the base's {kept + adaptation.removed:,} tokens"
    return f"{kept_tokens} and {new_tokens}" if adaptation.added else kept_tokens


def headline(adaptation: Adaptation, *, output: str) -> str:
    return f"Wrote {output}, with {what_changed(adaptation)}."


def warnings(adaptation: Adaptation) -> list[str]:
    """What a user of the model must know, in sentences."""
    sentences = []
    if not adaptation.bits_per_byte and not adaptation.cosine:
        sentences.append("The model was not run, so there are no figures, and nothing shows that it does no harm.")
    if adaptation.scored_worse:
        sentences.append(f"It got worse on: {', '.join(adaptation.scored_worse)}.")
    if adaptation.ids_changed:
        sentences.append(f"These are cut into other tokens than before: {', '.join(adaptation.ids_changed)}.")
    renames = [
        f"{token} is now {stand_in}" for token, stand_in in adaptation.renamed_special_tokens.items() if stand_in
    ]
    if renames:
        sentences.append(f"Among its special tokens, {', '.join(renames)}.")
    gone = [token for token, stand_in in adaptation.renamed_special_tokens.items() if not stand_in]
    if gone:
        sentences.append(f"It has lost {len(gone):,} of its special tokens, such as {', '.join(gone[:_TOKENS_SHOWN])}.")
    if adaptation.added:
        sentences.append(_NEEDS_TRAINING)
    return sentences


def tables(adaptation: Adaptation) -> list[Table]:
    return [table for table in (_by_method(adaptation), _by_text(adaptation)) if table.rows]


def _by_method(adaptation: Adaptation) -> Table:
    """No rows unless there was a choice of methods."""
    rows = []
    if UNIGRAM_TABLE in adaptation.bits_per_byte:
        for method, bits in adaptation.bits_per_byte.items():
            label = f"{method} (used)" if method == adaptation.method else method
            rows.append([label, f"{bits[HELD_OUT]:.3f}", f"{bits[OTHER_LANGUAGES]:.3f}"])
    return Table("Bits per byte, where lower is better", ("New rows", "Held-out text", "Other languages"), rows)


def _by_text(adaptation: Adaptation) -> Table:
    if adaptation.cosine:
        rows = [[name, f"{cosine:.4f}"] for name, cosine in adaptation.cosine.items()]
        return Table("Vectors against the base's", ("Text", "Mean cosine"), rows)
    rows = []
    for name, base_bits in adaptation.bits_per_byte.get(BASE, {}).items():
        bits = adaptation.bits_per_byte[adaptation.method][name]
        change = f"{bits / base_bits - 1:+z.1%}" if base_bits else ""
        rows.append([name, f"{base_bits:.3f}", f"{bits:.3f}", change])
    return Table("Bits per byte on each text", ("Text", "Base", "Now", "Change"), rows)


def render(adaptation: Adaptation, *, base_name: str, base_card: str, is_sentence_transformer: bool) -> bytes:
    base = markdown.escape(base_name)
    library = "sentence-transformers" if is_sentence_transformer else "transformers"
    metadata = {"library_name": library, "tags": ["fidelbpe"], **_licence_keys(base_card)}
    ids = "id and its rows" if adaptation.keeps_ids else "rows, under a new id"
    parts = [
        f"---\n{yaml.safe_dump(metadata)}---",
        f"# {base}, with {what_changed(adaptation)}",
        f"fidelbpe made this from {base}. Each of the base's tokens that is here has its {ids}. All other weights are "
        "as they were. So are the base's licence and its limits.",
    ]
    parts += [f"**{markdown.escape(sentence)}**" for sentence in warnings(adaptation)]
    parts.append(markdown.fenced(_EXAMPLE.format(auto_class=adaptation.auto_class), "python"))
    if is_sentence_transformer:
        parts.append(markdown.fenced(_SENTENCE_TRANSFORMER_EXAMPLE, "python"))

    figures = tables(adaptation)
    parts += [markdown.table(table) for table in figures]
    if figures:
        parts.append(
            f"{_HOW_MEASURED[adaptation.kind]} A corpus or a file is measured on a few dozen passages. "
            '"Other languages" is some forty model-written passages in many languages, and each named language '
            "is two or three model-written sentences."
        )
    if adaptation.bits_per_byte:
        parts.append("Text that a tokenizer drops or reads as unknown costs eight more bits for each of its bytes.")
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
