"""Adding tokens to one of our own `word` or `phrase` tokenizers, by that recipe's rules."""

from collections.abc import Callable
from typing import NamedTuple, get_args

import numpy as np
import polars as pl

from fidelbpe.bpe import encoder, recipes
from fidelbpe.bpe.count import splitting
from fidelbpe.bpe.count.counting import Counting
from fidelbpe.bpe.learn import characters
from fidelbpe.bpe.learn.sequences import Sequences
from fidelbpe.bpe.learn.vocabulary import CharacterVocabulary
from fidelbpe.bpe.recipes.word import as_raw_text
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.config.training import Digits, Train
from fidelbpe.extension import appending
from fidelbpe.storage.versioned import Json
from fidelbpe.text import bytelevel, geez

# A base that needs this many tokens for a character has not learned the corpus's words, so those come first.
_TOKENS_PER_CHARACTER_IF_NEW = 0.75


class Origin(NamedTuple):
    recipe: str
    settings: Train

    @property
    def counting(self) -> Counting:
        return recipes.named(self.recipe).counting(self.settings)


def origin_of(document: Json) -> Origin | None:
    """The recipe that made a tokenizer.json, which its splitting rule gives away. None if it is not one of these."""
    if document["model"]["type"] != "BPE" or document["normalizer"] not in (None, {"type": "Lowercase"}):
        return None
    for digits in get_args(Digits):
        for recipe, pattern in (("word", splitting.word_pattern(digits)), ("phrase", splitting.phrase_pattern(digits))):
            if document["pre_tokenizer"] in map(
                splitting.pre_tokenizer, (pattern, splitting.as_first_released(pattern))
            ):
                return Origin(recipe, Train(digits=digits, lowercase=bool(document["normalizer"])))
    return None


def grow(document: Json, origin: Origin, script: str, training: Training) -> Trained:
    """New merges come after all the old ones, so they only ever join tokens that the base would give."""
    ids, old_merges = appending.ids_of(document), appending.merges_of(document)
    vocabulary = _Grown(appending.tokens_of(ids), training.settings, appending.script_test(script))
    first, size = len(vocabulary), len(vocabulary) + training.size - len(ids)
    byte_ids = np.array([ids[bytelevel.spell(bytes([byte]))] for byte in range(256)], np.int32)

    def as_bytes(pieces: pl.DataFrame) -> Sequences:
        return characters.as_bytes(pieces, byte_ids)

    table = as_raw_text(training.words(in_bytes=True), vocabulary, training.seed)
    words = as_bytes(table).merged(old_merges)
    if origin.recipe == "word" or _is_new_to_the_base(words, table):
        share = 1 if origin.recipe == "word" else training.settings.switch
        usage = training.journal.run("word", vocabulary, words, first + int((size - first) * share), training.min_count)
    if origin.recipe == "phrase":
        del words, table
        merges = [*old_merges, *vocabulary.merges]
        within_words = encoder.merges_within_words(merges, vocabulary.tokens)
        phrases = as_raw_text(training.phrases(), vocabulary, training.seed)
        pieces = characters.as_word_tokens(phrases, as_bytes, merges[:within_words]).merged(merges[within_words:])
        usage = training.journal.run("phrase", vocabulary, pieces, size, training.min_count)
    return appending.finished(document, vocabulary, usage, training)


class _Grown(CharacterVocabulary):
    """Characters that the base lacks are built from their bytes, and other merges join only whole ones."""

    def __init__(self, tokens: list[bytes], settings: Train, has_script: Callable[[bytes], bool]) -> None:
        super().__init__(settings, tokens)
        self._old, self._has_script = set(tokens), has_script
        stop, with_stop = geez.FULL_STOP.encode(), [token for token in tokens if geez.FULL_STOP.encode() in token]
        respelled = {token.replace(stop, other.encode()) for token in with_stop for other in geez.FULL_STOP_RESPELLINGS}
        self.respells_full_stop = bool(with_stop) and respelled <= self._old

    def cost(self, left: int, right: int) -> int:
        token = self.tokens[left] + self.tokens[right]
        is_start_of_one = token[0] >= 0xC0 and all(0x80 <= byte < 0xC0 for byte in token[1:])
        is_whole = is_start_of_one or not bytelevel.is_partial(token)
        is_new = all(self._has_script(one) and one not in self._old for one in self.spellings(token))
        return super().cost(left, right) if is_whole and is_new else 0


def _is_new_to_the_base(words: Sequences, table: pl.DataFrame) -> bool:
    tokens = (np.diff(words.offsets) * words.weights.astype(float)).sum()
    return (
        tokens
        > _TOKENS_PER_CHARACTER_IF_NEW * (table["piece"].str.len_chars().to_numpy() * words.weights.astype(float)).sum()
    )
