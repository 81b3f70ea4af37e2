import json
import math
from pathlib import Path

import numpy as np
import pytest

import fidelbpe
from fidelbpe.evaluation import statistics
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


def test_weights_shift_the_vocabulary_between_languages(train):
    write("amh.txt", prose(400))
    write("eng.txt", prose(400, lang="eng"))

    def english_tokens(weight):
        sources = [{"path": "amh.txt"}, {"path": "eng.txt", "weight": weight}]
        return len(
            fidelbpe.load(train(sources=sources, name=f"w{weight}")["release"]).encode(Path("eng.txt").read_text())
        )

    assert english_tokens(10) < 0.7 * english_tokens(0.1)
