"""The merge learner: greedy BPE over weighted pieces.

A *piece* is a stretch of text that no token may leave, such as a word. Say the corpus has three:

    ሰ ላ ም   5 times        ሰ ላ ማ ዊ   2 times        ዓ ለ ም   3 times

Count each pair of neighbours: ሰ+ላ 7, ላ+ም 5, ዓ+ለ 3, ለ+ም 3, ላ+ማ 2, ማ+ዊ 2. Then merge the most frequent, again and again:

    1. ሰ+ላ (7) makes ሰላ      ሰላ ም     ሰላ ማ ዊ     ዓ ለ ም
    2. ሰላ+ም (5) makes ሰላም    ሰላም      ሰላ ማ ዊ     ዓ ለ ም
    3. ለ+ም (3) makes ለም      ሰላም      ሰላ ማ ዊ     ዓ ለም      It ties with ዓ+ለ, and has the lower ids.

The list of merges is the tokenizer: encoding replays it. Two things are added to this textbook loop.

- A merge has a *cost*: the number of ids that it takes, which the vocabulary decides. It is 1 as a rule, 0 for a merge
  that is forbidden, and 3 for one that is exported in three spellings. Pairs are ranked by count for their cost.
- Most pairs are too rare ever to win, so only those at or above a *threshold* count are kept in the index. If the
  index runs out, it is built again with a lower one.
"""

from collections.abc import Callable

import numpy as np

from fidelbpe.bpe.learn.pairs import PairIndex
from fidelbpe.bpe.learn.sequences import Sequences
from fidelbpe.bpe.learn.vocabulary import Vocabulary

# The last merge of a run tends to have a count near tokens / (6 * vocabulary). A threshold well below that
# still leaves most pairs out of the index. A wrong guess costs a rebuild and never changes the result.
_THRESHOLD_DIVISOR = 14
_THRESHOLD_STEP = 8


def learn(
    vocabulary: Vocabulary,
    sequences: Sequences,
    size: int,
    min_count: int,
    symbols_per_token: float = 1,
    on_merge: Callable[[], None] = lambda: None,
) -> np.ndarray:
    """Grow the vocabulary to `size` ids, and return how often each token then occurs.

    Ties go to the smallest (left id, right id), as in the stock trainer. The choice depends on the state alone,
    so a run resumed from any prefix of the merges ends the same.
    `symbols_per_token` guesses how far the sequences will shrink, and affects speed only.
    """
    id_limit = len(vocabulary) + max(size - vocabulary.size, 0)
    tokens = (np.diff(sequences.offsets) * sequences.weights.astype(float)).sum() / symbols_per_token
    threshold = max(min_count, int(tokens / (_THRESHOLD_DIVISOR * size)), 1)
    while True:
        known = len(vocabulary.merges)
        index = PairIndex(sequences, id_limit, threshold)
        has_every_pair = threshold <= max(min_count, 1)
        while vocabulary.size < size and (best := index.best()):
            pair, left, right, assumed_cost, score = best
            cost = vocabulary.cost(left, right)
            if score < threshold and not has_every_pair:
                break  # A pair that was too rare for the index might be better.
            needs_documents = sequences.documents is not None and cost > 0
            if needs_documents and not index.is_widespread(pair) and vocabulary.joins_words(left, right):
                cost = 0
            if cost > size - vocabulary.size:
                index.set_cost(pair, 0)
            elif cost != assumed_cost:
                index.set_cost(pair, cost)
            else:
                index.merge(pair, vocabulary.merge(left, right))
                on_merge()
        if has_every_pair or vocabulary.size >= size:
            return index.usage()[: len(vocabulary)]
        del index
        sequences = sequences.merged(vocabulary.merges[known:])
        threshold = max(min_count, threshold // _THRESHOLD_STEP, 1)
