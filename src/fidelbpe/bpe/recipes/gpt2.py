"""GPT-2's recipe: merges over bytes, within the pieces of its regex. It gives the stock trainer's tokenizer."""

import numpy as np
import polars as pl

from fidelbpe.bpe import characters, special_tokens
from fidelbpe.bpe.counting import Counting
from fidelbpe.bpe.journal import Journal
from fidelbpe.bpe.recipes.recipe import Recipe
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.bpe.vocabulary import Vocabulary
from fidelbpe.text import bytelevel
from fidelbpe.text.bytelevel import GPT2_PATTERN

_BYTES_PER_TOKEN = 9


def learn_merges(words: pl.DataFrame, size: int, min_count: int, journal: Journal) -> tuple[Vocabulary, np.ndarray]:
    """The vocabulary, and how often each of its tokens occurs."""
    vocabulary, pieces = Vocabulary(), characters.as_bytes(words, np.argsort(bytelevel.BYTE_ORDER).astype(np.int32))
    return vocabulary, journal.run("bytes", vocabulary, pieces, size, min_count, _BYTES_PER_TOKEN)


def _learn(training: Training) -> Trained:
    learned = learn_merges(training.words(in_bytes=True), training.room, training.min_count, training.journal)
    return training.byte_level(*learned, GPT2_PATTERN)


RECIPE = Recipe(
    "gpt2",
    counting=lambda settings: Counting(GPT2_PATTERN, lowercase=settings.lowercase),
    learn=_learn,
    check_settings=lambda _, tokens: special_tokens.check_byte_level(tokens, GPT2_PATTERN),
)
