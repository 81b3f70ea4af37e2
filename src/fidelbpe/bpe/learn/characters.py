"""From a table of pieces to the sequences of ids that merging starts from: characters, bytes or the tokens of words."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fidelbpe.bpe.count import chunking
from fidelbpe.bpe.count.tally import Tally
from fidelbpe.bpe.learn.sequences import BARRIER, Merge, Sequences
from fidelbpe.text import string_arrays
from fidelbpe.text.string_arrays import CODE_POINT_COUNT

_PHRASES_PER_BATCH = 20_000


def frequencies(pieces: pl.DataFrame) -> np.ndarray:
    """How often each character occurs, by code point."""
    return _as_code_points(pieces).usage(CODE_POINT_COUNT)


def as_ids(pieces: pl.DataFrame, characters: dict[str, int]) -> Sequences:
    """One id for each character. A character that has none becomes a barrier, which no merge crosses."""
    id_of_point = np.full(CODE_POINT_COUNT, BARRIER, np.int32)
    for character, token_id in characters.items():
        id_of_point[ord(character)] = token_id
    points = _as_code_points(pieces)
    return replace(points, ids=id_of_point[points.ids])


def as_bytes(pieces: pl.DataFrame, id_of_byte: np.ndarray) -> Sequences:
    data, offsets = string_arrays.buffers(pieces["piece"])
    return Sequences(id_of_byte[data], offsets, _weights(pieces))


def as_character_tokens(pieces: pl.DataFrame, id_of_byte: np.ndarray, merges: Sequence[Merge]) -> Sequences:
    """Encode the pieces with merges that don't join characters, so that each distinct one is encoded only once."""
    points = _as_code_points(pieces)
    is_used = np.zeros(CODE_POINT_COUNT, bool)
    is_used[points.ids] = True
    used_points = np.flatnonzero(is_used)
    number_of_point = np.zeros(CODE_POINT_COUNT, np.int32)
    number_of_point[used_points] = np.arange(len(used_points))

    used_characters = pl.Series([chr(point) for point in used_points], dtype=pl.String)
    distinct = pl.DataFrame({"piece": used_characters, "count": np.ones(len(used_points), np.int64)})
    encoded = as_bytes(distinct, id_of_byte).merged(merges)
    return encoded.joined(members=number_of_point[points.ids], groups=points.offsets, weights=points.weights)


def as_word_tokens(
    phrases: pl.DataFrame, as_symbols: Callable[[pl.DataFrame], Sequences], merges: Sequence[Merge]
) -> Sequences:
    """Encode the phrases with merges that don't join words, so that each distinct word is encoded only once.

    `as_symbols` turns a table of words into the ids that the merges start from.
    """
    distinct_words = Tally()
    # Each list gets an array per batch: every word's number in the tally, and where each phrase's words end.
    word_numbers = [np.empty(0, np.int32)]  # np.concatenate needs an array even if there are no phrases.
    phrase_offsets = [np.zeros(1, np.int64)]  # The first phrase starts at 0.
    word_count = 0
    for batch in phrases.iter_slices(_PHRASES_PER_BATCH):
        words, offsets = chunking.chunks(batch["piece"], whole_runs=True)
        word_numbers.append(distinct_words.add(words))
        phrase_offsets.append(word_count + offsets[1:])
        word_count += len(words)

    encoded_words = as_symbols(distinct_words.table())
    encoded_words = encoded_words.merged(merges)
    encoded_phrases = encoded_words.joined(
        members=np.concatenate(word_numbers),
        groups=np.concatenate(phrase_offsets),
        weights=_weights(phrases),
    )
    return replace(encoded_phrases, documents=phrases["document"].to_numpy(writable=True))


def _as_code_points(pieces: pl.DataFrame) -> Sequences:
    points, offsets = string_arrays.code_points(pieces["piece"])
    return Sequences(points, offsets, _weights(pieces))


def _weights(pieces: pl.DataFrame) -> np.ndarray:
    # Always writable, since Numba would compile each loop once more for a read-only array.
    return pieces["count"].to_numpy(writable=True)
