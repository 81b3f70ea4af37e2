"""Making each string of `train.require` one token, by merges that come before any that could split it."""

from collections.abc import Iterable

import numpy as np

from fidelbpe.bpe import token_rules
from fidelbpe.bpe.sequences import Merge, Sequences
from fidelbpe.bpe.vocabulary import Vocabulary


def add(vocabulary: Vocabulary, texts: Iterable[str], size: int) -> list[Merge]:
    """Returns the merges that this took, which pieces must go through before any more are learned."""
    first = len(vocabulary.merges)
    for text in sorted(texts, key=len):
        ids = np.array(vocabulary.symbols_of(text), np.int32)
        token, *rest = (
            Sequences(ids, np.array([0, len(ids)]), np.ones(1, np.int64)).merged(vocabulary.merges).ids.tolist()
        )
        for part in rest:
            if not vocabulary.cost(token, part):
                raise token_rules.cannot_require(text, "it would be built from a token that is not allowed")
            token = vocabulary.merge(token, part)
        if vocabulary.size > size:
            raise token_rules.cannot_require(text, "vocab_size leaves no room for it")
    return vocabulary.merges[first:]
