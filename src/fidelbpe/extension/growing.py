"""Adding tokens to one of our own `balanced`, `phrase` or `word` tokenizers, by that recipe's rules."""

from typing import NamedTuple, get_args

import numpy as np
import polars as pl

from fidelbpe.bpe import encoder, recipes
from fidelbpe.bpe.count import splitting
from fidelbpe.bpe.count.counts import Counting
from fidelbpe.bpe.learn import characters
from fidelbpe.bpe.learn.sequences import Merge, Sequences
from fidelbpe.bpe.learn.vocabulary import NOT_ALLOWED, CharacterVocabulary
from fidelbpe.bpe.recipes.word import as_raw_text
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.config.training import Digits, Train
from fidelbpe.extension import appending
from fidelbpe.storage.versioned import Json
from fidelbpe.text import bytelevel, geez

# A base that spends more tokens per character than this has not learned the corpus's words.
_UNFAMILIAR_TOKENS_PER_CHARACTER = 0.75
_LOWEST_LEAD_BYTE = 0xC0  # In UTF-8, a character of several bytes starts with this or a higher one.
_LOWERCASE = {"type": "Lowercase"}
_SPLITTING_PATTERNS = {"word": splitting.word_pattern, "phrase": splitting.phrase_pattern}


class Origin(NamedTuple):
    """The recipe and the settings that one of our tokenizers was trained with."""

    recipe: str
    settings: Train

    @property
    def learns_by_association(self) -> bool:
        return self.recipe == "balanced"

    @property
    def counting(self) -> Counting:
        return recipes.named(self.recipe).counting(self.settings)


def origin_of(document: Json) -> Origin | None:
    """Recognise a `word` or `phrase` tokenizer.json by its splitting rule. Any other gives None.

    One of `balanced` splits as `phrase` does. It is taken for `phrase` here, since only its release can tell.
    """
    if document["model"]["type"] != "BPE":
        return None
    if document["normalizer"] not in (None, _LOWERCASE):
        return None
    lowercase = document["normalizer"] == _LOWERCASE
    for digits in get_args(Digits):
        for recipe, pattern_for in _SPLITTING_PATTERNS.items():
            if _splits_by(document, pattern_for(digits)):
                return Origin(recipe, Train(digits=digits, lowercase=lowercase))
    return None


def _splits_by(document: Json, pattern: str) -> bool:
    as_written_now = splitting.pre_tokenizer(pattern)
    as_first_released = splitting.pre_tokenizer(splitting.as_first_released(pattern))
    return document["pre_tokenizer"] in (as_written_now, as_first_released)


def grow(document: Json, origin: Origin, script: str, training: Training) -> Trained:
    """The base with more tokens. New merges come after all the old ones, so they join tokens that the base gives."""
    ids = appending.ids_of(document)
    add = training.size - len(ids)
    vocabulary = _GrowingVocabulary(document, training.settings, script)
    # `balanced` leaves no sign in its tokens of whether it varied the separators.
    varies_as_balanced = training.by_association and training.settings.respell
    vocabulary.varies_separators = vocabulary.respells_full_stop or varies_as_balanced
    first_new_id = len(vocabulary)
    size = first_new_id + add

    word_counts = as_raw_text(training.words(in_bytes=True), vocabulary, training.seed)
    words = vocabulary.as_bytes(word_counts)
    words = words.merged(vocabulary.old_merges)  # As the base encodes them.
    if origin.recipe == "word":
        training.merge("word", vocabulary, words, size=size)
        return appending.with_byte_level_merges(document, vocabulary, training)

    # As in training from scratch, words come before phrases, unless the base knows the words already.
    if _is_unfamiliar(words, word_counts):
        share_within_words = training.settings.switch
        size_after_words = first_new_id + int(add * share_within_words)
        training.merge("word", vocabulary, words, size=size_after_words)
    del words, word_counts  # The phrases need their memory.

    phrases = _encoded_phrases(vocabulary, training)
    training.merge("phrase", vocabulary, phrases, size=size)
    return appending.with_byte_level_merges(document, vocabulary, training)


class _GrowingVocabulary(CharacterVocabulary):
    """A base's tokens. A new merge either builds a character that the base lacks, or joins whole characters."""

    def __init__(self, document: Json, settings: Train, script: str) -> None:
        ids = appending.ids_of(document)
        tokens = appending.tokens_by_id(ids, as_bytes=bytelevel.unspell)
        super().__init__(settings, tokens)
        self.old_merges: list[Merge] = encoder.merges_of(document)
        self._new_token_rule = appending.NewTokenRule(tokens, script)
        self.respells_full_stop = _respells_full_stop(self._new_token_rule.old_tokens)

        self._id_of_byte = np.array([ids[token] for token in bytelevel.BYTE_TOKENS], np.int32)

    def as_bytes(self, pieces: pl.DataFrame) -> Sequences:
        """The pieces as the base's ids for their bytes, before any merge."""
        return characters.as_bytes(pieces, self._id_of_byte)

    def cost(self, left: int, right: int) -> int:
        token = self.tokens[left] + self.tokens[right]
        if bytelevel.is_partial(token) and not _is_start_of_one_character(token):
            return NOT_ALLOWED
        for spelling in self.spellings(token):
            if not self._new_token_rule.allows(spelling):
                return NOT_ALLOWED
        return super().cost(left, right)


def _is_start_of_one_character(token: bytes) -> bool:
    if token[0] < _LOWEST_LEAD_BYTE:
        return False
    return all(byte in bytelevel.CONTINUATION_BYTES for byte in token[1:])


def _respells_full_stop(tokens: set[bytes]) -> bool:
    """Whether the base has tokens with ።, and has each of them with ፡፡ and with :: too. New tokens must follow suit."""
    full_stop = geez.FULL_STOP.encode()
    with_full_stop = [token for token in tokens if full_stop in token]
    if not with_full_stop:
        return False
    for token in with_full_stop:
        for respelling in geez.FULL_STOP_RESPELLINGS:
            if token.replace(full_stop, respelling.encode()) not in tokens:
                return False
    return True


def _is_unfamiliar(words: Sequences, word_counts: pl.DataFrame) -> bool:
    """Whether the base spells the corpus nearly letter by letter. `words` are those of `word_counts`, in its ids."""
    frequencies = words.weights.astype(float)
    tokens_per_word = np.diff(words.offsets)
    characters_per_word = word_counts["piece"].str.len_chars().to_numpy()
    total_tokens = (tokens_per_word * frequencies).sum()
    total_characters = (characters_per_word * frequencies).sum()
    return total_tokens > _UNFAMILIAR_TOKENS_PER_CHARACTER * total_characters


def _encoded_phrases(vocabulary: _GrowingVocabulary, training: Training) -> Sequences:
    """The corpus's phrases after every merge so far, old and new."""
    merges = vocabulary.old_merges + vocabulary.merges
    # The merges before the first that joins two words can be applied to each distinct word once, which is faster.
    first_across_words = encoder.merges_within_words(merges, vocabulary.tokens)
    word_merges = merges[:first_across_words]
    later_merges = merges[first_across_words:]
    phrase_counts = as_raw_text(training.phrases(), vocabulary, training.seed)
    word_tokens = characters.as_word_tokens(phrase_counts, vocabulary.as_bytes, word_merges)
    return word_tokens.merged(later_merges)
