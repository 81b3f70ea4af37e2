"""Whole characters first, then merges within words."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fidelbpe.bpe import special_tokens
from fidelbpe.bpe.count import splitting
from fidelbpe.bpe.count.counting import Counting
from fidelbpe.bpe.learn import characters, requiring, respelling, token_rules
from fidelbpe.bpe.learn.vocabulary import CharacterVocabulary
from fidelbpe.bpe.recipes.recipe import Recipe
from fidelbpe.bpe.training import Training
from fidelbpe.config.training import Train

_CHARACTERS_PER_TOKEN = 3.3


def learn_words(
    training: Training, required: Sequence[str], share_of_merges: float = 1, words: pl.DataFrame | None = None
) -> tuple[CharacterVocabulary, np.ndarray]:
    """Fill that share of the room that the characters leave. Also returns how often each token occurs."""
    words = training.words() if words is None else words
    vocabulary = characters.starting_vocabulary(words, training.room, training.min_count, training.settings)
    first_merges = requiring.add(vocabulary, required, training.room)
    size = vocabulary.size + int((training.room - vocabulary.size) * share_of_merges)
    pieces = characters.as_ids(as_raw_text(words, vocabulary, training.seed), vocabulary.characters).merged(
        first_merges
    )
    del words  # Memory peaks in the merge loop.
    return vocabulary, training.journal.run("word", vocabulary, pieces, size, training.min_count, _CHARACTERS_PER_TOKEN)


def as_raw_text(pieces: pl.DataFrame, vocabulary: CharacterVocabulary, seed: int) -> pl.DataFrame:
    """The pieces with the mix of spellings that the tokenizer will meet."""
    if not vocabulary.respells_full_stop:
        return pieces
    return respelling.vary_separators(respelling.unify_full_stops(pieces), seed)


def _pattern(settings: Train) -> str:
    return splitting.word_pattern(settings.digits or "runs")


def _check_settings(settings: Train, tokens: Sequence[str]) -> None:
    special_tokens.check_byte_level(tokens, _pattern(settings))
    token_rules.check(settings, _pattern(settings), tokens)


RECIPE = Recipe(
    "word",
    counting=lambda settings: Counting(_pattern(settings), lowercase=settings.lowercase),
    learn=lambda training: training.byte_level(
        *learn_words(training, training.settings.require), _pattern(training.settings)
    ),
    check_settings=_check_settings,
    own_settings=("digits", "respell", "min_frequency"),
)
