"""`fidelbpe adapt`, on tiny random models of each kind."""

import json
import re
import sys
from pathlib import Path

import pytest
from transformers import AutoTokenizer

from tests import needs
from tests.support import ROOT, prose, run, write
from tests.weights.small_models import KINDS, TIED

ADDED = 600
WITHOUT_CALIBRATION = ("--set", "adapt.calibrate=false")


@pytest.fixture
def adapt(cli, corpus):
    """Adapt the model in the folder `base`, and write it to the folder `adapted`."""

    def call(*arguments, code=0):
        command = ("adapt", "base", "--data", corpus, "--add", ADDED, "--output", "adapted", "--no-server", "--json")
        return cli(*command, *arguments, code=code)

    return call


@needs.torch
@pytest.mark.parametrize("kind", KINDS)
def test_an_adapted_model_keeps_its_weights_and_takes_a_training_step(adapt, with_short_fits, kind):
    small_model = KINDS[kind]
    old_size = len(small_model.save("base"))
    summary = json.loads(adapt().out)["model"]
    old = small_model.load("base")
    new = small_model.load("adapted")
    tokenizer = AutoTokenizer.from_pretrained("adapted")
    embeddings = new.get_input_embeddings().weight
    assert len(tokenizer) == old_size + ADDED
    assert len(embeddings) >= len(tokenizer)

    new_tensors = new.state_dict()
    for name, before in old.state_dict().items():
        after = new_tensors[name]
        if after.shape == before.shape:
            assert after.equal(before), name
        else:
            assert after[:old_size].equal(before[:old_size]), name

    # test_rows.py makes each method win in turn.
    held_out_bits = {method: bits["held-out"] for method, bits in summary["bits_per_byte"].items()}
    assert held_out_bits["calibrated"] != held_out_bits["mean of pieces"]
    assert summary["method"] == min(["calibrated", "mean of pieces"], key=held_out_bits.get)
    assert Path("adapted/LICENSE").read_text() == "The base's licence.\n"
    assert "still needs training" in Path("adapted/README.md").read_text("utf-8")

    ids = tokenizer(prose(1), return_tensors="pt")["input_ids"]
    new(input_ids=ids, labels=ids).loss.backward()
    assert ids.max() >= old_size
    assert embeddings.grad[old_size:].any()


@needs.torch
def test_without_calibration_only_the_shards_with_embeddings_change(adapt):
    TIED.save("base", dtype="bfloat16", max_shard_size="4KB")
    adapt(*WITHOUT_CALIBRATION)
    shards = [path.name for path in Path("base").glob("*.safetensors")]
    changed_shards = [shard for shard in shards if not _is_unchanged(shard)]
    assert len(shards) > 2
    assert len(changed_shards) == 1
    assert str(TIED.load("adapted").dtype) == "torch.bfloat16"
    assert _is_unchanged("generation_config.json")


def _is_unchanged(name):
    return Path("adapted", name).read_bytes() == Path("base", name).read_bytes()


@needs.torch
def test_what_cannot_work_is_refused_before_any_work(adapt):
    TIED.save("base")
    users_file = write("adapted/mine.txt", ["mine"])
    assert "adapted" in adapt(code=2).err
    assert users_file.exists()
    users_file.unlink()

    Path("base/model.safetensors").rename("base/pytorch_model.bin")
    assert "pickle" in adapt(code=2).err
    Path("base/pytorch_model.bin").rename("base/model.safetensors")

    config = json.loads(Path("base/config.json").read_bytes())
    config["model_type"] = "own"
    config["auto_map"] = {"AutoConfig": "own.Own"}
    Path("base/config.json").write_text(json.dumps(config))
    assert "code" in adapt(code=2).err

    assert not Path("artifacts/checkpoints").exists()


def test_a_missing_extra_is_named(adapt, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "[adapt]" in adapt(code=2).err


@needs.peft
def test_the_guides_lora_run_trains_the_new_rows_alone(adapt):
    from safetensors.torch import load_file

    old_size = len(TIED.save("base"))
    adapt(*WITHOUT_CALIBRATION)
    Path("adapted").rename("smol-amharic")
    write("data/sample/amh.txt", prose(20))
    guide = (ROOT / "docs/adapting.md").read_text("utf-8")
    [program] = re.findall(r"```python\n(# Needs PyTorch, peft.*?)```", guide, re.DOTALL)
    run(sys.executable, "-c", program)

    before = load_file("smol-amharic/model.safetensors")["model.embed_tokens.weight"]
    after = load_file("smol-amharic-trained/model.safetensors")["model.embed_tokens.weight"]
    assert after[:old_size].equal(before[:old_size])
    assert not after[old_size:].equal(before[old_size:])


@needs.torch
def test_the_sample_does_not_stand_in_for_missing_data(cli):
    TIED.save("base")
    refused = cli("adapt", "base", "--add", 50, "--output", "adapted", "--no-server", code=2)
    assert "No data was named" in refused.err and not Path("adapted").exists()
