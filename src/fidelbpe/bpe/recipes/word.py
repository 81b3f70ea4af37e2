"""Whole characters first, then merges within words."""

import numpy as np
import polars as pl

from fidelbpe.bpe import characters, respelling, special_tokens, splitting
from fidelbpe.bpe.counting import Counting
from fidelbpe.bpe.recipes.recipe import Recipe
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.bpe.vocabulary import CharacterVocabulary

_CHARACTERS_PER_TOKEN = 3.3


def learn_words(training: Training, share_of_merges: float = 1) -> tuple[CharacterVocabulary, np.ndarray]:
    """Fill that share of the room that the characters leave. Also returns how often each token occurs."""
    words = training.words()
    vocabulary = characters.starting_vocabulary(words, training.room, training.min_count, training.settings)
    size = vocabulary.size + int((training.room - vocabulary.size) * share_of_merges)
    pieces = characters.as_ids(as_raw_text(words, vocabulary, training.seed), vocabulary.characters)
    del words  # Memory peaks in the merge loop.
    return vocabulary, training.journal.run("word", vocabulary, pieces, size, training.min_count, _CHARACTERS_PER_TOKEN)


def as_raw_text(pieces: pl.DataFrame, vocabulary: CharacterVocabulary, seed: int) -> pl.DataFrame:
    """The pieces with the mix of spellings that the tokenizer will meet."""
    if not vocabulary.respells_full_stop:
        return pieces
    return respelling.vary_separators(respelling.unify_full_stops(pieces), seed)


def _learn(training: Training) -> Trained:
    return training.byte_level(*learn_words(training), splitting.word_pattern(training.settings.digits))


RECIPE = Recipe(
    "word",
    counting=lambda settings: Counting(splitting.word_pattern(settings.digits), lowercase=settings.lowercase),
    learn=_learn,
    check_settings=lambda settings, tokens: special_tokens.check_byte_level(
        tokens, splitting.word_pattern(settings.digits)
    ),
)
