"""Reading a model, fitting rows for new tokens, and choosing among them.

PyTorch is an extra, so each test imports what needs it.
"""

import json
import math
from pathlib import Path

import pytest
from transformers import AutoTokenizer

from tests import needs
from tests.support import prose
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


@pytest.mark.parametrize("winner", ["calibrated", "mean of pieces"])
def test_the_better_rows_are_chosen_and_score_as_reported(cli, corpus, monkeypatch, with_short_fits, winner):
    from fidelbpe.weights import embeddings, initializing, model_folder

    if winner == "calibrated":
        _spoil_the_mean_of_pieces(monkeypatch)
    else:
        _spoil_the_fit(monkeypatch)
    UNTIED_WITH_BIAS.save("base")
    outcome = json.loads(cli("extend", "base", "--data", corpus, "--add", 600, "--no-server", "--json").out)
    release = {path.name: path.read_bytes() for path in Path(outcome["release"]).iterdir()}
    folder = model_folder.find("base")
    held_out = prose(10, seed=3)

    start = initializing.initialize(folder, release, training=prose(60, seed=1), held_out=held_out, calibrate=True)
    assert start.method == winner

    tokenizer = AutoTokenizer.from_pretrained(outcome["release"])
    tensors = embeddings.with_new_rows(folder, start.first_new_id, start.rows)
    Path("adapted").mkdir()
    model_folder.write(folder, Path("adapted"), tensors, vocab_size=len(tokenizer))
    measured = _bits_per_byte(UNTIED_WITH_BIAS.load("adapted"), tokenizer, held_out)
    assert measured == pytest.approx(start.bits_per_byte[winner]["held-out"], abs=0.001)


def _spoil_the_mean_of_pieces(monkeypatch):
    """Give new tokens a very low bias, which calibration then drops."""
    from fidelbpe.weights import embeddings

    mean_of_pieces = embeddings.mean_of_pieces

    def with_low_bias(old, pieces, unknown_id):
        rows = mean_of_pieces(old, pieces, unknown_id=unknown_id)
        is_bias = rows.dim() == 1
        return rows - 20 if is_bias else rows

    monkeypatch.setattr(embeddings, "mean_of_pieces", with_low_bias)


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
