"""Reading a model, fitting rows for new tokens, and choosing among them.

PyTorch is an extra, so each test imports what needs it.
"""

import json
import math
from pathlib import Path

import polars as pl
import pytest
from transformers import AutoTokenizer

from fidelbpe.flows.model import as_passages
from tests import needs
from tests.support import prose, write
from tests.weights.flags import WITH_HARM
from tests.weights.small_models import ENCODER_DECODER, TIED, UNTIED_WITH_BIAS

pytestmark = needs.torch
TEXT = "Good morning to you"


def test_a_causal_model_with_no_markers_reads_texts_both_after_a_newline_and_bare():
    from fidelbpe.weights.probing import Probe

    tokenizer = TIED.save("base")
    tokenizer.bos_token = None
    tokenizer.eos_token = None
    probe = Probe(TIED.load("base"), "causal", old_size=len(tokenizer))
    readings = probe.read(tokenizer, [TEXT, TEXT], vary_start=True)

    ids = tokenizer.encode(TEXT, add_special_tokens=False)
    # With nothing before it, the first token is not predicted.
    assert readings.targets.tolist() == ids[1:] + ids


def test_a_decoder_starts_from_its_own_start_token_even_if_that_has_id_0():
    from fidelbpe.weights.probing import Probe

    tokenizer = ENCODER_DECODER.save("base")
    model = ENCODER_DECODER.load("base")
    assert model.config.decoder_start_token_id == 0
    probe = Probe(model, "encoder-decoder", old_size=len(tokenizer))
    bits = probe.read(tokenizer, [TEXT]).bits

    tokenizer.pad_token = "<mask>"
    assert probe.read(tokenizer, [TEXT]).bits == bits


def test_calibrated_rows_predict_their_language_and_stay_out_of_others():
    import torch

    from fidelbpe.weights import calibration
    from fidelbpe.weights.probing import Readings

    torch.manual_seed(0)
    first_id = 100
    counts = 1000 / torch.arange(1.0, 51)

    def readings(targets, *, language):
        """The first coordinate of a state is constant, and the second tells the language."""
        states = torch.randn(len(targets), 16)
        states[:, 0] = 10
        states[:, 1] += 8 * language
        zeros = torch.zeros(len(targets))
        return Readings(
            states, targets, is_first=zeros.bool(), target_logits=zeros, old_totals=zeros, bits=0, text_bytes=0
        )

    def of_corpus():
        new_ids = first_id + torch.multinomial(counts, 2000, replacement=True)
        return readings(new_ids, language=1)

    def of_other_languages():
        old_ids = torch.zeros(2000, dtype=torch.long)
        return readings(old_ids, language=-1)

    corpus = of_corpus()
    unseen_corpus = of_corpus()
    other_languages = of_other_languages()
    unseen_other_languages = of_other_languages()
    tokens = calibration.NewTokens(
        first_id=first_id, mean_of_pieces=torch.randn(50, 16) / 50, counts=counts, has_word_mark=torch.zeros(50)
    )
    rows = calibration.fit(tokens, corpus=[corpus], other_languages=other_languages)

    # One last column stands for all the old tokens.
    logits = torch.column_stack([unseen_corpus.states @ rows.T, unseen_corpus.old_totals])
    cross_entropy = torch.nn.functional.cross_entropy(logits, unseen_corpus.targets - first_id)
    entropy = torch.distributions.Categorical(counts).entropy()
    assert cross_entropy < 1.1 * entropy

    logits_in_other_languages = unseen_other_languages.states @ rows.T
    assert logits_in_other_languages.logsumexp(dim=1).max() < -3


@pytest.fixture
def adapt(cli, corpus, with_short_fits):
    def call(*arguments, code=0):
        UNTIED_WITH_BIAS.save("base")
        command = ("adapt", "base", "--data", corpus, "--add", 600, "--output", "adapted", "--no-server", "--json")
        result = cli(*command, *arguments, code=code)
        return result.err if code else json.loads(result.out)["model"]

    return call


@pytest.mark.parametrize("winner", ["calibrated", "mean of pieces"])
def test_the_better_rows_are_chosen_and_score_as_reported(adapt, monkeypatch, winner):
    if winner == "calibrated":
        _spoil_the_mean_of_pieces(monkeypatch)
    else:
        _spoil_the_fit(monkeypatch)
    lines = [line[:60].strip() for line in prose(10, seed=3)]
    write("mine.txt", lines)
    summary = adapt(*WITH_HARM, "--set", "evaluate.files=mine.txt")
    assert summary["method"] == winner

    passages = as_passages(pl.Series(lines))
    model = UNTIED_WITH_BIAS.load("adapted")
    tokenizer = AutoTokenizer.from_pretrained("adapted")
    reported = summary["bits_per_byte"][winner]["mine.txt"]
    assert _bits_per_byte(model, tokenizer, passages) == pytest.approx(reported, abs=0.001)


def test_rows_that_harm_other_languages_give_way_to_the_mean_of_pieces(adapt, monkeypatch):
    """A random model gives all tokens the same chance, so calibrated rows with no bias take half of it."""
    _spoil_the_mean_of_pieces(monkeypatch)
    monkeypatch.setattr("fidelbpe.weights.calibration.fit", lambda tokens, **_: 0 * tokens.mean_of_pieces)
    summary = adapt()
    bits = summary["bits_per_byte"]
    assert bits["calibrated"]["held-out"] < bits["mean of pieces"]["held-out"]
    assert summary["method"] == "mean of pieces"
    assert bits["mean of pieces"]["other languages"] <= bits["base"]["other languages"]
    assert "other languages" not in summary["worse_on"]


def test_if_all_rows_do_harm_nothing_is_written(adapt, monkeypatch):
    _spoil_the_fit(monkeypatch)
    error = adapt(code=1)
    assert "'calibrated': on other languages, bits per byte go from" in error
    assert "'mean of pieces': on other" in error
    assert "--set gates.no_harm=false" in error
    assert not list(Path().glob("*adapted*"))

    summary = adapt(*WITH_HARM)
    assert "other languages" in summary["worse_on"]
    assert "It got worse on: other languages" in Path("adapted/README.md").read_text("utf-8")


def _spoil_the_mean_of_pieces(monkeypatch):
    """Give new tokens a very low bias, which calibration then drops."""
    from fidelbpe.weights import rows as rows_module

    mean_of_pieces = rows_module.mean_of_pieces

    def with_low_bias(old, pieces, unknown_id):
        rows = mean_of_pieces(old, pieces, unknown_id=unknown_id)
        is_bias = rows.dim() == 1
        return rows - 20 if is_bias else rows

    monkeypatch.setattr(rows_module, "mean_of_pieces", with_low_bias)


def _spoil_the_fit(monkeypatch):
    import torch

    def large_random_rows(tokens, **_readings):
        return 5 * torch.randn(tokens.mean_of_pieces.shape)

    monkeypatch.setattr("fidelbpe.weights.calibration.fit", large_random_rows)


def _bits_per_byte(model, tokenizer, passages):
    """By the model's own loss, with none of our code."""
    import torch

    nats = 0
    for passage in passages:
        targets = tokenizer.encode(passage, add_special_tokens=False)
        ids = torch.tensor([[tokenizer.bos_token_id, *targets]])
        mean_nats = model(input_ids=ids, labels=ids).loss.item()
        nats += mean_nats * len(targets)
    text_bytes = len("".join(passages).encode())
    return nats / math.log(2) / text_bytes
