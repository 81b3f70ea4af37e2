"""What every way of adding merges to a byte-level tokenizer.json shares."""

import json
from collections.abc import Callable

import numpy as np
import polars as pl
from tokenizers import Tokenizer

from fidelbpe.bpe.sequences import Merge
from fidelbpe.bpe.training import RARE_BELOW, Trained, Training
from fidelbpe.bpe.vocabulary import Vocabulary
from fidelbpe.storage.versioned import Json
from fidelbpe.text import bytelevel, unicode_scripts

ANY_SCRIPT = "any"


def ids_of(document: Json) -> dict[str, int]:
    """With the added tokens, which move into the model: on loading, those outside it would be renumbered."""
    return document["model"]["vocab"] | {token["content"]: token["id"] for token in document["added_tokens"]}


def merges_of(document: Json) -> list[Merge]:
    ids = document["model"]["vocab"]
    return [(ids[left], ids[right], ids[left + right]) for left, right in document["model"]["merges"]]


def tokens_of(ids: dict[str, int]) -> list[bytes]:
    tokens = [b""] * (max(ids.values()) + 1)
    for token, number in ids.items():
        tokens[number] = bytelevel.unspell(token) or b""
    return tokens


def script_test(script: str) -> Callable[[bytes], bool]:
    """Whether a token is one that no text without the script can contain."""
    if script == ANY_SCRIPT:
        return lambda _: True
    marks = _telltale_bytes(script)
    return lambda token: any(token[at : at + size] in marks for at in range(len(token)) for size in (2, 3, 1, 4))


def finished(document: Json, vocabulary: Vocabulary, new_usage: np.ndarray, training: Training) -> Trained:
    """The document with the vocabulary's merges after its own."""
    ids, model = ids_of(document), document["model"]
    merges = [(bytelevel.spell(left), bytelevel.spell(right)) for left, right in vocabulary.exported_merges()]
    new_ids = {left + right: number for number, (left, right) in enumerate(merges, max(ids.values()) + 1)}
    model = model | {"vocab": ids | new_ids, "merges": [*model["merges"], *merges]}
    rare_tokens = len(merges) - int((new_usage >= RARE_BELOW * training.unit).sum())
    return training.finished(Tokenizer.from_str(json.dumps(document | {"model": model})), rare_tokens)


def _telltale_bytes(script: str) -> set[bytes]:
    """The script's characters, and the starts of them that no assigned character outside it shares."""
    own = {character.encode() for character in unicode_scripts.characters(script)}
    starts = {data[:-1] for data in own if len(data) > 2}
    neighbours = pl.Series(
        [start + bytes([last]) for start in sorted(starts) for last in range(0x80, 0xC0)], dtype=pl.Binary
    )
    others = neighbours.filter(~neighbours.cast(pl.String).str.contains(r"\p{Cn}")).to_list()
    return own | (starts - {data[:-1] for data in others if data not in own})
