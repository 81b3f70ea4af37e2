import shutil
from pathlib import Path

import pytest

import fidelbpe
from fidelbpe.config import merging
from fidelbpe.config.settings import Config
from fidelbpe.flows.train import train_tokenizer
from fidelbpe.release import repeating
from fidelbpe.storage import manifests
from tests.support import HOME, ROOT, prose, write


def test_with_no_parameters_it_reads_data_and_later_repeats_the_latest_release(train, corpus):
    write("data/a.txt", prose(100))
    first = train_tokenizer.fn()
    assert first["metrics"]["corpus"][0]["name"] == "data"

    by_hand = train("--data", corpus, vocab_size=1500, gates__regression=False, publish__to="shared")
    assert train_tokenizer.fn()["version"] == by_hand["version"]

    write(corpus / "c.txt", prose(300, seed=3))
    weekly = train_tokenizer.fn()
    assert weekly["version"] != by_hand["version"]
    assert weekly["version"] == manifests.latest("shared/tokenizer")
    assert "regression: true" in Path(weekly["release"], "training_config.yaml").read_text("utf-8")

    shutil.rmtree("artifacts/records")
    with pytest.raises(fidelbpe.InputError, match="is lost"):
        train_tokenizer.fn()
    # A run that arrives at the latest release writes its records again.
    train("--data", corpus, vocab_size=1500)
    assert train_tokenizer.fn()["version"] == weekly["version"]


def test_settings_set_any_key_and_named_parameters_win(corpus):
    outcome = train_tokenizer.fn(data=[str(corpus)], vocab_size=900, settings=["name=1.10", "vocab_size=5"])
    assert outcome["name"] == "1.10"
    assert fidelbpe.load(outcome["release"]).vocab_size == 900


@pytest.fixture
def with_a_scheduler():
    return write("config.yaml", ["runner: dask", "scheduler: tcp://127.0.0.1:1", "workers: 1"])


def test_a_null_on_the_command_line_takes_back_what_the_file_set(train, corpus, with_a_scheduler):
    assert train(with_a_scheduler, "--data", corpus, runner="threads", scheduler=None)["published"]


def test_the_parameters_that_a_command_records_give_its_config_and_not_the_files(with_a_scheduler):
    config = merging.load(str(with_a_scheduler), {"runner": "threads", "scheduler": None, "name": "a", "out": "b"})
    parameters = repeating.parameters_for(config, named=["name", "out"])
    settings = parameters.pop("settings")
    config_file = parameters.pop("config", None)
    assert merging.of_parameters(config_file, parameters, settings) == config


@pytest.mark.parametrize("lost", [None, "artifacts/records"], ids=["with records", "without"])
def test_a_repeated_run_keeps_every_stricter_gate_and_no_looser_one(train, corpus, lost):
    corpus.rename("data")
    train(gates={"keep_ids": True, "margin": 0.005, "min_gain": 0.01})
    one_off = {"keep_ids": False, "regression": False, "margin": 0.5}
    assert train(vocab_size=1100, gates=one_off)["published"]
    if lost:
        shutil.rmtree(lost)
    repeated = repeating.config_of_run(None, {}, None)
    assert repeated.vocab_size == 1100
    assert repeated.gates.model_dump(exclude={"no_harm"}) == {
        "regression": True,
        "margin": 0.005,
        "keep_ids": True,
        "min_gain": 0.01,
    }


def test_the_sample_serves_a_first_try_and_its_reruns(train):
    assert "packaged sample" in train()["log"]
    assert train(vocab_size=1300)["published"]


def test_the_sample_never_stands_in_for_missing_data(cli, train, corpus):
    refusal = "No data was named, and there is no folder data in"
    assert refusal in train(ROOT / "configs/weekly.yaml", code=2)
    assert refusal in cli("prepare", ROOT / "configs/weekly.yaml", "--output", "a.txt", code=2).err
    assert refusal in cli("tokenize", "amharic", "--output", "shards", "--no-server", code=2).err

    live = train("--data", corpus, publish__to="shared")
    assert refusal in train(gates__regression=False, code=2)
    assert refusal in train(out="fresh", publish__to="shared", train__grow=100, code=2)
    assert manifests.latest(HOME) == manifests.latest("shared/tokenizer") == live["version"]


def test_a_stricter_gate_is_repeated_though_its_run_published_nothing(train, corpus):
    train("--data", corpus)
    stricter = train("--data", corpus, gates={"keep_ids": True, "margin": 0.001})
    assert not stricter["published"]
    gates = repeating.config_of_run(None, {}, None).gates
    assert gates.keep_ids
    assert gates.margin == 0.001


@pytest.mark.parametrize("lost", [None, "manifest.json"])
def test_a_run_that_names_no_recipe_keeps_that_of_the_latest_release(train, corpus, lost):
    first = train("--data", corpus, recipe="word")
    if lost:
        Path(first["release"], lost).unlink()
    write(corpus / "c.txt", prose(300, seed=3))

    second = train("--data", corpus, gates__regression=False)

    assert second["version"] != first["version"]
    assert second["metrics"]["recipe"] == "word"
    assert f"tokenizer keeps word, as in {first['version']}" in second["log"]


def test_a_new_name_gets_the_default_recipe_and_a_named_recipe_wins(train, corpus):
    default = Config().recipe
    train("--data", corpus, recipe="word")
    with_a_new_name = train("--data", corpus, name="other")
    assert with_a_new_name["metrics"]["recipe"] == default
    with_a_named_recipe = train("--data", corpus, recipe=default, gates__regression=False)
    assert with_a_named_recipe["metrics"]["recipe"] == default


def test_a_new_store_keeps_the_recipe_that_its_destination_serves(train, corpus):
    train("--data", corpus, recipe="word", publish__to="shared")
    outcome = train("--data", corpus, out="new-store", publish__to="shared")
    assert outcome["metrics"]["recipe"] == "word"


def test_each_languages_name_keeps_its_own_recipe_and_so_does_a_repeated_run(train, corpus):
    sources = [{"path": str(corpus / "a.txt"), "lang": "amh"}, {"path": str(corpus / "b.txt"), "lang": "tir"}]
    train("--data", corpus, name="horn", recipe="phrase")
    train("--data", corpus / "a.txt", name="horn-amh", recipe="gpt2")
    expected = {"horn": "phrase", "horn-amh": "gpt2", "horn-tir": "phrase"}

    def recipes_of(outcome):
        return {name: manifests.manifest(folder).recipe for name, folder in outcome["releases"].items()}

    by_hand = train(name="horn", sources=sources, per_language=True, gates__regression=False)
    assert recipes_of(by_hand) == expected
    repeated = train_tokenizer.fn(name="horn")
    assert recipes_of(repeated) == expected


def test_an_extension_does_not_hide_the_recipe_of_the_release_before_it(train, corpus):
    first = train("--data", corpus, recipe="word")
    train("--data", corpus, extend__base=first["release"], extend__add=50)
    afterwards = train("--data", corpus, vocab_size=1400)
    assert afterwards["metrics"]["recipe"] == "word"


def test_a_growing_run_recommends_no_size_since_it_trains_no_other(train, corpus):
    train("--data", corpus / "a.txt")
    grown = train("--data", corpus, train__grow=50, evaluate__model_size="5M")
    assert "no other size or recipe is compared" in grown["log"]
    assert not any("choose" in note for note in grown["metrics"]["notes"])


def test_lifting_a_gate_leaves_the_rest_of_a_repeated_run_as_it_was(train, corpus):
    train("--data", corpus, gates__margin=0.001, gates__min_gain=0.1)
    repeated = repeating.config_of_run(None, {}, ["gates.regression=false", "gates.min_gain=null"])
    assert repeated.gates.regression is False
    assert repeated.gates.min_gain is None
    assert repeated.gates.margin == 0.001
    assert repeated.vocab_size == 1200
    assert repeated.data == (str(corpus),)
