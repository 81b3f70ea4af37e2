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
    [found] = json.loads(cli("evaluate", "bytes", "--data", "amh.txt", "--reference", "eng.txt", "--json").out)[
        "tokenizers"
    ]
    expected = {
        "reconstruction": 1,
        "characters_per_token": 8 / 18,
        "bytes_per_token": 1,
        "tokens_per_word": 6,
        "unknown_rate": 0,
        "partial_character_share": 15 / 18,
        "cost_against_reference": 6,
    }
    assert {name: found["texts"]["amh.txt"][name] for name in expected} == pytest.approx(expected)
    assert (found["ethiopic_coverage"], found["unreachable_tokens"]) == (0, 0)


def test_a_lossy_tokenizer_shows_its_failures(cli, trained):
    trained["word"].save("word")
    fidelbpe.train(prose(200), vocab_size=400, recipe="char").save("char")
    shown = cli("evaluate", "word", "char", "--data", write("a.txt", [*prose(20, seed=7), "ቡና ☕"])).out
    assert "First reconstruction failures" in shown and "Unknown" in shown


def test_renyi_efficiency_runs_from_one_token_to_even_use():
    assert statistics.renyi_efficiency(np.arange(64), 64) == pytest.approx(1)
    assert statistics.renyi_efficiency(np.arange(8), 64) == pytest.approx(0.5)
    assert statistics.renyi_efficiency(np.zeros(9, int), 64) == 0


def test_bigram_bits_follow_predictability():
    lengths, noise = np.full(500, 100), np.random.default_rng(0).integers(8, size=50_000)
    assert statistics.bigram_bits(noise, lengths, 8).sum() / 50_000 == pytest.approx(math.log2(8), abs=0.02)
    assert statistics.bigram_bits(np.arange(50_000) % 4, lengths, 8).sum() / 50_000 < 0.01


def test_intervals_hold_the_truth_about_95_times_in_100():
    chance, hits = np.random.default_rng(0), 0
    for _ in range(200):
        found = statistics.difference(chance.poisson(90, 100), chance.poisson(100, 100), np.arange(100))
        hits += found.low <= -0.1 <= found.high
    assert 180 <= hits <= 198


def test_a_run_compares_the_baseline_other_tokenizers_and_sizes(train, corpus, trained):
    trained["gpt2"].save("rival")
    write("mine.txt", sample("tir"))
    outcome = train(
        "--data", corpus, evaluate__compare="rival", evaluate__sizes=[900, 1500], evaluate__files="mine.txt"
    )
    found = outcome["metrics"]["tokenizers"]
    assert [(one["role"], one["vocab_size"]) for one in found] == [
        ("candidate", 1200),
        ("baseline", 1200),
        ("size", 900),
        ("size", 1500),
        ("other", 1500),
    ]
    assert list(found[0]["texts"]) == ["corpus held-out", "mine.txt"]
    assert found[2]["rare_tokens"] < found[3]["rare_tokens"] and "Vocabulary sizes" in outcome["log"]
    alone = train("--data", corpus, evaluate__baseline=False, name="alone")
    assert len(alone["metrics"]["tokenizers"]) == 1


def test_other_recipes_are_compared_from_the_same_checkpoints(train, corpus):
    alone = train("--data", corpus, recipe="word", name="alone")["metrics"]["tokenizers"][0]
    outcome = train("--data", corpus, recipe="phrase", evaluate__recipes=["word", "phrase"])
    ours, _, other = outcome["metrics"]["tokenizers"]
    assert (ours["role"], other["role"], other["name"]) == ("candidate", "recipe", "tokenizer by word")
    assert other["texts"]["corpus held-out"]["tokens"] == alone["texts"]["corpus held-out"]["tokens"]
    assert outcome["stages"]["train"]["cached_tasks"] == 2 and "tokenizer by word" in outcome["log"]
    assert "Did you mean 'word'" in train("--data", corpus, evaluate__recipes="wrod", code=2)


def test_a_size_is_recommended_for_a_model(train, corpus):
    outcome = train("--data", corpus, evaluate__model_size="1.5M")
    found = [one for one in outcome["metrics"]["tokenizers"] if one["role"] != "baseline"]
    assert [one["vocab_size"] for one in found] == [1200, 600, 2400]
    # Such a model is 200 wide.
    row = next(line.split() for line in outcome["log"].splitlines() if line.startswith("1,200 "))
    characters_per_token = found[0]["texts"]["corpus held-out"]["characters_per_token"]
    assert row[-2:] == [f"{0.24 / 1.74:.1%}", f"{2 * 1.74 / characters_per_token:.1f}"]
    assert outcome["metrics"]["notes"][-1].startswith("For a model of 1,500,000 parameters, choose ")
    assert "evaluate.model_size" in train("--data", corpus, evaluate__model_size="large", code=2)


@pytest.mark.parametrize(
    ("model_size", "rare_tokens", "chosen"),
    [(10**6, 0, "8,000"), (10**8, 0, "32,000"), (10**10, 0, "128,000"), (10**10, 20_000, "32,000")],
)
def test_a_larger_model_gets_a_larger_vocabulary_if_it_can_learn_it(model_size, rare_tokens, chosen):
    def tokenizer(size, characters_per_token, rare):
        texts = {"a": SimpleNamespace(characters_per_token=characters_per_token)}
        return TokenizerMetrics("a", Role.SIZE, rare, size, 1, 0, texts)

    scoreboard = Scoreboard(tokenizer(8000, 2.7, 0), [tokenizer(32_000, 3.5, 0), tokenizer(128_000, 4.2, rare_tokens)])
    assert f"choose {chosen} tokens" in sizing.recommendation(scoreboard, model_size)


def test_evaluate_compares_the_first_with_each_of_the_others(cli, trained):
    for recipe, tokenizer in trained.items():
        tokenizer.save(recipe)
    lines = prose(50, seed=9)
    shown = cli("evaluate", *trained, "--data", write("a.txt", lines)).out
    tokens = {recipe: sum(map(len, tokenizer.encode_batch(lines))) for recipe, tokenizer in trained.items()}
    assert "Tokens of balanced against each" in " ".join(shown.split())
    for other in ("phrase", "word", "gpt2"):
        row = next(line for line in shown.splitlines() if f" {other} " in line)
        assert f"{tokens['balanced'] / tokens[other] - 1:+.1%} (" in row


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
        return len(
            fidelbpe.load(train(sources=sources, name=f"w{weight}")["release"]).encode(Path("eng.txt").read_text())
        )

    assert english_tokens(10) < 0.7 * english_tokens(0.1)
