import itertools
import json
import random
import re
import warnings
from collections import Counter

import pytest
import tiktoken
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Regex, pre_tokenizers

import fidelbpe
from fidelbpe.bpe.count import counts, mixing, splitting
from fidelbpe.config.training import Train
from fidelbpe.extension import growing
from fidelbpe.text import bytelevel, geez, string_arrays
from tests.support import BYTE_LEVEL, MARATHI, cases, prose, unrelated_words_and

TRICKY = st.text("ab's1234፲ \t\n\r\u00a0\u2028\u3000ሀለ፡።\u135f\u200d,<>|ा🌧", max_size=30)
DIGITS = st.sampled_from(["thousands", "runs", "groups", "single"])
MARATHI_WORDS = " ".join(MARATHI).replace(".", "").split()


def pieces(pattern, text):
    splitter = pre_tokenizers.Split(Regex(pattern), "isolated")
    return [piece for piece, _ in splitter.pre_tokenize_str(text)]


def pattern_of(recipe, digits):
    if recipe == "word":
        return splitting.word_pattern(digits)
    if recipe in ("balanced", "phrase"):
        return splitting.phrase_pattern(digits)
    return bytelevel.GPT2_PATTERN


def vocabulary(tokenizer):
    """Every token but the four special ones."""
    return [tokenizer.backend.token(number) for number in range(4, tokenizer.vocab_size)]


def token_count(tokenizer, lines):
    return sum(len(ids) for ids in tokenizer.encode_batch(lines))


@pytest.mark.parametrize("recipe", BYTE_LEVEL)
def test_known_hard_texts_round_trip(trained, recipe):
    texts = [case["text"] for case in cases("roundtrip.jsonl")]
    tokenizer = trained[recipe]
    assert tokenizer.decode_batch(tokenizer.encode_batch(texts)) == texts


@given(st.text() | TRICKY)
def test_any_text_round_trips(trained, text):
    for tokenizer in trained.values():
        assert tokenizer.decode(tokenizer.encode(text)) == text


@given(st.lists(TRICKY), st.sampled_from(["word", "gpt2"]), DIGITS)
def test_counting_splits_as_the_tokenizer_does(texts, recipe, digits):
    pattern = pattern_of(recipe, digits)
    chunks = counts.count_chunks(string_arrays.as_arrow(texts))
    counted = counts.split_chunks(chunks, pattern)
    expected = Counter()
    for text in texts:
        expected.update(pieces(pattern, text))
    assert dict(counted.rows()) == dict(expected)


@given(TRICKY, st.sampled_from(BYTE_LEVEL), DIGITS)
def test_tiktoken_splits_as_tokenizers_does(text, recipe, digits):
    pattern = pattern_of(recipe, digits)
    data = text.encode()
    # With every substring a token, tiktoken gives one token for each piece.
    tokens = {bytes([byte]) for byte in range(256)}
    for start, end in itertools.combinations(range(len(data) + 1), 2):
        tokens.add(data[start:end])
    ranks = {token: rank for rank, token in enumerate(sorted(tokens))}
    encoding = tiktoken.Encoding("every", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    tiktoken_pieces = encoding.decode_tokens_bytes(encoding.encode(text))
    assert [piece.decode() for piece in tiktoken_pieces] == pieces(pattern, text)


@pytest.mark.parametrize("word", [*MARATHI_WORDS, "አለ\u135fች", "ɖɔ\u0301kpɔ\u0300", "می\u200cروم"])
def test_marks_and_joiners_stay_with_their_word(word):
    assert pieces(splitting.word_pattern("runs"), word) == [word]


@pytest.mark.parametrize("recipe", ["word", "balanced", "phrase"])
def test_tokens_are_whole_characters_or_the_start_of_one(trained, recipe):
    continuation_bytes = range(0x80, 0xC0)
    partial_tokens = [token for token in vocabulary(trained[recipe]) if bytelevel.is_partial(token)]
    assert any(len(token) > 1 for token in partial_tokens)
    for token in partial_tokens:
        assert all(byte in continuation_bytes for byte in token[1:])
        assert len(token) < 4


@pytest.mark.parametrize("recipe", ["word", "balanced", "phrase"])
def test_every_sign_of_the_ethiopic_block_is_one_token(trained, recipe):
    assert {len(ids) for ids in trained[recipe].encode_batch(geez.MAIN_BLOCK)} == {1}


@pytest.mark.parametrize("recipe", ["word", "phrase"])
@pytest.mark.parametrize("spelling", geez.FULL_STOP_RESPELLINGS)
def test_respelled_full_stops_cost_the_same(trained, recipe, spelling):
    lines = prose(200, seed=9)
    respelled = [line.replace("።", spelling) for line in lines]
    assert respelled != lines
    assert token_count(trained[recipe], respelled) == token_count(trained[recipe], lines)


def test_balanced_has_no_token_for_a_full_stop_that_its_text_lacks():
    lines = [line for line in prose(1500) if "፡፡" not in line and "::" not in line]
    tokenizer = fidelbpe.train(lines, vocab_size=1500, recipe="balanced")
    tokens = [token.decode(errors="ignore") for token in vocabulary(tokenizer)]
    assert any("።" in token for token in tokens)
    assert not any("፡፡" in token or "::" in token for token in tokens)


def test_balanced_joins_words_that_predict_each_other_and_not_those_that_are_only_common():
    lines = unrelated_words_and("addis ababa")

    def phrases_of(recipe):
        tokens = vocabulary(fidelbpe.train(lines, vocab_size=600, recipe=recipe))
        return {token.strip() for token in tokens if len(token.split()) > 1}

    with pytest.warns(UserWarning, match="too small"):
        assert phrases_of("balanced") == {b"addis ababa"}
    assert len(phrases_of("phrase")) > 100


def test_a_corpus_with_wordspaces_also_suits_spaces():
    def with_wordspaces(lines):
        return [line.replace(" ", "፡") for line in lines]

    tokenizer = fidelbpe.train(with_wordspaces(prose(3000)), vocab_size=2500)
    lines = prose(99, seed=9)
    assert token_count(tokenizer, lines) < 1.2 * token_count(tokenizer, with_wordspaces(lines))


@pytest.mark.parametrize("max_words", [2, 3])
def test_phrases_keep_to_the_cap_and_to_one_line(max_words):
    texts = [f"ቡና እና ሻይ እና ወተት ገዛን {line}\nዝናብ ዘነበ" for line in prose(300)]
    tokens = vocabulary(fidelbpe.train(texts, vocab_size=1200, max_words=max_words))
    assert max(len(token.split()) for token in tokens) == max_words
    assert [token for token in tokens if b"\n" in token] == [b"\n"]


def test_word_never_crosses_words_and_phrase_does_only_after_the_switch(trained):
    def crossing_positions(recipe):
        return [position for position, token in enumerate(vocabulary(trained[recipe])) if len(token.split()) > 1]

    assert crossing_positions("word") == []
    switch_position = Train().switch * trained["phrase"].vocab_size
    assert min(crossing_positions("phrase")) > switch_position


@pytest.mark.parametrize("recipe", ["word", "phrase"])
@pytest.mark.parametrize(
    ("digits", "expected"),
    [("thousands", ["20", "161"]), ("runs", ["20161"]), ("groups", ["201", "61"]), ("single", [*"20161"])],
)
def test_digits_are_settable(recipe, digits, expected):
    with pytest.warns(UserWarning, match="too small for 300 tokens"):
        tokenizer = fidelbpe.train(["20161"] * 9, vocab_size=300, recipe=recipe, digits=digits)
    assert tokenizer.tokens("20161") == expected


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

    texts = prose(2000)
    assert model(texts) == model(texts[::-1])


@pytest.mark.parametrize("recipe", BYTE_LEVEL)
def test_one_word_of_a_million_letters_trains(recipe):
    word = "".join(random.Random(0).choices("ሀለሐመሠረሰሸ", k=1_000_000))
    tokenizer = fidelbpe.train([word], vocab_size=2000, recipe=recipe)
    model = json.loads(tokenizer.backend.data)["model"]
    assert len(model["vocab"]) == 2000


def test_temperature_evens_out_sources():
    assert mixing.tempered_weights([1, 1], sizes=[100, 10_000], temperature=1) == [1, 1]
    assert mixing.tempered_weights([1, 1], sizes=[100, 10_000], temperature=2) == [10, 1]
    assert mixing.tempered_weights([1, 3], sizes=[100, 100], temperature=2) == [1, 3]


def test_a_library_that_takes_no_weights_gets_the_whole_budget_of_lines_in_their_proportions():
    source_bytes = 10**9
    mix = mixing.mix([1, 10], [source_bytes, source_bytes], Train(), counts.Counting(takes_lines=True))
    light_rate, heavy_rate = mix.line_rates
    assert heavy_rate == pytest.approx(10 * light_rate)
    sampled_bytes = (light_rate + heavy_rate) * source_bytes
    assert sampled_bytes == pytest.approx(mixing.max_line_bytes(Train().memory_gb))


def test_the_minimum_that_char_names_has_room_for_the_reserved_tokens():
    with pytest.raises(fidelbpe.InputError, match="below the minimum") as refusal:
        fidelbpe.train(prose(200), vocab_size=300, recipe="char", reserved_tokens=200)
    [named] = re.findall(r"minimum of (\d+)", str(refusal.value))
    minimum = int(named)
    tokenizer = fidelbpe.train(prose(200), vocab_size=minimum, recipe="char", reserved_tokens=200)
    assert tokenizer.vocab_size == minimum


def test_a_tokenizer_with_the_first_releases_pattern_is_known_for_ours(trained):
    backend = trained["word"].backend
    # That release wrote the two joiners in its pattern as escapes.
    with_escapes = backend.data.replace("\u200c\u200d".encode(), rb"\\x{200C}\\x{200D}")
    document = json.loads(with_escapes)
    assert document["pre_tokenizer"] != backend.document["pre_tokenizer"]
    assert growing.origin_of(document).recipe == "word"
