"""`fidelbpe adapt`, on tiny random models of each kind."""

import json
import re
import sys
from pathlib import Path

import pytest
from transformers import AutoTokenizer

from fidelbpe.weights import texts
from tests import needs
from tests.support import ROOT, prose, run, write
from tests.weights.flags import WITH_HARM, WITHOUT_CALIBRATION
from tests.weights.small_models import KINDS, TIED, UNTIED_WITH_BIAS

ADDED = 600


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
    # A random model gives all tokens the same chance, so twice as many do harm.
    result = adapt(*WITH_HARM)
    assert re.search(r"Calibration is \d+% done, with about \d+ s left", result.err)
    summary = json.loads(result.out)["model"]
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
    assert "adapted has other files in it, such as mine.txt" in adapt(code=2).err
    assert users_file.exists()
    users_file.unlink()

    Path("base/model.safetensors").rename("base/pytorch_model.bin")
    assert "pickle" in adapt(code=2).err
    Path("base/pytorch_model.bin").rename("base/model.safetensors")

    config = json.loads(Path("base/config.json").read_bytes())
    config["model_type"] = "own"
    config["auto_map"] = {"AutoConfig": "own.Own"}
    Path("base/config.json").write_text(json.dumps(config))
    assert "its own remote code" in adapt(code=2).err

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

    tokenizer_config = Path("smol-amharic/tokenizer_config.json").read_bytes()
    assert Path("smol-amharic-trained/tokenizer_config.json").read_bytes() == tokenizer_config
    before = load_file("smol-amharic/model.safetensors")["model.embed_tokens.weight"]
    after = load_file("smol-amharic-trained/model.safetensors")["model.embed_tokens.weight"]
    assert after[:old_size].equal(before[:old_size])
    assert not after[old_size:].equal(before[old_size:])


@needs.torch
def test_the_sample_does_not_stand_in_for_missing_data(cli):
    TIED.save("base")
    refused = cli("adapt", "base", "--add", 50, "--output", "adapted", "--no-server", code=2)
    assert "No data was named" in refused.err
    assert not Path("adapted").exists()


@needs.torch
def test_after_a_rollback_the_model_gets_this_runs_tokenizer(cli, adapt):
    old_size = len(TIED.save("base"))
    for add in (500, 1000):
        adapt("--add", add, "--output", f"with-{add}", *WITHOUT_CALIBRATION)
    cli("rollback", "base-adapted")

    result = adapt("--add", 1000, *WITHOUT_CALIBRATION)
    summary = json.loads(result.out)["model"]
    assert summary["added"] == 1000
    assert len(AutoTokenizer.from_pretrained("adapted")) == old_size + 1000
    assert TIED.load("adapted").config.vocab_size == old_size + 1000


@needs.torch
def test_each_language_and_file_whose_ids_change_is_named(cli):
    TIED.save("base")
    tigrinya = write("tigrinya.txt", prose(300, lang="tir"))
    write("amh.txt", prose(10))
    write("eng.txt", prose(10, lang="eng"))
    command = ("adapt", "base", "--data", tigrinya, "--add", 200, "--output", "adapted", "--no-server", "--json")
    result = cli(*command, "--set", "evaluate.files=[amh.txt, eng.txt]", *WITHOUT_CALIBRATION)

    summary = json.loads(result.out)["model"]
    assert summary["worse_on"] == ["amh.txt", "Amharic", "Classical Ge'ez"]
    card = Path("adapted/README.md").read_text("utf-8")
    for text in (result.err, card):
        assert "other tokens than before: amh" in text
        assert "Amharic" in text


@needs.torch
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("a tensor is left at its old size", "lm_head.weight has the wrong shape"),
        ("an old row changes", "the old rows of model.embed_tokens.weight have changed"),
        ("a file is dropped", "LICENSE is missing"),
        ("a new row is NaN", "a forward pass on its new ids gives no numbers"),
    ],
)
def test_a_broken_result_never_appears(adapt, monkeypatch, fault, message):
    from fidelbpe.weights import layout, rows, writing

    def after(owner, name, spoil):
        """Pass what a function returns through `spoil`."""
        original = getattr(owner, name)

        def spoiled(*arguments, **options):
            return spoil(original(*arguments, **options))

        monkeypatch.setattr(owner, name, spoiled)

    UNTIED_WITH_BIAS.save("base")
    options = WITHOUT_CALIBRATION
    if fault == "a tensor is left at its old size":
        after(layout, "layout_of", _without_head)
    elif fault == "an old row changes":
        after(rows.Change, "tensor", lambda tensor: tensor + 1e-6)
    elif fault == "a file is dropped":
        after(writing, "write_the_rest", lambda _: Path(".adapted.unfinished/LICENSE").unlink())
    else:
        after(rows, "mean_of_pieces", lambda means: means * float("nan"))
        monkeypatch.setattr("fidelbpe.weights.initializing.calibrate", lambda *_, **__: None)
        options = ()
    assert message in adapt(*options, code=1).err
    assert not list(Path().glob("*adapted*"))


def _without_head(found):
    del found.axes["lm_head.weight"]
    return found


def test_the_language_of_the_new_tokens_is_no_other_language():
    amharic = "ልጆቹ"
    oromo = "ganama"
    english = "The bus"

    def passages(**options):
        return " ".join(texts.other_languages(**options).passages)

    without_ethiopic = passages(own_scripts=["Ethiopic"], is_own=lambda _: False)
    assert amharic not in without_ethiopic
    assert oromo in without_ethiopic

    without_oromo = passages(own_scripts=["Latin"], is_own=lambda passage: oromo in passage)
    assert oromo not in without_oromo
    assert english in without_oromo
    assert amharic in without_oromo
