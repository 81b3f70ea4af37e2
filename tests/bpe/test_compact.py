import functools
import json

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import fidelbpe
from tests.support import cases, kill_at_write, model_of, prose

PARTS = [*"ሰላምነው ፡።\n\t▁1a🌧", " ነው", "፡፡", "<0xE1>", "<s>", *prose(3)[0].split()]
TEXTS = st.one_of(st.text(), st.lists(st.sampled_from(PARTS)).map("".join))
# Ordinary tokens score near -1, and special and byte tokens far below.
LOWEST_ORDINARY_SCORE = -2


@pytest.fixture(scope="module")
def compact():
    return fidelbpe.train(prose(1500), vocab_size=1500, recipe="compact")


@given(TEXTS)
def test_any_text_comes_back(compact, text):
    assert compact.decode(compact.encode(text)) == text


def test_the_known_hard_texts_come_back_in_stock_tokenizers(compact):
    stock = tokenizers.Tokenizer.from_str(compact.backend.data.decode())
    for case in cases("roundtrip.jsonl"):
        ids = stock.encode(case["text"]).ids
        assert stock.decode(ids, skip_special_tokens=False) == case["text"]


@given(TEXTS)
def test_the_path_is_the_shortest(compact, text):
    scored = compact.backend.document["model"]["vocab"]
    tokens = {token for token, score in scored if score > LOWEST_ORDINARY_SCORE}

    @functools.cache
    def fewest_from(start):
        if start == len(text):
            return 0
        byte_count = len(text[start].encode())
        fewest = byte_count + fewest_from(start + 1)
        for end in range(start + 1, len(text) + 1):
            if text[start:end] in tokens:
                fewest = min(fewest, 1 + fewest_from(end))
        return fewest

    assert len(compact.encode(text)) == fewest_from(0)


def test_it_needs_fewer_tokens_than_phrase(compact):
    phrase = fidelbpe.train(prose(1500), vocab_size=1500, recipe="phrase")
    unseen = "\n".join(prose(200, seed=5))
    assert compact.vocab_size == phrase.vocab_size
    assert len(compact.encode(unseen)) < len(phrase.encode(unseen))


def test_a_killed_run_goes_on_to_the_same_tokenizer(cli, train, corpus):
    command = ["train", "--data", corpus, "--recipe", "compact", "--vocab-size", 1200]
    command += ["--no-server", "--out", "killed", "--set", "evaluate.baseline=false"]
    kill_at_write(r"checkpoints/train-.*/tokenizer", *command)
    resumed = cli(*command, "--json")
    assert "resuming" in resumed.err

    uninterrupted = train("--data", corpus, recipe="compact")
    assert model_of(json.loads(resumed.out)) == model_of(uninterrupted)
