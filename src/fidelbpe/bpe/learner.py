"""The merge learner: greedy BPE over weighted pieces."""

from collections.abc import Callable

import numpy as np

from fidelbpe.bpe.pairs import PairIndex
from fidelbpe.bpe.sequences import Sequences
from fidelbpe.bpe.vocabulary import Vocabulary

# The last merge of a run tends to have a count near tokens / (6 * vocabulary). A floor well below that
# still leaves most pairs out of the index. A wrong guess costs a rebuild and never changes the result.
_FLOOR_DIVISOR = 14
_FLOOR_STEP = 8


def learn(
    vocabulary: Vocabulary,
    sequences: Sequences,
    size: int,
    min_count: int,
    symbols_per_token: float = 1,
    on_merge: Callable[[], None] = lambda: None,
) -> np.ndarray:
    """Grow the vocabulary to `size` slots, and return how often each token then occurs.

    The highest count per slot wins, then the smallest (left id, right id), as in the stock trainer.
    The choice depends on the state alone, so a run resumed from any prefix of the merges ends the same.
    `symbols_per_token` guesses how far the sequences will shrink, and affects speed only.
    """
    id_limit = len(vocabulary) + max(size - vocabulary.slots, 0)
    tokens = (np.diff(sequences.offsets) * sequences.weights.astype(float)).sum() / symbols_per_token
    floor = max(min_count, int(tokens / (_FLOOR_DIVISOR * size)), 1)
    while True:
        known = len(vocabulary.merges)
        index = PairIndex(sequences, id_limit, floor)
        is_last_round = floor <= max(min_count, 1)
        while vocabulary.slots < size and (best := index.best()):
            pair, left, right, assumed_price, score = best
            price = vocabulary.price(left, right)
            if score < floor and not is_last_round:
                break  # A pair that was too rare for the index might be better.
            if price > size - vocabulary.slots:
                index.reprice(pair, 0)
            elif price != assumed_price:
                index.reprice(pair, price)
            else:
                index.merge(pair, vocabulary.merge(left, right))
                on_merge()
        if is_last_round or vocabulary.slots >= size:
            return index.usage()[: len(vocabulary)]
        del index
        sequences = sequences.merged(vocabulary.merges[known:])
        floor = max(min_count, floor // _FLOOR_STEP, 1)
