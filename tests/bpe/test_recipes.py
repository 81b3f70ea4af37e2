import json
import random
import warnings

import polars as pl
import pytest
import tiktoken
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Regex, pre_tokenizers

import fidelbpe
from fidelbpe.bpe.count import counts, mixing, splitting
from fidelbpe.text import bytelevel, geez, string_arrays
from tests.support import BYTE_LEVEL, MARATHI, cases, prose

TRICKY = st.text("ab's1234፲ \t\n\r\u00a0\u2028\u3000ሀለ፡።\u135f\u200d,<>|ा🌧", max_size=30)
DIGITS = st.sampled_from(["thousands", "runs", "groups", "single"])


def pieces(pattern, text):
    return [piece for piece, _ in pre_tokenizers.Split(Regex(pattern), "isolated").pre_tokenize_str(text)]


def pattern_of(recipe, digits):
    patterns = {"word": splitting.word_pattern(digits), "phrase": splitting.phrase_pattern(digits)}
    return patterns.get(recipe, bytelevel.GPT2_PATTERN)


def vocabulary(tokenizer):
    return [tokenizer.backend.token(number) for number in range(4, tokenizer.vocab_size)]


def cost(tokenizer, lines):
    return sum(map(len, tokenizer.encode_batch(lines)))


@pytest.mark.parametrize("recipe", BYTE_LEVEL)
def test_known_hard_texts_round_trip(trained, recipe):
    texts = [case["text"] for case in cases("roundtrip.jsonl")]
    assert trained[recipe].decode_batch(trained[recipe].encode_batch(texts)) == texts


@given(st.text() | TRICKY)
def test_any_text_round_trips(trained, text):
    for tokenizer in trained.values():
        assert tokenizer.decode(tokenizer.encode(text)) == text


@given(st.lists(TRICKY), st.sampled_from(["word", "gpt2"]), DIGITS)
def test_counting_splits_as_the_tokenizer_does(texts, recipe, digits):
    pattern = pattern_of(recipe, digits)
    counted = counts.split_chunks(counts.count_chunks(string_arrays.as_arrow(texts)), pattern)
    expected = pl.Series([piece for text in texts for piece in pieces(pattern, text)], dtype=pl.String)
    assert dict(counted.rows()) == dict(expected.value_counts().rows())


@given(TRICKY, st.sampled_from(BYTE_LEVEL), DIGITS)
def test_tiktoken_splits_as_tokenizers_does(text, recipe, digits):
    pattern, data = pattern_of(recipe, digits), text.encode()
    # With every substring a token, tiktoken gives one token for each piece.
    spans = {bytes([byte]) for byte in range(256)} | {data[a:b] for b in range(len(data) + 1) for a in range(b)}
    ranks = {span: rank for rank, span in enumerate(sorted(spans))}
    encoding = tiktoken.Encoding("every", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    assert [piece.decode() for piece in encoding.decode_tokens_bytes(encoding.encode(text))] == pieces(pattern, text)


@pytest.mark.parametrize(
    "word", [*" ".join(MARATHI).replace(".", "").split(), "አለ\u135fች", "ɖɔ\u0301kpɔ\u0300", "می\u200cروم"]
)
def test_marks_and_joiners_stay_with_their_word(word):
    assert pieces(splitting.word_pattern("runs"), word) == [word]


@pytest.mark.parametrize("recipe", ["word", "phrase"])
def test_tokens_are_whole_characters_or_the_start_of_one(trained, recipe):
    for token in filter(bytelevel.is_partial, vocabulary(trained[recipe])):
        assert all(0x80 <= byte < 0xC0 for byte in token[1:]) and len(token) < 4


@pytest.mark.parametrize("recipe", ["word", "phrase"])
def test_every_sign_of_the_ethiopic_block_is_one_token(trained, recipe):
    assert {len(ids) for ids in trained[recipe].encode_batch(geez.MAIN_BLOCK)} == {1}


@pytest.mark.parametrize("recipe", ["word", "phrase"])
@pytest.mark.parametrize("spelling", geez.FULL_STOP_RESPELLINGS)
def test_respelled_full_stops_cost_the_same(trained, recipe, spelling):
    lines = prose(200, seed=9)
    assert cost(trained[recipe], [line.replace("።", spelling) for line in lines]) == cost(trained[recipe], lines)


def test_a_corpus_with_wordspaces_also_suits_spaces():
    tokenizer, lines = fidelbpe.train([line.replace(" ", "፡") for line in prose(3000)], vocab_size=2500), prose(99, 9)
    assert cost(tokenizer, lines) < 1.2 * cost(tokenizer, [line.replace(" ", "፡") for line in lines])


@pytest.mark.parametrize("max_words", [2, 3])
def test_phrases_keep_to_the_cap_and_to_one_line(max_words):
    texts = [f"ቡና እና ሻይ እና ወተት ገዛን {line}\nዝናብ ዘነበ" for line in prose(300)]
    tokens = vocabulary(fidelbpe.train(texts, vocab_size=1200, max_words=max_words))
    assert max(len(token.split()) for token in tokens) == max_words
    assert [token for token in tokens if b"\n" in token] == [b"\n"]


def test_only_phrase_crosses_words_and_only_after_the_switch(trained):
    assert all(len(token.split()) < 2 for token in vocabulary(trained["word"]))
    crossing = [at for at, token in enumerate(vocabulary(trained["phrase"])) if len(token.split()) > 1]
    assert crossing and crossing[0] > 0.7 * 1500


@pytest.mark.parametrize("recipe", ["word", "phrase"])
@pytest.mark.parametrize(
    ("digits", "expected"),
    [("thousands", ["20", "161"]), ("runs", ["20161"]), ("groups", ["201", "61"]), ("single", [*"20161"])],
)
def test_digits_are_settable(recipe, digits, expected):
    with pytest.warns(UserWarning, match="too small for 300 tokens"):
        assert fidelbpe.train(["20161"] * 9, vocab_size=300, recipe=recipe, digits=digits).tokens("20161") == expected


def test_a_size_below_the_minimum_is_refused_with_the_minimum():
    with pytest.raises(fidelbpe.InputError, match="minimum of 260"):
        fidelbpe.train(["ሰላም"], vocab_size=259)


@pytest.mark.parametrize("size", [260, 261, 266, 300, 700, 1111])
def test_the_vocabulary_has_exactly_the_asked_size(size):
    assert fidelbpe.train(prose(300), vocab_size=size).vocab_size == size


def test_past_the_memory_budget_a_seeded_sample_is_used_and_named():
    def model(texts):
        with warnings.catch_warnings(record=True, action="always") as caught:
            data = fidelbpe.train(texts, vocab_size=1000, memory_gb=0.002).backend.data
        assert "Lines were sampled" in str(caught[0].message)
        return data

    assert model(prose(2000)) == model(prose(2000)[::-1])


@pytest.mark.parametrize("recipe", BYTE_LEVEL)
def test_one_word_of_a_million_letters_trains(recipe):
    word = "".join(random.Random(0).choices("ሀለሐመሠረሰሸ", k=1_000_000))
    assert (
        len(json.loads(fidelbpe.train([word], vocab_size=2000, recipe=recipe).backend.data)["model"]["vocab"]) == 2000
    )


def test_temperature_evens_out_sources():
    assert mixing.weights([1, 1], [100, 10_000], 1) == [1, 1]
    assert mixing.weights([1, 1], [100, 10_000], 2) == [10, 1]
    assert mixing.weights([1, 3], [100, 100], 2) == [1, 3]
