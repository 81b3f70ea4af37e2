"""Continue the training of another byte-level BPE tokenizer, under its own normalizer and splitting rule."""

import json
from collections import Counter
from typing import Any

import numpy as np
import polars as pl
from tokenizers import Tokenizer

from fidelbpe.bpe import characters, counts
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.bpe.vocabulary import Vocabulary
from fidelbpe.errors import InputError
from fidelbpe.models import appending
from fidelbpe.models.appending import ANY_SCRIPT
from fidelbpe.text import bytelevel, string_arrays, unicode_scripts

_BYTES_PER_TOKEN = 9


def check_base(document: dict[str, Any], name: str) -> None:
    model = document["model"]
    if model["type"] != "BPE":
        kind = f"a {model['type']} model"
    elif '"ByteLevel"' not in json.dumps(document["pre_tokenizer"]):
        kind = "a character-level BPE model"
    elif model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
        kind = "a BPE model that marks word parts"
    else:
        return
    raise InputError(f"{name} is {kind}. Only byte-level BPE, such as GPT-2's or Llama 3's, can be extended.")


def split_chunks(table: pl.DataFrame, base: Tokenizer, script: str) -> pl.DataFrame:
    """Piece counts under the base's rule. Pieces are spelled in the byte-level alphabet."""
    if script != ANY_SCRIPT:
        table = table.filter(pl.col("piece").str.contains(unicode_scripts.pattern(script)))
    is_word = table["piece"].str.contains(r"^ ?\p{Lo}+$")
    is_whole = is_word & _leaves_whole(base, table["piece"].filter(is_word))
    pieces: Counter[str] = Counter()
    for chunk, count in table.filter(~is_whole).iter_rows():
        for piece in _split(base, chunk):
            pieces[piece] += count
    words = table.filter(is_whole)
    words = words.with_columns(piece=pl.Series(map(bytelevel.spell, words["piece"].cast(pl.Binary)), dtype=pl.String))
    return counts.total([words, pl.DataFrame({"piece": list(pieces), "count": list(pieces.values())}, counts.SCHEMA)])


def _split(base: Tokenizer, text: str) -> list[str]:
    normalized = base.normalizer.normalize_str(text) if base.normalizer else text
    return [piece for piece, _ in base.pre_tokenizer.pre_tokenize_str(normalized)]


def _leaves_whole(base: Tokenizer, words: pl.Series) -> bool:
    """Asking the base about each word is slow. If one word of all their letters passes unchanged, they all do."""
    points = np.flatnonzero(np.bincount(string_arrays.code_points(words)[0]))
    probe = "".join(map(chr, points)).lstrip(" ") * 2
    return all(_split(base, text) == [bytelevel.spell(text.encode())] for text in (probe, f" {probe}"))


class _Extended(Vocabulary):
    """Allows new tokens only, and only those that no text without the script can contain."""

    def __init__(self, tokens: list[bytes], script: str) -> None:
        super().__init__(tokens)
        self._old, self._has_script = set(tokens), appending.script_test(script)

    def cost(self, left: int, right: int) -> int:
        token = self.tokens[left] + self.tokens[right]
        return int(self._has_script(token) and token not in self._old)


def extend(base: Tokenizer, script: str, training: Training) -> Trained:
    """Add tokens to the base until it has `training.size`."""
    document, words = json.loads(base.to_str()), training.words()
    ids = appending.ids_of(document)
    vocabulary = _Extended(appending.tokens_of(ids), script)
    first, add = len(vocabulary), training.size - base.get_vocab_size()
    if document["model"]["ignore_merges"]:
        words = words.filter(~pl.col("piece").is_in(list(document["model"]["vocab"])))
    pieces = characters.as_ids(words, {token: number for token, number in ids.items() if len(token) == 1})
    pieces = pieces.merged(appending.merges_of(document))
    usage = training.journal.run("bytes", vocabulary, pieces, first + add, training.min_count, _BYTES_PER_TOKEN)
    return appending.finished(document, vocabulary, usage[first:], training)


def old_ids(base: Tokenizer, extended: Tokenizer) -> dict[int, list[int]]:
    """For each new id, the ids that the base gives the same bytes."""
    old = base.get_vocab()
    new = sorted((number, token) for token, number in extended.get_vocab().items() if token not in old)
    return {number: [part.id for part in base.model.tokenize(token)] for number, token in new}
