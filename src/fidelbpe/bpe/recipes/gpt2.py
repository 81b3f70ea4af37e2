"""GPT-2's recipe: merges over bytes, within the pieces of its regex. It gives the stock trainer's tokenizer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fidelbpe.bpe import special_tokens
from fidelbpe.bpe.count.counts import Counting
from fidelbpe.bpe.learn import characters, token_rules
from fidelbpe.bpe.learn.token_rules import TokenRules
from fidelbpe.bpe.learn.vocabulary import Vocabulary
from fidelbpe.bpe.recipes.recipe import Recipe
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.config.training import Train
from fidelbpe.text.bytelevel import BYTE_ORDER, GPT2_PATTERN

_TYPICAL_BYTES_PER_TOKEN = 9
# BYTE_ORDER gives the byte of each id, and this is its inverse.
_ID_OF_BYTE = np.argsort(BYTE_ORDER).astype(np.int32)


def _counting(settings: Train) -> Counting:
    return Counting(word_pattern=GPT2_PATTERN, lowercase=settings.lowercase)


def _check_settings(settings: Train, specials: Sequence[str]) -> None:
    special_tokens.check_byte_level(specials, GPT2_PATTERN)
    token_rules.check(settings, pattern=GPT2_PATTERN, special_tokens=specials, is_strict=False)


def _learn(training: Training) -> Trained:
    settings = training.settings
    rules = TokenRules(settings, is_strict=False) if settings.forbid else None
    vocabulary = Vocabulary(rules=rules)
    required_merges = vocabulary.add_required(settings.require, size=training.room)
    pieces = characters.as_bytes(training.words(in_bytes=True), _ID_OF_BYTE)
    pieces = pieces.merged(required_merges)
    usage = training.merge("bytes", vocabulary, pieces, size=training.room, symbols_per_token=_TYPICAL_BYTES_PER_TOKEN)
    del pieces  # Exporting needs memory too.
    trained = training.finished_byte_level(vocabulary, pattern=GPT2_PATTERN)

    is_text_as_it_is = training.unit == 1 and not training.were_words_thinned and not settings.lowercase
    if not is_text_as_it_is:
        return trained
    # The special tokens come before the learned ones, and the reserved ones after.
    counts = np.zeros(trained.backend.size, np.int64)
    first_learned = len(training.special_tokens)
    counts[first_learned : first_learned + len(usage)] = usage
    return replace(trained, counts=counts.tolist())


RECIPE = Recipe(
    name="gpt2",
    counting=_counting,
    learn=_learn,
    check_settings=_check_settings,
    settings_read=("min_frequency",),
)
