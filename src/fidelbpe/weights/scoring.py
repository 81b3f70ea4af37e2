"""How a changed model does against its base: bits per byte if it predicts tokens, or else the cosine of its vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from fidelbpe.extension.mapping import TokenMap
from fidelbpe.weights import probing
from fidelbpe.weights.building import Loaded
from fidelbpe.weights.probing import Probe
from fidelbpe.weights.texts import Text

DECIMALS = 4


@dataclass(frozen=True)
class Scores:
    """One of the two is filled, by the name of each text."""

    bits_per_byte: dict[str, float] = field(default_factory=dict)
    vectors: dict[str, torch.Tensor] = field(default_factory=dict)


def scores(loaded: Loaded, tokenizer: Any, texts: Sequence[Text]) -> Scores:
    if loaded.kind == "encoder":
        return Scores(vectors={text.name: probing.vectors(loaded.model, tokenizer, text.passages) for text in texts})
    probe = Probe(loaded.model, loaded.kind, old_size=len(tokenizer))
    bits = {text.name: round(probe.read(tokenizer, text.passages).bits_per_byte, DECIMALS) for text in texts}
    return Scores(bits_per_byte=bits)


def cosines(result: Scores, base: Scores) -> dict[str, float]:
    """For each text, the mean over its passages."""
    means = {}
    for name, vectors in result.vectors.items():
        means[name] = round(float(torch.cosine_similarity(vectors, base.vectors[name]).mean()), DECIMALS)
    return means


def losses(result: Scores, base: Scores) -> dict[str, float]:
    """For each text, the share by which its bits rose, or by which its cosine is under 1."""
    by_text = {name: 1 - cosine for name, cosine in cosines(result, base).items()}
    for name, bits in result.bits_per_byte.items():
        base_bits = base.bits_per_byte[name]
        by_text[name] = bits / base_bits - 1 if base_bits else 0
    return by_text


def in_words(name: str, result: Scores, base: Scores) -> str:
    """What became of one text."""
    if name in result.vectors:
        return f"on {name}, the cosine of its vectors with the base's is {cosines(result, base)[name]:.3f}"
    return f"on {name}, bits per byte go from {base.bits_per_byte[name]:.3f} to {result.bits_per_byte[name]:.3f}"


def retokenized(texts: Sequence[Text], token_map: TokenMap, *, tokenizer: Any, base_tokenizer: Any) -> list[str]:
    """The names of the texts that are cut into other tokens than before. A token that has only moved is the same."""
    names = []
    for text in texts:
        if text.is_meant_to_change:
            continue
        old_ids = token_ids(base_tokenizer, text.passages)
        moved_ids = [token_map.new_ids.get(old_id) for old_id in old_ids]
        if moved_ids != token_ids(tokenizer, text.passages):
            names.append(text.name)
    return names


def token_ids(tokenizer: Any, passages: Sequence[str]) -> list[int]:
    encoded: Mapping[str, list[list[int]]] = tokenizer(list(passages), add_special_tokens=False)
    return [token_id for ids in encoded["input_ids"] for token_id in ids]
