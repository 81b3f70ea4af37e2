"""`fidelbpe adapt`, on tiny random models of each kind."""

import json
import re
import sys
from pathlib import Path

import pytest
import transformers

from tests import needs
from tests.models import small_bases
from tests.support import ROOT, prose, run, write

SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
T5_SIZES = {"d_model": 16, "d_ff": 32, "d_kv": 8, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
KINDS = {
    "causal, tied": ("byte-level", "CausalLM", "llama", SIZES | {"tie_word_embeddings": True}, 0),
    "causal, untied with a bias and spare rows": ("byte fallback", "CausalLM", "phi", SIZES, 40),
    "masked": ("wordpiece", "MaskedLM", "bert", SIZES, 0),
    "encoder-decoder": ("unigram", "Seq2SeqLM", "t5", T5_SIZES, 0),
}


def save_base(kind, dtype="float32", **saving):
    family, head, architecture, sizes, spare = KINDS[kind]
    size = len(small_bases.save(family, "base"))
    ids = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    config = transformers.AutoConfig.for_model(architecture, vocab_size=size + spare, **sizes, **ids)
    loader = getattr(transformers, f"AutoModelFor{head}")
    transformers.set_seed(0)
    loader.from_config(config, dtype=dtype).save_pretrained("base", **saving)
    write("base/LICENSE", ["The base's licence."])
    return loader, size


@pytest.fixture
def adapt(cli, corpus):
    command = ("adapt", "base", "--data", corpus, "--add", 600, "--output", "adapted", "--no-server", "--json")
    return lambda *more, **options: cli(*command, *more, **options)


@needs.torch
@pytest.mark.parametrize("kind", KINDS)
def test_an_adapted_model_keeps_its_weights_and_takes_a_training_step(adapt, kind):
    loader, size = save_base(kind)
    summary = json.loads(adapt().out)["model"]
    old, new = loader.from_pretrained("base"), loader.from_pretrained("adapted")
    tokenizer = transformers.AutoTokenizer.from_pretrained("adapted")
    assert len(tokenizer) == size + 600 <= len(new.get_input_embeddings().weight)
    for name, before in old.state_dict().items():
        after = new.state_dict()[name]
        assert after.equal(before) if after.shape == before.shape else after[:size].equal(before[:size]), name
    figures = {method: bits["held-out"] for method, bits in summary["bits_per_byte"].items()}
    assert figures[summary["method"]] == min(figures["calibrated"], figures["mean of pieces"])
    assert Path("adapted/LICENSE").read_text() == "The base's licence.\n"
    assert "still needs training" in Path("adapted/README.md").read_text("utf-8")

    ids = tokenizer(prose(1), return_tensors="pt")["input_ids"]
    new(input_ids=ids, labels=ids).loss.backward()
    assert ids.max() >= size and new.get_input_embeddings().weight.grad[size:].any()


@needs.torch
def test_calibrated_rows_predict_their_language_and_stay_out_of_others():
    import torch

    from fidelbpe.weights import calibration
    from fidelbpe.weights.probing import Readings

    torch.manual_seed(0)
    first, counts = 100, 1000 / torch.arange(1.0, 51)

    def readings(language, targets):
        """The first coordinate of a state is constant, and the second tells the language."""
        states, zeros = torch.randn(len(targets), 16), torch.zeros(len(targets))
        states[:, 0], states[:, 1] = 10, states[:, 1] + 8 * language
        return Readings(states, targets, zeros.bool(), zeros, zeros, bits=0, text_bytes=0)

    own, unseen = (readings(1, first + torch.multinomial(counts, 2000, replacement=True)) for _ in range(2))
    other, unseen_other = (readings(-1, torch.zeros(2000, dtype=torch.long)) for _ in range(2))
    rows = calibration.fit([own], other, first, torch.randn(50, 16) / 50, counts, torch.zeros(50))
    logits = torch.cat([unseen.states @ rows.T, unseen.old_totals[:, None]], 1)
    entropy = torch.distributions.Categorical(counts).entropy()
    assert torch.nn.functional.cross_entropy(logits, unseen.targets - first) < 1.1 * entropy
    assert (unseen_other.states @ rows.T).logsumexp(1).max() < -3


@needs.torch
def test_without_calibration_only_the_shards_with_embeddings_change(adapt):
    loader, _ = save_base("causal, tied", dtype="bfloat16", max_shard_size="4KB")
    adapt("--set", "adapt.calibrate=false")
    same = [path.read_bytes() == Path("adapted", path.name).read_bytes() for path in Path("base").glob("*.safetensors")]
    assert len(same) > 2 and same.count(False) == 1
    assert str(loader.from_pretrained("adapted").dtype) == "torch.bfloat16"
    assert Path("adapted/generation_config.json").read_bytes() == Path("base/generation_config.json").read_bytes()


@needs.torch
def test_what_cannot_work_is_refused_before_any_work(adapt):
    save_base("causal, tied")
    mine = write("adapted/mine.txt", ["mine"])
    assert "adapted" in adapt(code=2).err and mine.exists()
    mine.unlink()
    Path("base/model.safetensors").rename("base/pytorch_model.bin")
    assert "pickle" in adapt(code=2).err
    Path("base/pytorch_model.bin").rename("base/model.safetensors")
    config = json.loads(Path("base/config.json").read_bytes())
    Path("base/config.json").write_text(
        json.dumps(config | {"model_type": "own", "auto_map": {"AutoConfig": "own.Own"}})
    )
    assert "code" in adapt(code=2).err
    assert not Path("artifacts/checkpoints").exists()


def test_a_missing_extra_is_named(adapt, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "[adapt]" in adapt(code=2).err


@needs.peft
def test_the_guides_lora_run_trains_the_new_rows_alone(adapt):
    from safetensors.torch import load_file

    _, size = save_base("causal, tied")
    adapt()
    write("data/sample/amh.txt", prose(20))
    [guide] = re.findall(
        r"```python\n(# Needs PyTorch, peft.*?)```", (ROOT / "docs/adapting.md").read_text("utf-8"), re.S
    )
    Path("adapted").rename("smol-amharic")
    run(sys.executable, "-c", guide)
    before, after = (
        load_file(f"{folder}/model.safetensors")["model.embed_tokens.weight"]
        for folder in ("smol-amharic", "smol-amharic-trained")
    )
    assert after[:size].equal(before[:size]) and not after[size:].equal(before[size:])
