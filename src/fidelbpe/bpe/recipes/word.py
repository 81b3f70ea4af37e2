"""Whole characters first, then merges within words. `balanced`, `phrase` and `compact` start with these steps too."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fidelbpe.bpe import special_tokens
from fidelbpe.bpe.count import splitting
from fidelbpe.bpe.count.counts import Counting
from fidelbpe.bpe.learn import characters, respelling, token_rules
from fidelbpe.bpe.learn.vocabulary import CharacterVocabulary
from fidelbpe.bpe.recipes.recipe import Recipe
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.config.training import Train
from fidelbpe.text import geez

_TYPICAL_CHARACTERS_PER_TOKEN = 3.3
_ETHIOPIC_BLOCK = slice(0x1200, 0x1380)
# A corpus counts as Ethiopic if over this share of its characters are.
_ETHIOPIC_SHARE = 0.02
# A character gets a token if it is about as frequent as the last merge will be: characters / (room * this).
_RARE_CHARACTER_DIVISOR = 32
# What `add_full_stops` may take: two ids each for ። and ፡, and one each for ፡፡ and ::.
_IDS_FOR_FULL_STOPS = 6
# A merge takes three ids at most, and a required text takes under one merge for each of its characters.
_IDS_PER_REQUIRED_CHARACTER = 3


def starting_vocabulary(training: Training, words: pl.DataFrame) -> CharacterVocabulary:
    """The bytes, the frequent characters, then the rest of the Ethiopic block, while there is room."""
    settings = training.settings
    vocabulary = CharacterVocabulary(settings)
    frequencies = characters.frequencies(words)
    ethiopic_count = frequencies[_ETHIOPIC_BLOCK].sum()
    is_ethiopic = ethiopic_count > _ETHIOPIC_SHARE * frequencies.sum()
    if is_ethiopic and _may_respell(training, vocabulary):
        vocabulary.varies_separators = True
        if training.respells_full_stop:
            vocabulary.add_full_stops()

    required_characters = "".join(settings.require)
    for character in required_characters:
        vocabulary.add_character(character)
    # The merges that make the required texts come later, so ids are held back for them.
    room = training.room - _IDS_PER_REQUIRED_CHARACTER * len(required_characters)

    candidates = set(token_rules.ASCII_CHARACTERS)
    candidates.update(_frequent_characters(training, frequencies))
    if is_ethiopic:
        candidates.update(geez.MAIN_BLOCK)
    commonest_first = sorted(candidates, key=lambda character: (-frequencies[ord(character)], character))
    for character in commonest_first:
        cost = vocabulary.character_cost(character)
        fits = cost == 0 or vocabulary.size + cost <= room
        if fits and not vocabulary.is_forbidden(character):
            vocabulary.add_character(character)
    return vocabulary


def _may_respell(training: Training, vocabulary: CharacterVocabulary) -> bool:
    has_room = vocabulary.size + _IDS_FOR_FULL_STOPS <= training.room
    if not training.settings.respell or not has_room:
        return False
    marks = (geez.FULL_STOP, geez.WORDSPACE, *geez.FULL_STOP_RESPELLINGS)
    return not any(vocabulary.is_forbidden(mark) for mark in marks)


def _frequent_characters(training: Training, frequencies: np.ndarray) -> list[str]:
    """The characters that occur at least as often as the pair of the last merge is expected to."""
    last_merge_frequency = frequencies.sum() // (training.room * _RARE_CHARACTER_DIVISOR)
    least_frequency = max(training.min_count, last_merge_frequency, 1)
    code_points = np.flatnonzero(frequencies >= least_frequency)
    return [chr(code_point) for code_point in code_points]


def learn_words(
    training: Training, *, required: Sequence[str] = (), share_of_merges: float = 1, words: pl.DataFrame | None = None
) -> CharacterVocabulary:
    """Learn the characters, then merges within words.

    The merges take `share_of_merges` of the ids that the characters and the `required` texts leave free.
    `words` is for a caller that has read the training's words already, which can be done only once.
    """
    if words is None:
        words = training.words()
    vocabulary = starting_vocabulary(training, words)
    required_merges = vocabulary.add_required(required, size=training.room)
    free_ids = training.room - vocabulary.size
    size = vocabulary.size + int(free_ids * share_of_merges)

    words = as_raw_text(words, vocabulary, training.seed)
    pieces = characters.as_ids(words, vocabulary.characters)
    del words  # Memory peaks in the merge loop.
    pieces = pieces.merged(required_merges)
    training.merge("word", vocabulary, pieces, size=size, symbols_per_token=_TYPICAL_CHARACTERS_PER_TOKEN)
    return vocabulary


def as_raw_text(pieces: pl.DataFrame, vocabulary: CharacterVocabulary, seed: int) -> pl.DataFrame:
    """The pieces with every full stop written ።, and a share of them with spaces for ፡ or with ፡ for spaces."""
    if vocabulary.respells_full_stop:
        pieces = respelling.unify_full_stops(pieces)
    if vocabulary.varies_separators:
        pieces = respelling.vary_separators(pieces, seed)
    return pieces


def _pattern(settings: Train) -> str:
    return splitting.word_pattern(settings.digits or "runs")


def _counting(settings: Train) -> Counting:
    return Counting(word_pattern=_pattern(settings), lowercase=settings.lowercase, skips_contacts=True)


def _check_settings(settings: Train, specials: Sequence[str]) -> None:
    pattern = _pattern(settings)
    special_tokens.check_byte_level(specials, pattern)
    token_rules.check(settings, pattern=pattern, special_tokens=specials)


def _learn(training: Training) -> Trained:
    vocabulary = learn_words(training, required=training.settings.require)
    return training.finished_byte_level(vocabulary, pattern=_pattern(training.settings))


RECIPE = Recipe(
    name="word",
    counting=_counting,
    learn=_learn,
    check_settings=_check_settings,
    settings_read=("digits", "respell", "min_frequency"),
)
