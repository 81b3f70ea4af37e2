"""GPT-2's recipe: merges over bytes, within the pieces of its regex. It gives the stock trainer's tokenizer."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fidelbpe.bpe import special_tokens
from fidelbpe.bpe.count.counting import Counting
from fidelbpe.bpe.learn import characters, requiring, token_rules
from fidelbpe.bpe.learn.journal import Journal
from fidelbpe.bpe.learn.token_rules import TokenRules
from fidelbpe.bpe.learn.vocabulary import Vocabulary
from fidelbpe.bpe.recipes.recipe import Recipe
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.config.training import Train
from fidelbpe.text import bytelevel
from fidelbpe.text.bytelevel import GPT2_PATTERN

_BYTES_PER_TOKEN = 9


def learn_merges(
    words: pl.DataFrame, size: int, min_count: int, journal: Journal, settings: Train
) -> tuple[Vocabulary, np.ndarray]:
    """The vocabulary, and how often each of its tokens occurs."""
    vocabulary = Vocabulary(rules=TokenRules(settings, is_strict=False) if settings.forbid else None)
    pieces = characters.as_bytes(words, np.argsort(bytelevel.BYTE_ORDER).astype(np.int32))
    pieces = pieces.merged(requiring.add(vocabulary, settings.require, size))
    return vocabulary, journal.run("bytes", vocabulary, pieces, size, min_count, _BYTES_PER_TOKEN)


def _learn(training: Training) -> Trained:
    words = training.words(in_bytes=True)
    learned = learn_merges(words, training.room, training.min_count, training.journal, training.settings)
    return training.byte_level(*learned, GPT2_PATTERN)


def _check_settings(settings: Train, tokens: Sequence[str]) -> None:
    special_tokens.check_byte_level(tokens, GPT2_PATTERN)
    token_rules.check(settings, GPT2_PATTERN, tokens, is_strict=False)


RECIPE = Recipe(
    "gpt2",
    counting=lambda settings: Counting(GPT2_PATTERN, lowercase=settings.lowercase),
    learn=_learn,
    check_settings=_check_settings,
    own_settings=("min_frequency",),
)
