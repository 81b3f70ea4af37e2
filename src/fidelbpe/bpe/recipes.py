"""The recipes that use our learner: `gpt2`, `word` and `phrase`."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fidelbpe import bytelevel, geez, strings
from fidelbpe.bpe import respelling
from fidelbpe.bpe.chunking import chunks
from fidelbpe.bpe.learner import learn
from fidelbpe.bpe.sequences import BARRIER, Sequences
from fidelbpe.bpe.tally import Tally
from fidelbpe.bpe.vocabulary import CharacterVocabulary, Vocabulary
from fidelbpe.config import Train

_CODE_POINTS = 0x110000
_ETHIOPIC_SHARE = 0.02
# A character gets a token if it is about as frequent as the last merge will be.
_RARE_CHARACTER_DIVISOR = 32
_TWIN_SLOTS = 6
_PHRASE_BATCH_ROWS = 20_000
_SYMBOLS_PER_TOKEN = {"bytes": 9, "word": 3.3, "phrase": 1}


@dataclass
class Journal:
    """The merges of each pass so far. A run that starts with a part of them goes on from there."""

    passes: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    on_merge: Callable[[Vocabulary], None] = lambda _: None

    def run(self, name: str, vocabulary: Vocabulary, pieces: Sequences, size: int, min_count: int) -> np.ndarray:
        done = self.passes.setdefault(name, [])
        replayed = [(left, right, vocabulary.merge(left, right)) for left, right in done]

        def record() -> None:
            done.append(vocabulary.merges[-1][:2])
            self.on_merge(vocabulary)

        shrink = 1 if replayed else _SYMBOLS_PER_TOKEN[name]
        return learn(vocabulary, pieces.merged(replayed), size, min_count, shrink, record)


def gpt2(words: pl.DataFrame, size: int, min_count: int, journal: Journal) -> tuple[Vocabulary, np.ndarray]:
    vocabulary = Vocabulary()
    data, offsets = strings.buffers(words["piece"])
    pieces = Sequences(np.argsort(bytelevel.BYTE_ORDER).astype(np.int32)[data], offsets, _weights(words))
    return vocabulary, journal.run("bytes", vocabulary, pieces, size, min_count)


def word_or_phrase(
    words: pl.DataFrame,
    phrases: pl.DataFrame | None,
    size: int,
    min_count: int,
    settings: Train,
    seed: int,
    journal: Journal,
) -> tuple[Vocabulary, np.ndarray]:
    """Learn from `words` and then, if there are `phrases`, fill the last part of the vocabulary from those."""
    vocabulary = CharacterVocabulary(settings.max_words)
    frequency = _as_code_points(words).usage(_CODE_POINTS)
    is_ethiopic = frequency[0x1200:0x1380].sum() > _ETHIOPIC_SHARE * frequency.sum()
    if is_ethiopic and settings.respell and size >= vocabulary.slots + _TWIN_SLOTS:
        vocabulary.add_twins()
    _add_characters(vocabulary, frequency, is_ethiopic, size, min_count)

    def as_met(table: pl.DataFrame) -> pl.DataFrame:
        if not vocabulary.twins:
            return table
        return respelling.vary_separators(respelling.unify_full_stops(table), seed)

    switch = size if phrases is None else vocabulary.slots + int((size - vocabulary.slots) * settings.switch)
    pieces = as_characters(as_met(words), vocabulary.characters)
    del words  # Memory peaks in the merge loop.
    usage = journal.run("word", vocabulary, pieces, switch, min_count)
    if phrases is None:
        return vocabulary, usage
    pieces = _as_word_tokens(as_met(phrases), vocabulary)
    # Whitespace and other pieces outside phrases keep their counts from the first pass.
    outside = np.where(pieces.usage(len(usage)) == 0, usage, 0)
    usage = journal.run("phrase", vocabulary, pieces, size, min_count)
    usage[: len(outside)] += outside
    return vocabulary, usage


def _add_characters(
    vocabulary: CharacterVocabulary, frequency: np.ndarray, is_ethiopic: bool, size: int, min_count: int
) -> None:
    """Frequent characters first, then the rest of the Ethiopic block, while there is room."""
    least = max(min_count, frequency.sum() // (size * _RARE_CHARACTER_DIVISOR), 1)
    frequent = np.flatnonzero(frequency >= least).tolist()
    block = [ord(character) for character in geez.MAIN_BLOCK] if is_ethiopic else []
    for point in sorted({*range(128), *frequent, *block}, key=lambda point: (-frequency[point], point)):
        if vocabulary.slots + vocabulary.character_price(chr(point)) <= size:
            vocabulary.add_character(chr(point))


def _weights(table: pl.DataFrame) -> np.ndarray:
    return table["count"].to_numpy(writable=True)


def _as_code_points(table: pl.DataFrame) -> Sequences:
    return Sequences(*strings.code_points(table["piece"]), _weights(table))


def as_characters(table: pl.DataFrame, characters: dict[str, int]) -> Sequences:
    id_of = np.full(_CODE_POINTS, BARRIER, np.int32)
    id_of[list(map(ord, characters))] = list(characters.values())
    points = _as_code_points(table)
    return Sequences(id_of[points.ids], points.offsets, points.weights)


def _as_word_tokens(phrases: pl.DataFrame, vocabulary: CharacterVocabulary) -> Sequences:
    """Encode the phrases. No first-pass token has a space after text, so each word is encoded once."""
    words, numbers, bounds = Tally(), [np.empty(0, np.int32)], [np.zeros(1, np.int64)]
    for part in phrases.iter_slices(_PHRASE_BATCH_ROWS):
        cut, groups = chunks(part["piece"], whole_runs=True)
        numbers.append(words.add(cut))
        bounds.append(groups[1:] + bounds[-1][-1])
    encoded = as_characters(words.table(), vocabulary.characters).merged(vocabulary.merges)
    return encoded.joined(np.concatenate(numbers), np.concatenate(bounds), _weights(phrases))
