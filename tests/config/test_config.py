import json
from pathlib import Path

import pytest

from fidelbpe.config import merging
from fidelbpe.release import repeating
from tests.support import ROOT, write


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("vocab_sise=9", "Unknown setting 'vocab_sise'. Did you mean 'vocab_size'?"),
        ("digits=single", "Did you mean 'train.digits'?"),
        ("train.digits=singel", "Did you mean 'single'?"),
        ("train.switch=2", "train.switch can't be 2"),
        ("vocab_size=100", "minimum of 260"),
        ("name=../up", "name can't be"),
        ("input.encoding=klingon", "not a text encoding"),
        ("normalize.script=Klingon", "not a Unicode script"),
        ("compress.level=12", "level runs from 0 to 9"),
        ("train.special_tokens=[café]", "would decode wrongly"),
        ("train.special_tokens=[the]", "could collide"),
        ("train.special_tokens=[<a>, <a>]", "listed twice"),
        ("per_language=true", "each with a `lang`"),
        ("sources=[{path: x, lang: gez, homophones: amharic}]", "Classical Ge'ez"),
        ("nonsense", "KEY=VALUE"),
    ],
)
def test_bad_settings_are_refused_before_any_work(cli, setting, message):
    error = cli("train", "--set", setting, code=2).err
    assert message in error
    assert not Path("artifacts").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [("a: [", "not a valid config"), ("name: a\nname: b", "'name' is set twice at line 2"), ("ሰላም", "not a config")],
)
def test_bad_files_name_the_cause(cli, text, message):
    write("c.yaml", [text])
    assert message in cli("train", "c.yaml", code=2).err
    write("c.txt", [text])
    assert "use --data c.txt" in cli("train", "c.txt", code=2).err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["c.yaml", "c.JSON"])
def test_flags_win_over_the_file(name, encoding):
    settings = {"name": "ስም", "train": {"digits": "single", "switch": 0.5}}
    Path(name).write_text(json.dumps(settings), encoding)
    config = merging.load(name, {"train.switch": 0.9})
    assert config.name == "ስም"
    assert config.train.digits == "single"
    assert config.train.switch == 0.9


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*")), ids=lambda path: path.name)
def test_ready_configs_load(path):
    assert merging.load(str(path), {}).name == path.stem


@pytest.mark.parametrize("value", ["1.10", "010", "1e3", "no", "2016-01-01", "1_000", "0x10", "7"])
def test_a_value_that_only_looks_like_a_number_keeps_its_spelling(value):
    from_flags = merging.of_parameters(None, {}, [f"name={value}", f"input.columns={value}"])
    write("c.yaml", [f"name: {value}", f"input: {{columns: [{value}]}}"])
    from_file = merging.load("c.yaml", {})
    assert from_flags == from_file
    assert from_file.name == value
    assert from_file.input.columns == (value,)


def test_numbers_and_switches_may_be_spelled_in_any_usual_way():
    settings = ["vocab_size=1_000", "train.switch=0.50", "normalize.html=yes", "workers="]
    config = merging.of_parameters(None, {}, settings)
    assert config.vocab_size == 1000
    assert config.train.switch == 0.5
    assert config.normalize.html is True
    assert config.workers is None


@pytest.mark.parametrize("path_count", [2, 8000])
def test_a_runs_parameters_stand_for_its_whole_config(path_count):
    settings = {
        "data": [f"a folder with a long name/of text/part {number}.txt" for number in range(path_count)],
        "sources": [{"path": "b: c", "lang": "no", "input": {"format": "auto"}}],
        "input": {"format": "csv", "columns": ["010", "null", "😀"]},
        "train": {"special_tokens": ["<s>"], "memory_gb": 0.00001},
    }
    config = merging.validated(settings)
    sent = json.dumps(repeating.parameters_for(config, named=["data", "name"]))
    assert len(sent) < 1000  # A Prefect server refuses large parameters, so a long list of paths goes in a file.

    parameters = json.loads(sent)
    config_file = parameters.pop("config", None)
    assignments = parameters.pop("settings", None)
    repeated = merging.of_parameters(config_file, parameters, assignments)
    assert repeated.model_dump() == config.model_dump()


def test_a_null_resets_a_setting_at_any_depth():
    path = write("c.yaml", ["seed: 7", "gates: {margin: 0.1, keep_ids: true}"])
    config = merging.of_parameters(str(path), {}, ["seed=null", "gates.margin=null"])
    assert config.seed == 0
    assert config.gates.margin == 0.02
    assert config.gates.keep_ids is True
