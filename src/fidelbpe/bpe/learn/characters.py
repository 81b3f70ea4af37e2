"""Pieces as runs of characters or bytes, and which characters earn a token."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fidelbpe.bpe.count.chunking import chunks
from fidelbpe.bpe.count.tally import Tally
from fidelbpe.bpe.learn.sequences import BARRIER, Merge, Sequences
from fidelbpe.bpe.learn.vocabulary import CharacterVocabulary
from fidelbpe.config.training import Train
from fidelbpe.text import geez, string_arrays

_CODE_POINTS = 0x110000
_ETHIOPIC_SHARE = 0.02
# A character gets a token if it is about as frequent as the last merge will be.
_RARE_CHARACTER_DIVISOR = 32
_IDS_FOR_FULL_STOPS = 6
_PHRASE_BATCH_ROWS = 20_000


def starting_vocabulary(words: pl.DataFrame, size: int, min_count: int, settings: Train) -> CharacterVocabulary:
    """The bytes, the frequent characters, then the rest of the Ethiopic block, while there is room."""
    vocabulary = CharacterVocabulary(settings)
    frequency = _as_code_points(words).usage(_CODE_POINTS)
    is_ethiopic = frequency[0x1200:0x1380].sum() > _ETHIOPIC_SHARE * frequency.sum()
    may_respell = settings.respell and not any(map(vocabulary.is_forbidden, ("።", "፡", *geez.FULL_STOP_RESPELLINGS)))
    if is_ethiopic and may_respell and size >= vocabulary.size + _IDS_FOR_FULL_STOPS:
        vocabulary.add_full_stops()
    least = max(min_count, frequency.sum() // (size * _RARE_CHARACTER_DIVISOR), 1)
    frequent = np.flatnonzero(frequency >= least).tolist()
    block = [ord(character) for character in geez.MAIN_BLOCK] if is_ethiopic else []
    for character in "".join(settings.require):
        vocabulary.add_character(character)
    room = size - sum(3 * len(text) for text in settings.require)
    for point in sorted({*range(128), *frequent, *block}, key=lambda point: (-frequency[point], point)):
        cost = vocabulary.character_cost(chr(point))
        if (not cost or vocabulary.size + cost <= room) and not vocabulary.is_forbidden(chr(point)):
            vocabulary.add_character(chr(point))
    return vocabulary


def as_ids(pieces: pl.DataFrame, characters: dict[str, int]) -> Sequences:
    """A character that has no id parts its piece in two."""
    id_of = np.full(_CODE_POINTS, BARRIER, np.int32)
    id_of[list(map(ord, characters))] = list(characters.values())
    points = _as_code_points(pieces)
    return Sequences(id_of[points.ids], points.offsets, points.weights)


def as_bytes(pieces: pl.DataFrame, id_of_byte: np.ndarray) -> Sequences:
    data, offsets = string_arrays.buffers(pieces["piece"])
    return Sequences(id_of_byte[data], offsets, pieces["count"].to_numpy(writable=True))


def as_word_tokens(
    phrases: pl.DataFrame, as_symbols: Callable[[pl.DataFrame], Sequences], merges: Sequence[Merge]
) -> Sequences:
    """Encode the phrases with merges that don't join words, so that each distinct word is encoded once."""
    words, numbers, bounds = Tally(), [np.empty(0, np.int32)], [np.zeros(1, np.int64)]
    for part in phrases.iter_slices(_PHRASE_BATCH_ROWS):
        cut, groups = chunks(part["piece"], whole_runs=True)
        numbers.append(words.add(cut))
        bounds.append(groups[1:] + bounds[-1][-1])
    encoded = as_symbols(words.table()).merged(merges)
    joined = encoded.joined(np.concatenate(numbers), np.concatenate(bounds), phrases["count"].to_numpy(writable=True))
    return replace(joined, documents=phrases["document"].to_numpy(writable=True))


def _as_code_points(pieces: pl.DataFrame) -> Sequences:
    return Sequences(*string_arrays.code_points(pieces["piece"]), pieces["count"].to_numpy(writable=True))
