import json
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
from fidelbpe.bpe import recipes, special_tokens, training
from fidelbpe.bpe.count import counts
from fidelbpe.bpe.count.tally import Tally
from fidelbpe.bpe.learn import characters, learner
from fidelbpe.bpe.learn.journal import Journal
from fidelbpe.bpe.learn.vocabulary import CharacterVocabulary
from fidelbpe.bpe.recipes import gpt2
from fidelbpe.config.training import Train
from fidelbpe.text import bytelevel, string_arrays
from tests.support import BYTE_LEVEL, prose, sample

pytestmark = pytest.mark.filterwarnings("ignore:The corpus is too small")


def naive(pieces, merges, min_count):
    """Recount everything for each merge."""
    tokens = [bytes([byte]) for byte in bytelevel.BYTE_ORDER]
    words = [([bytelevel.BYTE_ORDER.index(byte) for byte in piece.encode()], count) for piece, count in pieces.items()]
    for _ in range(merges):
        pairs = Counter()
        for word, count in words:
            for pair in pairwise(word):
                pairs[pair] += count
        best = min(pairs, key=lambda pair: (-pairs[pair], pair), default=None)
        if best is None or pairs[best] < min_count:
            break
        for word, _ in words:
            at = 0
            while at < len(word):
                if tuple(word[at : at + 2]) == best:
                    word[at : at + 2] = [len(tokens)]
                at += 1
        tokens.append(tokens[best[0]] + tokens[best[1]])
    return tokens[256:]


def table(pieces):
    return pl.DataFrame({"piece": list(pieces), "count": list(pieces.values())}, counts.SCHEMA)


def learned(pieces, merges, min_count):
    return gpt2.learn_merges(table(pieces), 256 + merges, min_count, Journal(), Train())[0].tokens[256:]


def assert_same_as_stock(texts, size):
    stock = ByteLevelBPETokenizer()
    stock.train_from_iterator(texts, size, special_tokens=list(special_tokens.DEFAULT), show_progress=False)
    ours = fidelbpe.train(texts, vocab_size=size, recipe="gpt2").backend.document["model"]
    theirs = json.loads(stock.to_str())["model"]
    assert (ours["merges"], ours["vocab"]) == (theirs["merges"], theirs["vocab"])


@given(
    st.dictionaries(st.text("abሀለ", min_size=1, max_size=14), st.integers(1, 9) | st.integers(1, 10**6), min_size=1),
    st.integers(0, 60),
    st.integers(1, 3),
)
def test_matches_a_naive_learner(pieces, merges, min_count):
    assert learned(pieces, merges, min_count) == naive(pieces, merges, min_count)


@pytest.mark.parametrize("pieces", [{"ab": 2**32 + 1, "cd": 2**32 - 1}, {"ab" * 3: 2**31 - 1, "cd": 2**31 - 2}])
def test_counts_pairs_past_32_bits(pieces):
    assert learned(pieces, 4, 2) == naive(pieces, 4, 2)
    assert learned(pieces, 1, 2) == [b"ab"]


@given(st.lists(st.text("aas't1 \n\t\u00a0ሀለ፡።\u135f🌧", min_size=1, max_size=60), min_size=1), st.integers(260, 340))
def test_gpt2_gives_the_stock_trainers_merges(texts, size):
    assert_same_as_stock(texts, size)


def test_gpt2_gives_the_stock_trainers_merges_on_prose():
    assert_same_as_stock([*prose(2000), *sample("eng"), *sample("tir")], 3000)


@pytest.mark.parametrize("recipe", BYTE_LEVEL)
def test_resuming_from_any_merge_ends_the_same(recipe):
    rule, texts = recipes.named(recipe).counting(Train()), string_arrays.as_arrow(prose(400))
    source = training.Counted(
        [rule.words(counts.count_chunks(texts))], [rule.phrases(counts.sample_lines(texts, 1, 0))]
    )

    def model(journal):
        return recipes.named(recipe).learn(training.Training([source], 1300, Train(), journal=journal)).backend.data

    saved, passes = [], {}
    whole = model(Journal(passes, lambda _: saved.append(json.dumps(passes))))
    for state in [*saved[::97], saved[-1]]:
        assert model(Journal(json.loads(state))) == whole


@given(st.lists(st.text("abሀ", max_size=12)))
def test_tally_counts_like_a_counter(texts):
    assert Tally().absorb(counted(texts)).table().rows() == list(Counter(texts).items())


def counted(texts):
    tally = Tally()
    tally.add(string_arrays.as_arrow(texts))
    return tally


def test_tally_keeps_its_counts_as_it_grows():
    texts = [f"word {number}" for number in np.random.default_rng(0).integers(300_000, size=400_000)]
    assert dict(counted(texts).table().rows()) == Counter(texts)


def test_thinning_fits_the_budget_and_keeps_the_total():
    pieces = {f"w{number:05}": 1 + 5000 // number for number in range(1, 50_000)}
    thinned, threshold = counts.thin(table(pieces), 70_000, False, 0)
    assert threshold > 1 and len(thinned) * 7 <= 70_000
    assert thinned["count"].sum() == pytest.approx(sum(pieces.values()), rel=0.03)
    assert thinned.row(0) == ("w00001", 5001)


def test_the_worked_example_is_what_the_learner_does():
    vocabulary = CharacterVocabulary(Train())
    for letter in "ለላማምሰዊዓ":
        vocabulary.add_character(letter)
    pieces = characters.as_ids(table({"ሰላም": 5, "ሰላማዊ": 2, "ዓለም": 3}), vocabulary.characters)
    learner.learn(vocabulary, pieces, vocabulary.size + 3, 1)
    assert [token.decode() for token in vocabulary.tokens[-3:]] == re.findall(r"makes (\w+)", learner.__doc__)
