"""`word` for most of the vocabulary, then a second pass whose merges may join words."""

from functools import partial

import numpy as np

from fidelbpe.bpe import characters, special_tokens, splitting
from fidelbpe.bpe.counting import Counting
from fidelbpe.bpe.recipes import word
from fidelbpe.bpe.recipes.recipe import Recipe
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.config.training import Train


def _counting(settings: Train) -> Counting:
    words, phrases = splitting.word_pattern(settings.digits), splitting.phrase_body(settings.digits)
    return Counting(words, phrases, takes_lines=True, lowercase=settings.lowercase)


def _learn(training: Training) -> Trained:
    vocabulary, word_usage = word.learn_words(training, training.settings.switch)
    phrases = word.as_raw_text(training.phrases(), vocabulary, training.seed)
    pieces = characters.as_word_tokens(
        phrases, partial(characters.as_ids, characters=vocabulary.characters), vocabulary.merges
    )
    del phrases
    # Whitespace and other pieces outside phrases keep their counts from the first pass.
    outside = np.where(pieces.usage(len(word_usage)) == 0, word_usage, 0)
    usage = training.journal.run("phrase", vocabulary, pieces, training.room, training.min_count)
    usage[: len(outside)] += outside
    return training.byte_level(vocabulary, usage, splitting.phrase_pattern(training.settings.digits))


RECIPE = Recipe(
    "phrase",
    counting=_counting,
    learn=_learn,
    check_settings=lambda settings, tokens: special_tokens.check_byte_level(
        tokens, splitting.phrase_pattern(settings.digits)
    ),
)
