"""`word` for most of the vocabulary, then a second pass whose merges may join words."""

from collections.abc import Sequence

import polars as pl

from fidelbpe.bpe import special_tokens
from fidelbpe.bpe.count import splitting
from fidelbpe.bpe.count.counts import Counting
from fidelbpe.bpe.learn import characters, token_rules
from fidelbpe.bpe.learn.sequences import Sequences
from fidelbpe.bpe.learn.vocabulary import CharacterVocabulary
from fidelbpe.bpe.recipes import word
from fidelbpe.bpe.recipes.recipe import Recipe
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.config.training import Train


def words_and_phrases(settings: Train, *, digits: str) -> Counting:
    return Counting(
        word_pattern=splitting.word_pattern(digits),
        phrase_pattern=splitting.sentence_pattern(digits),
        takes_lines=True,
        lowercase=settings.lowercase,
        skips_contacts=True,
    )


def learn_phrases(
    training: Training,
    vocabulary: CharacterVocabulary,
    *,
    required: Sequence[str] = (),
    phrases: pl.DataFrame | None = None,
) -> None:
    """The second pass: fill the ids that `vocabulary` has left.

    `phrases` is for a caller that has read the training's phrases already, and put them through `word.as_raw_text`.
    """

    def as_characters(words: pl.DataFrame) -> Sequences:
        return characters.as_ids(words, vocabulary.characters)

    if phrases is None:
        phrases = word.as_raw_text(training.phrases(), vocabulary, training.seed)
    pieces = characters.as_word_tokens(phrases, as_characters, vocabulary.merges)
    del phrases  # Memory peaks in the merge loop.
    required_merges = vocabulary.add_required(required, size=training.room)
    pieces = pieces.merged(required_merges)
    training.merge("phrase", vocabulary, pieces, size=training.room)


def _digits(settings: Train) -> str:
    return settings.digits or "thousands"


def _counting(settings: Train) -> Counting:
    return words_and_phrases(settings, digits=_digits(settings))


def _check_settings(settings: Train, specials: Sequence[str]) -> None:
    pattern = splitting.learned_phrase_pattern(_digits(settings))
    special_tokens.check_byte_level(specials, pattern)
    token_rules.check(settings, pattern=pattern, special_tokens=specials)


def _learn(training: Training) -> Trained:
    settings = training.settings
    digits = _digits(settings)
    word_pattern = splitting.word_pattern(digits)
    required_words = [text for text in settings.require if splitting.is_one_piece(text, pattern=word_pattern)]
    required_phrases = [text for text in settings.require if text not in required_words]

    word_share = settings.switch  # The share of the merges that come before any may join words.
    vocabulary = word.learn_words(training, required=required_words, share_of_merges=word_share)
    learn_phrases(training, vocabulary, required=required_phrases)
    return training.finished_byte_level(vocabulary, pattern=splitting.phrase_pattern(digits))


RECIPE = Recipe(
    name="phrase",
    counting=_counting,
    learn=_learn,
    check_settings=_check_settings,
    settings_read=("digits", "switch", "max_words", "respell", "min_frequency"),
)
