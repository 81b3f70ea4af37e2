"""`word` for most of the vocabulary, then a second pass whose merges may join words."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from fidelbpe.bpe import special_tokens
from fidelbpe.bpe.count import splitting
from fidelbpe.bpe.count.counting import Counting
from fidelbpe.bpe.learn import characters, requiring, token_rules
from fidelbpe.bpe.learn.vocabulary import CharacterVocabulary
from fidelbpe.bpe.recipes import word
from fidelbpe.bpe.recipes.recipe import Recipe
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.config.training import Train


def counting(settings: Train, digits: str) -> Counting:
    words, phrases = splitting.word_pattern(digits), splitting.sentence_pattern(digits)
    return Counting(words, phrases, takes_lines=True, lowercase=settings.lowercase)


def learn_phrases(
    training: Training, vocabulary: CharacterVocabulary, phrases: pl.DataFrame, required: Sequence[str] = ()
) -> np.ndarray:
    """The second pass. Returns how often each token occurs within the phrases."""
    as_symbols = partial(characters.as_ids, characters=vocabulary.characters)
    pieces = characters.as_word_tokens(phrases, as_symbols, vocabulary.merges)
    del phrases  # Memory peaks in the merge loop.
    pieces = pieces.merged(requiring.add(vocabulary, required, training.room))
    return training.journal.run("phrase", vocabulary, pieces, training.room, training.min_count)


def _digits(settings: Train) -> str:
    return settings.digits or "thousands"


def _check_settings(settings: Train, tokens: Sequence[str]) -> None:
    pattern = splitting.learned_phrase_pattern(_digits(settings))
    special_tokens.check_byte_level(tokens, pattern)
    token_rules.check(settings, pattern, tokens)


def _learn(training: Training) -> Trained:
    digits, required = _digits(training.settings), training.settings.require
    within_words = [text for text in required if splitting.is_one_piece(text, splitting.word_pattern(digits))]
    vocabulary, word_usage = word.learn_words(training, within_words, training.settings.switch)
    across_words = [text for text in required if text not in within_words]
    usage = learn_phrases(
        training, vocabulary, word.as_raw_text(training.phrases(), vocabulary, training.seed), across_words
    )
    # Numbers, whitespace and brackets are in no phrase, so they keep their counts from the first pass.
    tokens = pl.Series([token.decode(errors="ignore") for token in vocabulary.tokens[: len(word_usage)]])
    outside = np.flatnonzero(~tokens.str.contains(splitting.sentence_pattern(digits)).to_numpy())
    usage[outside] = np.where(usage[outside] > 0, usage[outside], word_usage[outside])
    return training.byte_level(vocabulary, usage, splitting.phrase_pattern(digits))


RECIPE = Recipe(
    "phrase",
    counting=lambda settings: counting(settings, _digits(settings)),
    learn=_learn,
    check_settings=_check_settings,
    own_settings=("digits", "switch", "max_words", "respell", "min_frequency"),
)
