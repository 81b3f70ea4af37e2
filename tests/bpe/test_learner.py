import json
import math
import re
from collections import Counter
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import ByteLevelBPETokenizer

import fidelbpe
from fidelbpe.bpe import recipes, special_tokens
from fidelbpe.bpe.count import counts
from fidelbpe.bpe.count.tally import Tally
from fidelbpe.bpe.learn import characters, learner
from fidelbpe.bpe.learn.journal import Journal
from fidelbpe.bpe.learn.vocabulary import CharacterVocabulary, Vocabulary
from fidelbpe.bpe.training import SubsetCounts, Training
from fidelbpe.config.training import Train
from fidelbpe.text import bytelevel, string_arrays
from tests.support import BYTE_LEVEL, prose, sample

pytestmark = pytest.mark.filterwarnings("ignore:The corpus is too small")

LOWEST_ASSOCIATION = 0.01
HIGHEST_ASSOCIATION = 12
ID_OF_BYTE = [bytelevel.BYTE_ORDER.index(byte) for byte in range(256)]
SMALL_OR_LARGE_COUNTS = st.integers(1, 9) | st.integers(1, 10**6)
PIECES = st.dictionaries(st.text("abሀለ", min_size=1, max_size=14), SMALL_OR_LARGE_COUNTS, min_size=1)
TRICKY_TEXT = st.text("aas't1 \n\t\u00a0ሀለ፡።\u135f🌧", min_size=1, max_size=60)


def naive_tokens(pieces, *, merges, min_count, by_association=False):
    """Textbook BPE, which recounts everything for each merge."""
    tokens = [bytes([byte]) for byte in bytelevel.BYTE_ORDER]
    ids_of_piece = {}
    for piece in pieces:
        ids_of_piece[piece] = [ID_OF_BYTE[byte] for byte in piece.encode()]

    for _ in range(merges):
        pair_counts = Counter()
        usage = Counter()
        for piece, ids in ids_of_piece.items():
            for token in ids:
                usage[token] += pieces[piece]
            for pair in pairwise(ids):
                pair_counts[pair] += pieces[piece]
        # Association goes by each token's usage at the start of the round, or when it was made if that was later.
        # From 256 tokens to 512, a round has 32 merges.
        if len(tokens) % 32 == 0:
            round_usage = dict(usage)
            round_total = usage.total()
        newest_token = len(tokens) - 1
        round_usage.setdefault(newest_token, usage[newest_token])

        scores = {pair: count for pair, count in pair_counts.items() if count >= min_count}
        if by_association:
            for left, right in scores:
                count_by_chance = round_usage[left] / round_total * round_usage[right]
                association = math.log(pair_counts[left, right] / count_by_chance)
                bounded = min(max(association, LOWEST_ASSOCIATION), HIGHEST_ASSOCIATION)
                scores[left, right] *= math.sqrt(bounded / HIGHEST_ASSOCIATION)
        if not scores:
            break
        top_score = max(scores.values())
        left, right = min(pair for pair, score in scores.items() if score == top_score)
        for ids in ids_of_piece.values():
            replace_pair(ids, [left, right], token=len(tokens))
        tokens.append(tokens[left] + tokens[right])
    return tokens[256:]


def replace_pair(ids, pair, *, token):
    position = 0
    while position < len(ids):
        if ids[position : position + 2] == pair:
            ids[position : position + 2] = [token]
        position += 1


def learned_tokens(pieces, *, merges, **options):
    vocabulary = Vocabulary()
    sequences = characters.as_bytes(table_of(pieces), np.array(ID_OF_BYTE, np.int32))
    learner.learn(vocabulary, sequences, size=256 + merges, symbols_per_token=9, **options)
    return vocabulary.tokens[256:]


def table_of(pieces):
    return pl.DataFrame({"piece": list(pieces), "count": list(pieces.values())}, counts.SCHEMA)


def tally_of(texts):
    tally = Tally()
    tally.add(string_arrays.as_arrow(texts))
    return tally


def assert_same_as_stock(texts, size):
    stock = ByteLevelBPETokenizer()
    stock.train_from_iterator(texts, size, special_tokens=list(special_tokens.DEFAULT), show_progress=False)
    theirs = json.loads(stock.to_str())["model"]
    ours = fidelbpe.train(texts, vocab_size=size, recipe="gpt2").backend.document["model"]
    assert ours["merges"] == theirs["merges"]
    assert ours["vocab"] == theirs["vocab"]


@given(pieces=PIECES, merges=st.integers(0, 60), min_count=st.integers(1, 3), by_association=st.booleans())
def test_matches_a_naive_learner(pieces, merges, min_count, by_association):
    options = {"merges": merges, "min_count": min_count, "by_association": by_association}
    assert learned_tokens(pieces, **options) == naive_tokens(pieces, **options)


def test_ranking_by_association_matches_a_naive_learner_over_many_rounds():
    words = Counter(" ".join(prose(150)).split())
    options = {"merges": 200, "min_count": 2}
    learned = learned_tokens(words, by_association=True, **options)
    assert learned == naive_tokens(words, by_association=True, **options)
    assert learned != learned_tokens(words, **options)


@pytest.mark.parametrize("pieces", [{"ab": 2**32 + 1, "cd": 2**32 - 1}, {"ab" * 3: 2**31 - 1, "cd": 2**31 - 2}])
def test_counts_pairs_past_32_bits(pieces):
    assert learned_tokens(pieces, merges=4, min_count=2) == naive_tokens(pieces, merges=4, min_count=2)
    assert learned_tokens(pieces, merges=1, min_count=2) == [b"ab"]


@given(texts=st.lists(TRICKY_TEXT, min_size=1), size=st.integers(260, 340))
def test_gpt2_gives_the_stock_trainers_merges(texts, size):
    assert_same_as_stock(texts, size)


def test_gpt2_gives_the_stock_trainers_merges_on_prose():
    assert_same_as_stock(prose(2000) + sample("eng") + sample("tir"), 3000)


@pytest.mark.parametrize("name", BYTE_LEVEL)
def test_resuming_from_any_merge_ends_the_same(name):
    recipe = recipes.named(name)
    counting = recipe.counting(Train())
    texts = string_arrays.as_arrow(prose(400))
    words = counting.words(counts.count_chunks(texts))
    phrases = counting.phrases(counts.sample_lines(texts, rate=1, seed=0))
    source = SubsetCounts(words=[words], phrases=[phrases])

    def model_from(journal):
        training = Training([source], size=1300, settings=Train(), journal=journal)
        return recipe.learn(training).backend.data

    passes = {}
    snapshots = []

    def take_snapshot(_vocabulary):
        snapshots.append(json.dumps(passes))

    uninterrupted = model_from(Journal(passes, on_merge=take_snapshot))
    for snapshot in [*snapshots[::97], snapshots[-1]]:
        journal = Journal(json.loads(snapshot))
        assert model_from(journal) == uninterrupted


@given(st.lists(st.text("abሀ", max_size=12)))
def test_tally_counts_like_a_counter(texts):
    tally = Tally()
    tally.absorb(tally_of(texts))
    assert tally.table().rows() == list(Counter(texts).items())


def test_tally_keeps_its_counts_as_it_grows():
    numbers = np.random.default_rng(0).integers(300_000, size=400_000)
    texts = [f"word {number}" for number in numbers]
    assert dict(tally_of(texts).table().rows()) == Counter(texts)


def test_thinning_fits_the_budget_and_keeps_the_total():
    pieces = {f"w{number:05}": 1 + 5000 // number for number in range(1, 50_000)}
    symbols_per_piece = 7  # Six characters and a boundary.
    thinned, threshold = counts.thin(table_of(pieces), max_symbols=70_000, in_bytes=False, seed=0)
    assert threshold > 1
    assert len(thinned) * symbols_per_piece <= 70_000
    assert thinned["count"].sum() == pytest.approx(sum(pieces.values()), rel=0.03)
    assert thinned.row(0) == ("w00001", 5001)


def test_the_worked_example_is_what_the_learner_does():
    vocabulary = CharacterVocabulary(Train())
    for letter in "ለላማምሰዊዓ":
        vocabulary.add_character(letter)
    table = table_of({"ሰላም": 5, "ሰላማዊ": 2, "ዓለም": 3})
    pieces = characters.as_ids(table, vocabulary.characters)
    learner.learn(vocabulary, pieces, size=vocabulary.size + 3, min_count=1)
    learned = [token.decode() for token in vocabulary.tokens[-3:]]
    assert learned == re.findall(r"makes (\w+)", learner.__doc__)
