"""The fewest tokens: learn too many, prune them, improve them by swaps, and encode by the shortest path.

The result is a stock Unigram model whose scores are nearly equal, so that its best path is the shortest.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl
from tokenizers import Tokenizer, decoders, models, normalizers

from fidelbpe.bpe import special_tokens
from fidelbpe.bpe.count import splitting
from fidelbpe.bpe.count.counts import Counting
from fidelbpe.bpe.learn import token_rules
from fidelbpe.bpe.learn.pruning import Pruner
from fidelbpe.bpe.learn.vocabulary import CharacterVocabulary
from fidelbpe.bpe.recipes import phrase, word
from fidelbpe.bpe.recipes.recipe import Recipe
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.config.training import Train
from fidelbpe.text import bytelevel, geez
from fidelbpe.tokenizer import roles

_CANDIDATES_PER_ID = 4
_SWAP_ROUNDS = 2
_DIGITS = "runs"
# These spell the characters that have no token. Every ASCII character has one, so its byte needs none.
_BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(128, 256)]
# So low that text which spells a byte token or a special token is cheaper as ordinary tokens.
_SHUNNED_SCORE = -1000.0
# A token's score is -1, less up to this many steps for being rare. With a power of two as the step, sums are exact.
_MAX_RARITY_STEPS = 2**10
_SCORE_STEP = 2**-20


def _counting(settings: Train) -> Counting:
    return phrase.words_and_phrases(settings, digits=_DIGITS)


def _check_settings(settings: Train, specials: Sequence[str]) -> None:
    special_tokens.check_not_learnable(specials, splitting.learned_phrase_pattern(_DIGITS))
    token_rules.check(settings, pattern=None, special_tokens=[*specials, *_BYTE_TOKENS])


def _learn(training: Training) -> Trained:
    words = training.words()
    # The alphabet says which characters have tokens, and whether full stops are respelled.
    alphabet = word.starting_vocabulary(training, words)
    phrases = word.as_raw_text(training.phrases(), alphabet, training.seed)
    pruner = Pruner(
        _all_pieces(words=words, phrases=phrases),
        rules=alphabet,
        fixed=_fixed_tokens(alphabet, training.settings),
        room=training.room - len(_BYTE_TOKENS),
        min_count=training.min_count,
    )

    def learn_and_prune() -> list[str]:
        candidates = _learn_candidates(training, words=words, phrases=phrases)
        return pruner.pruned(candidates)

    tokens = training.journal.step("pruned", learn_and_prune)
    for round_number in range(_SWAP_ROUNDS):
        swap_tokens = partial(pruner.swapped, tokens)
        tokens = training.journal.step(f"swapped {round_number}", swap_tokens)

    occurrences = training.occurrences(pruner.usage(tokens))
    token_counts = dict(zip(tokens, occurrences, strict=True))
    # A token with ። is also exported with ፡፡ and with ::. Pruning saw only ።, so those two get the count 0.
    for token in tokens:
        for spelling in alphabet.spellings(token.encode()):
            token_counts.setdefault(spelling.decode(), 0)
    return _finished(training, token_counts)


def _all_pieces(*, words: pl.DataFrame, phrases: pl.DataFrame) -> pl.DataFrame:
    """The phrases, and the words that are in none, such as brackets and whitespace."""
    has_phrase = pl.col("piece").str.contains(splitting.sentence_pattern(_DIGITS))
    other_words = words.filter(~has_phrase)
    # Words are counted without their documents, so they all get the same one.
    other_words = other_words.with_columns(document=pl.lit(0, pl.UInt32))
    return pl.concat([phrases, other_words])


def _fixed_tokens(alphabet: CharacterVocabulary, settings: Train) -> list[str]:
    """The tokens that pruning must keep, each once."""
    tokens = [*token_rules.ASCII_CHARACTERS, *alphabet.characters]
    if alphabet.respells_full_stop:
        tokens += geez.FULL_STOP_RESPELLINGS
    tokens += settings.require
    return list(dict.fromkeys(tokens))


def _learn_candidates(training: Training, *, words: pl.DataFrame, phrases: pl.DataFrame) -> list[str]:
    """The tokens of a `phrase` vocabulary that is several times too large."""
    # The copy has its own list of notes, since the user never sees this vocabulary.
    oversized = replace(training, size=training.size * _CANDIDATES_PER_ID, notes=[])
    word_share = training.settings.switch  # The share of the merges that come before any may join words.
    vocabulary = word.learn_words(oversized, share_of_merges=word_share, words=words)
    phrase.learn_phrases(oversized, vocabulary, phrases=phrases)
    return [token.decode() for token in vocabulary.tokens if not bytelevel.is_partial(token)]


def _finished(training: Training, token_counts: dict[str, int]) -> Trained:
    """The special tokens get the first ids, then the byte tokens, and then the others from the commonest down."""
    specials = training.special_tokens
    shunned = [*specials, *_BYTE_TOKENS]
    commonest_first = sorted(token_counts, key=lambda token: (-token_counts[token], token))
    scored = [(token, _SHUNNED_SCORE) for token in shunned]
    scored += [(token, _score(token_counts[token])) for token in commonest_first]
    # Byte fallback needs an id for unknown text but never gives it, so any token will do if there is no <unk>.
    unknown_token = roles.by_name(specials).get("unk", _BYTE_TOKENS[-1])
    unknown_id = shunned.index(unknown_token)

    tokenizer = Tokenizer(models.Unigram(scored, unk_id=unknown_id, byte_fallback=True))
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    if training.settings.lowercase:
        tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.add_special_tokens(list(specials))
    special_tokens.add_template(tokenizer, specials, training.settings.template)
    return training.finished(tokenizer)


def _score(count: int) -> float:
    """A hair under -1, so that the shortest path wins, and among equals the one with the more frequent tokens."""
    # The + 2 makes this 1 for a token that never occurs, which so gets all the steps. A count of 2 gets half of them.
    commonness = math.log2(count + 2)
    rarity_steps = round(_MAX_RARITY_STEPS / commonness)
    return -1 - rarity_steps * _SCORE_STEP


RECIPE = Recipe(
    name="compact",
    counting=_counting,
    learn=_learn,
    check_settings=_check_settings,
    settings_read=("switch", "max_words", "respell", "min_frequency"),
)
