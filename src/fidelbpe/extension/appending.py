"""What every way of adding tokens to a tokenizer.json shares."""

import json
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import polars as pl
from tokenizers import Tokenizer

from fidelbpe.bpe.learn.sequences import Merge
from fidelbpe.bpe.learn.vocabulary import Vocabulary
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.storage.versioned import Json
from fidelbpe.text import bytelevel, unicode_scripts

ANY_SCRIPT = "any"


class OnlyNewTokens(Vocabulary):
    """Allows only the merges whose token is new, and is one that no text without the script can contain."""

    def __init__(self, tokens: list[bytes], script: str) -> None:
        super().__init__(tokens)
        self._old, self._has_script = set(tokens), script_test(script)

    def cost(self, left: int, right: int) -> int:
        token = self.tokens[left] + self.tokens[right]
        return int(self._has_script(token) and token not in self._old)


def ids_of(document: Json) -> dict[str, int]:
    """Of the model's tokens and the added ones."""
    vocab = document["model"]["vocab"]
    ids = vocab if isinstance(vocab, dict) else {token: number for number, (token, _) in enumerate(vocab)}
    return ids | {token["content"]: token["id"] for token in document["added_tokens"]}


def with_added_in_model(document: Json) -> Json:
    """On loading, an added token that the model lacks would be renumbered to follow the model's last."""
    ids, vocab = ids_of(document), document["model"]["vocab"]
    if isinstance(vocab, list):
        lowest, tokens = min(score for _, score in vocab), {number: token for token, number in ids.items()}
        vocab = [*vocab, *([tokens.get(n, f"<unused {n}>"), lowest] for n in range(len(vocab), max(tokens) + 1))]
    return document | {"model": document["model"] | {"vocab": vocab if isinstance(vocab, list) else ids}}


def merges_of(document: Json) -> list[Merge]:
    ids = document["model"]["vocab"]
    return [(ids[left], ids[right], ids[left + right]) for left, right in document["model"]["merges"]]


def tokens_of(ids: dict[str, int], as_bytes: Callable[[str], bytes | None] = bytelevel.unspell) -> list[bytes]:
    tokens = [b""] * (max(ids.values()) + 1)
    for token, number in ids.items():
        tokens[number] = as_bytes(token) or b""
    return tokens


def script_test(script: str) -> Callable[[bytes], bool]:
    """Whether a token is one that no text without the script can contain."""
    if script == ANY_SCRIPT:
        return lambda _: True
    marks = _telltale_bytes(script)
    return lambda token: any(token[at : at + size] in marks for at in range(len(token)) for size in (2, 3, 1, 4))


def finished(document: Json, vocabulary: Vocabulary, usage: np.ndarray, training: Training) -> Trained:
    """A byte-level tokenizer with the vocabulary's merges after its own."""
    merges = [(bytelevel.spell(left), bytelevel.spell(right)) for left, right in vocabulary.exported_merges()]
    return with_tokens(
        document,
        list(map("".join, merges)),
        vocabulary.exported(usage)[len(vocabulary) - len(vocabulary.merges) :],
        training,
        merges=merges,
    )


def with_tokens(
    document: Json,
    tokens: Sequence[str],
    usage: Iterable[int],
    training: Training,
    merges: Sequence[tuple[str, str]] = (),
    scores: Sequence[float] = (),
) -> Trained:
    """The tokens take the next ids. BPE needs their merges, and Unigram their scores."""
    model = dict(with_added_in_model(document)["model"])
    if model["type"] == "Unigram":
        model["vocab"] = [*model["vocab"], *zip(tokens, scores, strict=True)]
    else:
        model["vocab"] = model["vocab"] | {token: n for n, token in enumerate(tokens, max(model["vocab"].values()) + 1)}
    if merges:
        model["merges"] = [*model["merges"], *merges]
    tokenizer = Tokenizer.from_str(json.dumps(document | {"model": model}))
    return training.finished(
        tokenizer, [*[None] * (tokenizer.get_vocab_size() - len(tokens)), *training.occurrences(usage)]
    )


def _telltale_bytes(script: str) -> set[bytes]:
    """The script's characters, and the starts of them that no assigned character outside it shares."""
    own = {character.encode() for character in unicode_scripts.characters(script)}
    starts = {data[:-1] for data in own if len(data) > 2}
    neighbours = pl.Series(
        [start + bytes([last]) for start in sorted(starts) for last in range(0x80, 0xC0)], dtype=pl.Binary
    )
    others = neighbours.filter(~neighbours.cast(pl.String).str.contains(r"\p{Cn}")).to_list()
    return own | (starts - {data[:-1] for data in others if data not in own})
