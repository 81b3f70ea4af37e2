"""Getting the compiled loops ready while a command has nothing else to do."""

import polars as pl

from fidelbpe.bpe.count import counts
from fidelbpe.bpe.learn import characters, learner
from fidelbpe.bpe.learn.vocabulary import Vocabulary
from fidelbpe.corpus.dedupe import signatures

_TEXTS = pl.Series(["one word", "one more word"])
_BYTE_COUNT = 256


def load_compiled_code() -> None:
    """Run the main loops on a few words. That loads them from Numba's cache, or else compiles them."""
    signatures.keys(_TEXTS)
    signatures.minhashes(_TEXTS, signatures.BANDS)

    words = counts.count_chunks(_TEXTS).table()
    pieces = characters.as_ids(words, {letter: ord(letter) for letter in "one"})
    vocabulary = Vocabulary()
    learner.learn(vocabulary, pieces, size=_BYTE_COUNT + 1, min_count=1)
    pieces.merged(vocabulary.merges)
