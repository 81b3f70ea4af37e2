"""The merge learner: greedy BPE over weighted pieces."""

from collections.abc import Callable, Iterator
from heapq import heappop, heappush, heapreplace

import numpy as np

from fidelbpe.bpe.pairs import PairIndex
from fidelbpe.bpe.sequences import Sequences
from fidelbpe.bpe.vocabulary import Vocabulary

# The last merge of a run tends to have a count near tokens / (6 * vocabulary). A floor well below that
# still leaves most pairs out of the index. A wrong guess costs a rebuild and never changes the result.
_FLOOR_DIVISOR = 14
_FLOOR_STEP = 8
_ID_BITS, _PAIR_BITS = 24, 32
_TIE_BITS = 2 * _ID_BITS + _PAIR_BITS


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
        for _ in _merge_best(vocabulary, index, size, floor, is_last_round):
            on_merge()
        if is_last_round or vocabulary.slots >= size:
            return index.usage()[: len(vocabulary)]
        del index
        sequences = sequences.merged(vocabulary.merges[known:])
        floor = max(min_count, floor // _FLOOR_STEP, 1)


def _merge_best(vocabulary: Vocabulary, index: PairIndex, size: int, floor: int, is_last_round: bool) -> Iterator[None]:
    """Merge until the vocabulary is full, or a pair below the floor might be the best one.

    A heap entry packs (-score, left, right, pair) into one integer. Its score is an upper bound, which is
    corrected when it reaches the top.
    """
    heap: list[int] = []
    queued = 0
    while vocabulary.slots < size:
        for count, _, _, left, right in index.pairs(queued):
            heappush(heap, ((-count << _ID_BITS | left) << _ID_BITS | right) << _PAIR_BITS | queued)
            queued += 1
        while heap:
            claimed, tie = divmod(heap[0], 1 << _TIE_BITS)
            ids, pair = divmod(tie, 1 << _PAIR_BITS)
            left, right = divmod(ids, 1 << _ID_BITS)
            count = index.count(pair)
            price = vocabulary.price(left, right) if count >= floor else 0
            if not 0 < price <= size - vocabulary.slots:
                heappop(heap)
            elif count // price != -claimed:
                heapreplace(heap, -(count // price) << _TIE_BITS | tie)
            else:
                break
        if not heap or (-claimed < floor and not is_last_round):
            return
        heappop(heap)
        index.merge(pair, vocabulary.merge(left, right))
        yield
