"""Encoding much text at once.

A `phrase` tokenizer doesn't split text at spaces, so `tokenizers` has to merge each whole line up from its bytes. It is
quicker to merge each distinct word once, and then apply only the merges that join words.
"""

import itertools

import numpy as np
import polars as pl

from fidelbpe.bpe.count import counts, splitting
from fidelbpe.bpe.learn import characters
from fidelbpe.bpe.learn.sequences import Merge, Sequences
from fidelbpe.text import bytelevel
from fidelbpe.tokenizer.backends import Backend, JsonBackend

_BYTES_PER_BATCH = 2_000_000
_TEXT_OR_NUMBER = r"[^\p{N}]+|\p{N}+"


def encode(backend: Backend, texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """All the ids, and how many each text has. They are those of `Tokenizer.encode`."""
    if isinstance(backend, JsonBackend) and _is_default_phrase(backend):
        return _encode_by_words(backend, texts)
    return _encode_in_batches(backend, texts)


def merges_within_words(merges: list[Merge], tokens: list[bytes]) -> int:
    """How many merges come before the first that may join two words."""
    for rank, (_, _, merged) in enumerate(merges):
        text = tokens[merged].decode(errors="replace").lstrip()
        has_two_words = len(text.split()) > 1
        ends_in_space = text[-1:].isspace()
        if has_two_words or ends_in_space:
            return rank
    return len(merges)


def _is_default_phrase(backend: JsonBackend) -> bool:
    """Whether splitting as `phrase` does, and then replaying the merges, is all that this tokenizer does."""
    document = backend.document
    if document["pre_tokenizer"] != splitting.pre_tokenizer(bytelevel.SUPERBPE_PATTERN):
        return False
    if document["normalizer"]:
        return False
    if not all(token["special"] for token in document["added_tokens"]):
        return False
    model = document["model"]
    return model["type"] == "BPE" and not model["dropout"] and not model["ignore_merges"]


def _encode_in_batches(backend: Backend, texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """The backend gives lists of Python numbers, which are large, so it gets only a little text at a time."""
    bytes_so_far = pl.col("text").str.len_bytes().cast(pl.Int64).cum_sum()
    batches = texts.to_frame("text").group_by(batch=bytes_so_far // _BYTES_PER_BATCH, maintain_order=True)
    ids = [np.empty(0, np.int32)]
    lengths: list[int] = []
    for _, batch in batches:
        encoded = backend.encode(batch["text"].to_list(), allow_special=False)
        ids.append(np.fromiter(itertools.chain.from_iterable(encoded), np.int32))
        lengths += map(len, encoded)
    return np.concatenate(ids), np.array(lengths, np.int64)


def _encode_by_words(backend: JsonBackend, texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    model = backend.document["model"]
    ids = model["vocab"]
    merges = [(ids[left], ids[right], ids[left + right]) for left, right in model["merges"]]
    byte_tokens = bytelevel.spell(bytes(range(256)))
    id_of_byte = np.array([ids[token] for token in byte_tokens], np.int32)

    def as_bytes(words: pl.DataFrame) -> Sequences:
        return characters.as_bytes(words, id_of_byte)

    pieces = _split_as_phrase(texts)
    word_merge_count = merges_within_words(merges, backend.vocabulary)
    encoded = characters.as_word_tokens(pieces, as_bytes, merges[:word_merge_count])
    encoded = encoded.merged(merges[word_merge_count:])
    lengths = np.bincount(pieces["document"], weights=encoded.lengths(), minlength=len(texts))
    return encoded.ids, lengths.astype(np.int64)


def _split_as_phrase(texts: pl.Series) -> pl.DataFrame:
    """The pieces that SUPERBPE_PATTERN makes, in order, each with the number of its text as its `document`."""
    pieces = texts.str.extract_all(_TEXT_OR_NUMBER).to_frame("piece").with_row_index("document")
    pieces = pieces.explode("piece").drop_nulls()

    # Polars has no look-ahead, so long numbers are cut into thousands in a second step.
    is_long_number = pieces["piece"].str.contains(splitting.LONG_NUMBER)
    numbers = pieces["piece"].filter(is_long_number).unique()
    cut_numbers = pl.DataFrame({"piece": numbers, "digit_groups": counts.each_in_thousands(numbers)})
    pieces = pieces.join(cut_numbers, on="piece", how="left", maintain_order="left").explode("digit_groups")
    return pieces.select("document", piece=pl.coalesce("digit_groups", "piece"), count=pl.lit(1, pl.Int64))
