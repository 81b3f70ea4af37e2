"""Making each string of `train.require` one token, by merges that come before any that could split it."""

from collections.abc import Iterable

import numpy as np

from fidelbpe.bpe.learn import token_rules
from fidelbpe.bpe.learn.sequences import Merge, Sequences
from fidelbpe.bpe.learn.vocabulary import Vocabulary


def add(vocabulary: Vocabulary, texts: Iterable[str], size: int) -> list[Merge]:
    """Returns the merges that this took, which pieces must go through before any more are learned."""
    first = len(vocabulary.merges)
    for text in sorted(texts, key=len):
        symbols = vocabulary.symbols_of(text)
        # A new merge may apply further on in the text too, so the text is encoded again after each.
        while len(tokens := _encoded(symbols, vocabulary)) > 1:
            if not vocabulary.cost(*tokens[:2]):
                raise token_rules.cannot_require(text, "it would be built from a token that is not allowed")
            vocabulary.merge(*tokens[:2])
        if vocabulary.size > size:
            raise token_rules.cannot_require(text, "vocab_size leaves no room for it")
    return vocabulary.merges[first:]


def _encoded(symbols: list[int], vocabulary: Vocabulary) -> list[int]:
    piece = Sequences(np.array(symbols, np.int32), np.array([0, len(symbols)]), np.ones(1, np.int64))
    return piece.merged(vocabulary.merges).ids.tolist()
