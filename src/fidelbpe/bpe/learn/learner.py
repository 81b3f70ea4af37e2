"""The merge learner: greedy BPE over weighted pieces.

A *piece* is a stretch of text that no token may leave, such as a word. Say the corpus has three:

    ሰ ላ ም   5 times        ሰ ላ ማ ዊ   2 times        ዓ ለ ም   3 times

Count each pair of neighbours: ሰ+ላ 7, ላ+ም 5, ዓ+ለ 3, ለ+ም 3, ላ+ማ 2, ማ+ዊ 2. Then merge the most frequent, again and again:

    1. ሰ+ላ (7) makes ሰላ      ሰላ ም     ሰላ ማ ዊ     ዓ ለ ም
    2. ሰላ+ም (5) makes ሰላም    ሰላም      ሰላ ማ ዊ     ዓ ለ ም
    3. ለ+ም (3) makes ለም      ሰላም      ሰላ ማ ዊ     ዓ ለም      It ties with ዓ+ለ, and has the lower ids.

The list of merges is the tokenizer: encoding replays it. Three things are added to this textbook loop.

- A merge has a *cost*: the number of ids that it takes, which the vocabulary decides. It is 1 as a rule, 0 for a merge
  that is forbidden, and 3 for one that is exported in three spellings. Pairs are ranked by count for their cost.
- A recipe may ask for each pair's count to be weighted by its *association*, which association.py explains.
- Most pairs are too rare ever to win, so only those at or above a *threshold* count are kept in the index. If the
  index runs out, it is built again with a lower one.
"""

from collections.abc import Callable

import numpy as np

from fidelbpe.bpe.learn import association, token_rules
from fidelbpe.bpe.learn.association import RoundCounts
from fidelbpe.bpe.learn.pairs import PairIndex
from fidelbpe.bpe.learn.ranking import RankedPair
from fidelbpe.bpe.learn.sequences import Sequences
from fidelbpe.bpe.learn.vocabulary import NOT_ALLOWED, Vocabulary

# The last merge of a run tends to have a count near tokens / (6 * vocabulary). A threshold well below that
# still leaves most pairs out of the index. A wrong guess costs a rebuild and never changes the result.
_THRESHOLD_DIVISOR = 14
_THRESHOLD_STEP = 8


def learn(
    vocabulary: Vocabulary,
    sequences: Sequences,
    *,
    size: int,
    min_count: int,
    by_association: bool = False,
    symbols_per_token: float = 1,
    on_merge: Callable[[], None] = lambda: None,
) -> np.ndarray:
    """Grow the vocabulary to `size` ids, and return how often each token then occurs.

    Ties go to the smallest (left id, right id), as in the stock trainer. The choice depends on the state alone,
    so a run resumed from any prefix of the merges ends the same. With `by_association`, it must be of whole rounds.
    `symbols_per_token` guesses how far the sequences will shrink, and affects speed only.
    """
    most_merges = max(size - vocabulary.size, 0)
    id_limit = len(vocabulary) + most_merges
    lowest_threshold = max(min_count, 1)
    expected_tokens = sequences.token_count() / symbols_per_token
    guessed_threshold = int(expected_tokens / (_THRESHOLD_DIVISOR * size))
    threshold = max(guessed_threshold, lowest_threshold)
    round_counts = association.counts_of_round(sequences.usage(id_limit)) if by_association else association.UNWEIGHTED

    # Index the pairs that reach the threshold, and merge until there is none left that is surely the best.
    while True:
        first_new_merge = len(vocabulary.merges)
        index = PairIndex(sequences, id_limit=id_limit, threshold=threshold)
        index.weigh_by(round_counts)
        has_every_pair = threshold == lowest_threshold
        while vocabulary.size < size:
            best = index.best()
            if best is None:
                break
            if best.score < threshold and not has_every_pair:
                break  # A pair that was too rare for the index might be better.
            if by_association and _joins_by_chance(best, vocabulary, index, round_counts):
                index.set_best_aside()
                continue
            # Costs are slow to work out, so the index takes each to be 1 until its pair comes out on top.
            cost = _true_cost(best, vocabulary, index, free_ids=size - vocabulary.size)
            if cost == best.cost:
                merged_id = vocabulary.merge(best.left, best.right)
                index.merge(best.number, merged_id)
                if by_association:
                    round_counts = _after_merge(round_counts, index, merged_id)
                on_merge()
            else:
                index.set_cost(best.number, cost)

        if has_every_pair or vocabulary.size >= size:
            return index.usage()[: len(vocabulary)]
        del index  # So that two are never in memory at once.
        sequences = sequences.merged(vocabulary.merges[first_new_merge:])
        threshold = max(threshold // _THRESHOLD_STEP, lowest_threshold)


def _after_merge(round_counts: RoundCounts, index: PairIndex, merged_id: int) -> RoundCounts:
    """Add the new token's count. If a round starts here, take all the counts anew."""
    vocabulary_length = merged_id + 1
    if association.start_of_round(vocabulary_length) != vocabulary_length:
        round_counts.usage[merged_id] = index.usage()[merged_id]
        return round_counts
    fresh_counts = association.counts_of_round(index.usage())
    index.weigh_by(fresh_counts)
    return fresh_counts


def _joins_by_chance(pair: RankedPair, vocabulary: Vocabulary, index: PairIndex, round_counts: RoundCounts) -> bool:
    """Whether the pair reaches past the end of a word, to a word or a mark that has little to do with it."""
    are_pieces_phrases = index.has_documents
    if not are_pieces_phrases or token_rules.continues_a_word(vocabulary.tokens[pair.right]):
        return False
    pair_count = index.count(pair.number)
    return not association.is_predictable(round_counts, left=pair.left, right=pair.right, pair_count=pair_count)


def _true_cost(pair: RankedPair, vocabulary: Vocabulary, index: PairIndex, *, free_ids: int) -> int:
    """How many ids the pair's merge takes, or NOT_ALLOWED."""
    cost = vocabulary.cost(pair.left, pair.right)
    if cost == NOT_ALLOWED or cost > free_ids:
        return NOT_ALLOWED
    if not index.has_documents or index.occurs_in_documents(pair.number, at_least=token_rules.LEAST_DOCUMENTS):
        return cost
    # Only a few documents have this pair. That is fine for a word, but such a phrase is likely to be boilerplate.
    return NOT_ALLOWED if vocabulary.joins_words(pair.left, pair.right) else cost
