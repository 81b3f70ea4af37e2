import json
import math
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import fidelbpe
from fidelbpe.evaluation import statistics, token_counts
from fidelbpe.evaluation.metrics import Role, Scoreboard, TokenizerMetrics
from fidelbpe.report import sizing
from tests.support import prose, sample, write


def test_figures_of_a_tokenizer_with_bytes_alone(cli):
    fidelbpe.train(["a"], vocab_size=260, recipe="gpt2").save("bytes")
    write("amh.txt", ["ቡና፡ሻይ ab"] * 10)
    write("eng.txt", ["abc"] * 10)
    done = cli("evaluate", "bytes", "--data", "amh.txt", "--reference", "eng.txt", "--json")
    [measured] = json.loads(done.out)["tokenizers"]
    figures = measured["texts"]["amh.txt"]

    # A line has 3 words, 8 characters and 18 bytes, of which 15 are Ethiopic. A line of the reference has 3 bytes.
    expected = {
        "reconstruction": 1,
        "characters_per_token": 8 / 18,
        "bytes_per_token": 1,
        "tokens_per_word": 6,
        "unknown_rate": 0,
        "partial_character_share": 15 / 18,
        "cost_against_reference": 6,
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected)
    assert measured["ethiopic_coverage"] == 0
    assert measured["unreachable_tokens"] == 0


def test_a_lossy_tokenizer_shows_its_failures(cli, trained):
    trained["word"].save("word")
    fidelbpe.train(prose(200), vocab_size=400, recipe="char").save("char")
    write("a.txt", [*prose(20, seed=7), "ቡና ☕"])
    shown = cli("evaluate", "word", "char", "--data", "a.txt").out
    assert "First reconstruction failures" in shown and "Unknown" in shown


def test_renyi_efficiency_runs_from_one_token_to_even_use():
    assert statistics.renyi_efficiency(np.arange(64), 64) == pytest.approx(1)
    assert statistics.renyi_efficiency(np.arange(8), 64) == pytest.approx(0.5)
    assert statistics.renyi_efficiency(np.zeros(9, int), 64) == 0


def test_bigram_bits_follow_predictability():
    vocab_size = 8
    line_lengths = np.full(500, 100)
    token_count = line_lengths.sum()

    def bits_per_token(ids):
        return statistics.bigram_bits(ids, line_lengths, vocab_size).sum() / token_count

    noise = np.random.default_rng(0).integers(vocab_size, size=token_count)
    assert bits_per_token(noise) == pytest.approx(math.log2(vocab_size), abs=0.02)
    cycle = np.arange(token_count) % 4
    assert bits_per_token(cycle) < 0.01


def test_intervals_hold_the_truth_about_95_times_in_100():
    chance = np.random.default_rng(0)
    line_count = 100
    true_difference = -0.1  # Ours takes 90 tokens a line, and theirs 100.
    hits = 0
    for _ in range(200):
        ours = chance.poisson(90, size=line_count)
        theirs = chance.poisson(100, size=line_count)
        interval = statistics.difference(ours, theirs, documents=np.arange(line_count))
        if interval.low <= true_difference <= interval.high:
            hits += 1
    assert 180 <= hits <= 198


def test_a_run_compares_the_baseline_other_tokenizers_and_sizes(train, corpus, trained):
    trained["gpt2"].save("rival")
    write("mine.txt", sample("tir"))
    outcome = train(
        "--data", corpus, evaluate__compare="rival", evaluate__sizes=[900, 1500], evaluate__files="mine.txt"
    )
    measured = outcome["metrics"]["tokenizers"]
    assert [(tokenizer["role"], tokenizer["vocab_size"]) for tokenizer in measured] == [
        ("candidate", 1200),
        ("baseline", 1200),
        ("size", 900),
        ("size", 1500),
        ("other", 1500),
    ]
    ours, _, smaller, larger, _ = measured
    assert list(ours["texts"]) == ["corpus held-out", "mine.txt"]
    assert smaller["rare_tokens"] < larger["rare_tokens"]
    assert "Vocabulary sizes" in outcome["log"]

    alone = train("--data", corpus, evaluate__baseline=False, name="alone")
    assert len(alone["metrics"]["tokenizers"]) == 1


def test_other_recipes_are_compared_from_the_same_checkpoints(train, corpus):
    earlier = train("--data", corpus, recipe="word", name="alone")
    alone = earlier["metrics"]["tokenizers"][0]
    outcome = train("--data", corpus, recipe="phrase", evaluate__recipes=["word", "phrase"])
    ours, _, other = outcome["metrics"]["tokenizers"]
    assert ours["role"] == "candidate"
    assert other["role"] == "recipe"
    assert other["name"] == "tokenizer by word"
    assert other["texts"]["corpus held-out"]["tokens"] == alone["texts"]["corpus held-out"]["tokens"]
    assert outcome["stages"]["train"]["cached_tasks"] == 2  # The earlier run's tokenizer and baseline.
    assert "tokenizer by word" in outcome["log"]
    assert "Did you mean 'word'" in train("--data", corpus, evaluate__recipes="wrod", code=2)


def test_a_size_is_recommended_for_a_model(train, corpus):
    outcome = train("--data", corpus, evaluate__model_size="1.5M")
    sizes = [tokenizer for tokenizer in outcome["metrics"]["tokenizers"] if tokenizer["role"] != "baseline"]
    assert [tokenizer["vocab_size"] for tokenizer in sizes] == [1200, 600, 2400]

    # Such a model is 200 wide. These are in millions, and a token takes two operations for each parameter.
    embeddings = 1200 * 200 / 1e6
    parameters = 1.5 + embeddings
    characters_per_token = sizes[0]["texts"]["corpus held-out"]["characters_per_token"]
    operations_per_character = 2 * parameters / characters_per_token
    row = next(line for line in outcome["log"].splitlines() if line.startswith("1,200 "))
    assert row.split()[-2:] == [f"{embeddings / parameters:.1%}", f"{operations_per_character:.1f}"]

    assert outcome["metrics"]["notes"][-1].startswith("For a model of 1,500,000 parameters, choose ")
    assert "evaluate.model_size" in train("--data", corpus, evaluate__model_size="large", code=2)


@pytest.mark.parametrize(
    ("model_size", "rare_tokens", "chosen"),
    [(10**6, 0, "8,000"), (10**8, 0, "32,000"), (10**10, 0, "128,000"), (10**10, 20_000, "32,000")],
)
def test_a_larger_model_gets_a_larger_vocabulary_if_it_can_learn_it(model_size, rare_tokens, chosen):
    def tokenizer(size, *, characters_per_token, rare=0):
        texts = {"a": SimpleNamespace(characters_per_token=characters_per_token)}
        return TokenizerMetrics(
            "a", Role.SIZE, rare_tokens=rare, vocab_size=size, ethiopic_coverage=1, unreachable_tokens=0, texts=texts
        )

    small = tokenizer(8000, characters_per_token=2.7)
    medium = tokenizer(32_000, characters_per_token=3.5)
    large = tokenizer(128_000, characters_per_token=4.2, rare=rare_tokens)
    scoreboard = Scoreboard(small, [medium, large])
    assert f"choose {chosen} tokens" in sizing.recommendation(scoreboard, model_size)


def test_evaluate_compares_the_first_with_each_of_the_others(cli, trained):
    lines = prose(50, seed=9)
    write("a.txt", lines)
    tokens = {}
    for recipe, tokenizer in trained.items():
        tokenizer.save(recipe)
        tokens[recipe] = sum(map(len, tokenizer.encode_batch(lines)))

    shown = cli("evaluate", *trained, "--data", "a.txt").out
    assert "Tokens of balanced against each" in " ".join(shown.split())
    for other in ("phrase", "word", "gpt2"):
        row = next(line for line in shown.splitlines() if f" {other} " in line)
        difference = tokens["balanced"] / tokens[other] - 1
        assert f"{difference:+.1%} (" in row


def test_a_large_corpus_is_counted_in_a_sample_that_is_stated(train, corpus, monkeypatch):
    monkeypatch.setattr(token_counts, "_MOST_BYTES_FOR_OUR_ENCODER", 20_000)
    outcome = train("--data", corpus)
    assert any("in a seeded sample of" in note for note in outcome["metrics"]["notes"])
    release = fidelbpe.load(outcome["release"])
    rows = Path(outcome["release"], "vocab.tsv").read_text("utf-8").splitlines()[1:]
    counts = [int(row.split("\t")[-1]) for row in rows]
    counted_bytes = sum(count * len(token) for count, token in zip(counts, release.backend.vocabulary, strict=True))
    assert counted_bytes == pytest.approx(20_000, rel=0.25)


def test_weights_shift_the_vocabulary_between_languages(train):
    write("amh.txt", prose(400))
    write("eng.txt", prose(400, lang="eng"))

    def english_tokens(weight):
        sources = [{"path": "amh.txt"}, {"path": "eng.txt", "weight": weight}]
        outcome = train(sources=sources, name=f"w{weight}")
        tokenizer = fidelbpe.load(outcome["release"])
        return len(tokenizer.encode(Path("eng.txt").read_text()))

    assert english_tokens(10) < 0.7 * english_tokens(0.1)
