"""The fewest tokens: learn too many, prune them, improve them by swaps, and encode by the shortest path.

The result is a stock Unigram model whose scores are nearly equal, so that its best path is the shortest.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import polars as pl
from tokenizers import Tokenizer, decoders, models, normalizers

from fidelbpe.bpe import special_tokens
from fidelbpe.bpe.count import splitting
from fidelbpe.bpe.learn import characters, pruning, token_rules
from fidelbpe.bpe.recipes import phrase, word
from fidelbpe.bpe.recipes.recipe import Recipe
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.config.training import Train
from fidelbpe.text import bytelevel

_OVERSIZE = 4
_SWAP_ROUNDS = 2
_DIGITS = "runs"
_BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(128, 256)]
# So low that text which spells a byte token or a special token is cheaper as text.
_NEVER = -1000.0


def _check_settings(settings: Train, tokens: Sequence[str]) -> None:
    special_tokens.check_not_learnable(tokens, splitting.learned_phrase_pattern(_DIGITS))
    token_rules.check(settings, None, [*tokens, *_BYTE_TOKENS])


def _learn(training: Training) -> Trained:
    words, settings = training.words(), training.settings
    # This says which characters have tokens, and whether full stops are respelled.
    start = characters.starting_vocabulary(words, training.room, training.min_count, settings)
    phrases = word.as_raw_text(training.phrases(), start, training.seed)
    outside = words.filter(~pl.col("piece").str.contains(splitting.sentence_pattern(_DIGITS)))
    pieces = pl.concat([phrases, outside.with_columns(document=pl.lit(0, pl.UInt32))])

    def too_many() -> list[str]:
        larger = replace(training, size=training.size * _OVERSIZE, notes=[])
        vocabulary, _ = word.learn_words(larger, (), settings.switch, words)
        phrase.learn_phrases(larger, vocabulary, phrases)
        return [token.decode() for token in vocabulary.tokens if not bytelevel.is_partial(token)]

    respellings = start.spellings("።".encode())[1:]
    fixed = [*map(chr, range(128)), *start.characters, *map(bytes.decode, respellings), *settings.require]
    pruner = pruning.Pruner(
        pieces, start, list(dict.fromkeys(fixed)), training.room - len(_BYTE_TOKENS), training.min_count
    )
    tokens = training.journal.step("pruned", lambda: pruner.pruned(too_many()))
    for number in range(_SWAP_ROUNDS):
        tokens = training.journal.step(f"swapped {number}", lambda: pruner.swapped(tokens))  # noqa: B023
    counted = dict(zip(tokens, training.occurrences(pruner.usage(tokens)), strict=True))
    exported = {other.decode(): 0 for token in tokens for other in start.spellings(token.encode())} | counted
    return _exported(dict(sorted(exported.items(), key=lambda item: (-item[1], item[0]))), training)


def _exported(counts: dict[str, int], training: Training) -> Trained:
    specials = training.special_tokens
    # Among paths of one length, the one with the more frequent tokens wins. Sums of these scores are exact.
    scored = [(token, -1 - round(2**10 / math.log2(count + 2)) / 2**20) for token, count in counts.items()]
    unused = [(token, _NEVER) for token in (*specials, *_BYTE_TOKENS)]
    # Byte fallback needs an id for unknown text, though it never gives it.
    tokenizer = Tokenizer(
        models.Unigram([*unused, *scored], special_tokens.unknown_id(specials, len(unused) - 1), True)
    )
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    if training.settings.lowercase:
        tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.add_special_tokens(list(specials))
    special_tokens.add_template(tokenizer, specials, training.settings.template)
    return training.finished(tokenizer, [*[0] * len(unused), *counts.values()])


RECIPE = Recipe(
    "compact",
    counting=lambda settings: phrase.counting(settings, _DIGITS),
    learn=_learn,
    check_settings=_check_settings,
    own_settings=("switch", "max_words", "respell", "min_frequency"),
)
