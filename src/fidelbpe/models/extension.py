"""Continue the training of another byte-level BPE tokenizer, under its own normalizer and splitting rule."""

import json
from collections import Counter
from typing import Any

import numpy as np
import polars as pl
from tokenizers import Tokenizer

from fidelbpe.bpe import characters, counts
from fidelbpe.bpe.training import RARE_BELOW, Trained, Training
from fidelbpe.bpe.vocabulary import Vocabulary
from fidelbpe.errors import InputError
from fidelbpe.text import bytelevel, string_arrays, unicode_scripts

ANY_SCRIPT = "any"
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

    def __init__(self, ids: dict[str, int], script: str) -> None:
        tokens = [b""] * (max(ids.values()) + 1)
        for token, number in ids.items():
            tokens[number] = bytelevel.unspell(token) or b""
        super().__init__(tokens)
        self._old = set(tokens)
        self._marks = None if script == ANY_SCRIPT else _telltale_bytes(script)

    def cost(self, left: int, right: int) -> int:
        token = self.tokens[left] + self.tokens[right]
        has_script = self._marks is None or any(
            token[start : start + size] in self._marks for start in range(len(token)) for size in (2, 3, 1, 4)
        )
        return int(has_script and token not in self._old)


def _telltale_bytes(script: str) -> set[bytes]:
    """The script's characters, and the starts of them that no assigned character outside it shares."""
    own = {character.encode() for character in unicode_scripts.characters(script)}
    starts = {data[:-1] for data in own if len(data) > 2}
    neighbours = pl.Series(
        [start + bytes([last]) for start in sorted(starts) for last in range(0x80, 0xC0)], dtype=pl.Binary
    )
    others = neighbours.filter(~neighbours.cast(pl.String).str.contains(r"\p{Cn}")).to_list()
    return own | (starts - {data[:-1] for data in others if data not in own})


def extend(base: Tokenizer, script: str, training: Training) -> Trained:
    """Add tokens to the base until it has `training.size`."""
    document, words, add = json.loads(base.to_str()), training.words(), training.size - base.get_vocab_size()
    model = document["model"]
    # Added tokens move into the model: on loading, those outside it would be renumbered after the new ones.
    ids = model["vocab"] | {token["content"]: token["id"] for token in document["added_tokens"]}
    vocabulary = _Extended(ids, script)
    first = len(vocabulary)
    if model["ignore_merges"]:
        words = words.filter(~pl.col("piece").is_in(list(model["vocab"])))
    pieces = characters.as_ids(words, {token: number for token, number in ids.items() if len(token) == 1})
    pieces = pieces.merged([(ids[left], ids[right], ids[left + right]) for left, right in model["merges"]])
    usage = training.journal.run("bytes", vocabulary, pieces, first + add, training.min_count, _BYTES_PER_TOKEN)[first:]
    if not len(usage):
        raise InputError(f"The corpus has too little {script} text to learn a token. Check extend.script.")
    model["merges"] += [list(map(bytelevel.spell, merge)) for merge in vocabulary.exported_merges()]
    model["vocab"] = ids | {bytelevel.spell(vocabulary.tokens[new]): new for new in range(first, len(vocabulary))}
    return training.finished(Tokenizer.from_str(json.dumps(document)), int((usage < RARE_BELOW * training.unit).sum()))


def old_ids(base: Tokenizer, extended: Tokenizer) -> dict[int, list[int]]:
    """For each new id, the ids that the base gives the same bytes."""
    old = base.get_vocab()
    new = sorted((number, token) for token, number in extended.get_vocab().items() if token not in old)
    return {number: [part.id for part in base.model.tokenize(token)] for number, token in new}
