"""Encoding much text at once.

`balanced` and `phrase` don't split text at spaces, so `tokenizers` has to merge each whole line up from its bytes. It
is quicker to merge each distinct character once, then each distinct word, and to apply only the rest to whole lines.
"""

import itertools
import json
from collections.abc import Callable
from functools import partial
from typing import get_args

import numpy as np
import polars as pl
import tokenizers

from fidelbpe.bpe.count import counts, numbers, splitting
from fidelbpe.bpe.learn import characters
from fidelbpe.bpe.learn.sequences import Merge, Sequences
from fidelbpe.config.training import Digits
from fidelbpe.storage.versioned import Json
from fidelbpe.text import bytelevel
from fidelbpe.tokenizer.backends import Backend, JsonBackend

_BYTES_PER_BATCH = 2_000_000
_UNKNOWN_MARKER = "<no token>"


def encode(backend: Backend, texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """The ids that `Tokenizer.encode` would give for all the texts, end to end, and how many each text has."""
    return _encoder_for(backend)(texts)


def token_counter(backend: Backend) -> Callable[[pl.Series], np.ndarray]:
    """A function that gives how often each id occurs in some texts. Several threads may call it at once."""
    pattern = _word_pattern(backend)
    if pattern:
        assert isinstance(backend, JsonBackend)
        return partial(_count_in_words, _Merges(backend), pattern=pattern, size=backend.size)
    encode_texts = _encoder_for(backend)

    def count(texts: pl.Series) -> np.ndarray:
        ids, _ = encode_texts(texts)
        return np.bincount(ids, minlength=backend.size)[: backend.size]

    return count


def count_unknown(backend: Backend, texts: pl.Series, ids: np.ndarray) -> int:
    """How often the tokenizer met text that it has no token for, in making `ids` of `texts`."""
    if backend.unknown_id is not None:
        return int(np.count_nonzero(ids == backend.unknown_id))
    if not isinstance(backend, JsonBackend):
        return 0
    if backend.is_byte_level and all(backend.id_of(token) is not None for token in bytelevel.BYTE_TOKENS):
        return 0

    # A BPE with no unknown token drops such text without a trace, so a copy that has one does the counting.
    model = backend.document["model"]
    marker_id = backend.size
    marking_model = model | {"unk_token": _UNKNOWN_MARKER, "vocab": model["vocab"] | {_UNKNOWN_MARKER: marker_id}}
    marking_document: Json = backend.document | {"model": marking_model, "added_tokens": []}
    marking = JsonBackend(tokenizers.Tokenizer.from_str(json.dumps(marking_document)))
    marked_ids, _ = _encode_in_batches(marking, texts)
    return int(np.count_nonzero(marked_ids == marker_id))


def merges_of(document: Json) -> list[Merge]:
    ids = document["model"]["vocab"]
    merges = []
    for left, right in document["model"]["merges"]:
        merges.append((ids[left], ids[right], ids[left + right]))
    return merges


def merges_within_words(merges: list[Merge], tokens: list[bytes]) -> int:
    """How many merges come before the first that may join two words."""
    for rank, (_, _, merged_id) in enumerate(merges):
        text = tokens[merged_id].decode(errors="replace").lstrip()
        has_two_words = len(text.split()) > 1
        ends_in_space = text[-1:].isspace()
        if has_two_words or ends_in_space:
            return rank
    return len(merges)


def _merges_within_characters(merges: list[Merge], tokens: list[bytes]) -> int:
    """How many merges come before the first that may join two characters."""
    for rank, (_, right_id, _) in enumerate(merges):
        if tokens[right_id][0] not in bytelevel.CONTINUATION_BYTES:
            return rank
    return len(merges)


class _Merges:
    """A tokenizer's merges, in three runs: within characters, within words, and those that come later."""

    def __init__(self, backend: JsonBackend) -> None:
        id_of = backend.document["model"]["vocab"]
        merges = merges_of(backend.document)
        end_of_words = merges_within_words(merges, backend.vocabulary)
        end_of_characters = _merges_within_characters(merges[:end_of_words], backend.vocabulary)
        self._id_of_byte = np.array([id_of[token] for token in bytelevel.BYTE_TOKENS], np.int32)
        self._within_characters = merges[:end_of_characters]
        self.within_words = merges[end_of_characters:end_of_words]
        self.later = merges[end_of_words:]

    def as_character_tokens(self, words: pl.DataFrame) -> Sequences:
        return characters.as_character_tokens(words, self._id_of_byte, self._within_characters)


def _count_in_words(merges: _Merges, texts: pl.Series, *, pattern: str, size: int) -> np.ndarray:
    """No token leaves a word, so each distinct word is encoded only once."""
    words = counts.split_chunks(counts.count_chunks(texts), pattern)
    encoded = merges.as_character_tokens(words)
    return encoded.merged(merges.within_words + merges.later).usage(size)


def _encoder_for(backend: Backend) -> Callable[[pl.Series], tuple[np.ndarray, np.ndarray]]:
    if isinstance(backend, JsonBackend) and _only_merges(backend, within=bytelevel.SUPERBPE_PATTERN):
        return partial(_encode_by_words, _Merges(backend))
    return partial(_encode_in_batches, backend)


def _word_pattern(backend: Backend) -> str | None:
    """The rule of `gpt2` or `word`, if the tokenizer is of that kind."""
    if not isinstance(backend, JsonBackend):
        return None
    for pattern in (bytelevel.GPT2_PATTERN, *map(splitting.word_pattern, get_args(Digits))):
        if _only_merges(backend, within=pattern):
            return pattern
    return None


def _only_merges(backend: JsonBackend, *, within: str) -> bool:
    """Whether splitting by that pattern, and then replaying the merges, is all that this tokenizer does."""
    document = backend.document
    if document["pre_tokenizer"] != splitting.pre_tokenizer(within):
        return False
    if document["normalizer"]:
        return False
    if not all(token["special"] for token in document["added_tokens"]):
        return False
    model = document["model"]
    if model["type"] != "BPE":
        return False
    skips_merges = model["dropout"] or model["ignore_merges"]
    has_every_byte = all(token in model["vocab"] for token in bytelevel.BYTE_TOKENS)
    return has_every_byte and not skips_merges


def _encode_in_batches(backend: Backend, texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """The backend gives lists of Python numbers, which are large, so it gets only a little text at a time."""
    text_bytes = pl.col("text").str.len_bytes()
    bytes_so_far = text_bytes.cast(pl.Int64).cum_sum()  # In 32 bits, the sum would overflow at 4 GB.
    batch_number = bytes_so_far // _BYTES_PER_BATCH
    batches = texts.to_frame("text").group_by(batch=batch_number, maintain_order=True)

    ids_by_batch = [np.empty(0, np.int32)]  # np.concatenate needs an array even if there are no texts.
    lengths: list[int] = []
    for _, batch in batches:
        ids_by_text = backend.encode(batch["text"].to_list(), allow_special=False)
        batch_ids = itertools.chain.from_iterable(ids_by_text)
        ids_by_batch.append(np.fromiter(batch_ids, np.int32))
        lengths += map(len, ids_by_text)
    return np.concatenate(ids_by_batch), np.array(lengths, np.int64)


def _encode_by_words(merges: _Merges, texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    pieces = _split_as_phrase(texts)
    encoded = characters.as_word_tokens(pieces, merges.as_character_tokens, merges.within_words)
    encoded = encoded.merged(merges.later)
    # A text's length is the sum of its pieces' lengths.
    lengths = np.bincount(pieces["document"], weights=encoded.lengths(), minlength=len(texts))
    return encoded.ids, lengths.astype(np.int64)


def _split_as_phrase(texts: pl.Series) -> pl.DataFrame:
    """The pieces that SUPERBPE_PATTERN makes, in order, each with the number of its text as its `document`."""
    pieces, first_pieces = numbers.cut(texts)
    documents = np.repeat(np.arange(len(texts)), np.diff(first_pieces))
    return pl.DataFrame({"piece": pieces, "document": documents, "count": np.ones(len(pieces), np.int64)})
