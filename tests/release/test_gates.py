import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import fidelbpe
from fidelbpe.cli import main
from fidelbpe.evaluation import gates
from fidelbpe.release import catalog
from fidelbpe.storage import manifests
from fidelbpe.tokenizer import forms
from fidelbpe.tokenizer.forms import vocab_and_merges
from tests.release.hub_stand_in import REPO
from tests.support import model_of, prose, write

HOME = "artifacts/releases/tokenizer"


def test_a_worse_corpus_is_stopped_and_its_candidate_kept(train, corpus):
    good = train("--data", corpus)
    worse = write("worse.txt", prose(600, lang="eng"))
    error = train("--data", worse, code=1)
    assert "tokens on corpus held-out of v1" in error and "gates.margin" in error
    assert manifests.latest(HOME) == good["version"] and len(catalog.versions(HOME)) == 1
    [candidate] = Path("artifacts/candidates/tokenizer").iterdir()
    assert (candidate / "report.html").exists() and fidelbpe.load(candidate).vocab_size > 260

    allowed = train("--data", worse, gates__margin=50)
    assert manifests.latest(HOME) == allowed["version"] != good["version"]
    assert "Ids differ from v1" in allowed["log"]
    assert "Ids differ from v1" in Path(allowed["release"], "README.md").read_text("utf-8")


def test_a_form_that_gives_other_ids_stops_the_release(train, corpus, monkeypatch):
    def write_with_lost_merges(export):
        return vocab_and_merges.FORM.write(export) | {"merges.txt": b"#version: 0.2\n"}

    monkeypatch.setattr(
        forms, "FORMS", (forms.model_file.FORM, replace(vocab_and_merges.FORM, write=write_with_lost_merges))
    )
    assert "merges.txt is broken: it is not the same model" in train("--data", corpus, code=1)
    assert manifests.latest(HOME) is None


def test_one_lost_line_fails_reconstruction():
    figures = {"texts": {"news": {"reconstruction": 0.999, "failures": [{"text": "ቡና"}]}}}
    [failure] = gates.reconstruction_failures(figures, None)
    assert "news is 99.90%" in failure and "ቡና" in failure


def test_rollback_holds_until_something_changes(cli, train, corpus):
    first, second = train("--data", corpus), train("--data", corpus, vocab_size=1300)
    cli("rollback", "tokenizer")
    assert fidelbpe.load(HOME).backend.data == model_of(first)
    assert [found["status"] for found in json.loads(cli("releases", "--json").out)["releases"]] == [
        "latest",
        "withdrawn",
    ]
    assert not train("--data", corpus, vocab_size=1300)["latest"]
    assert "doesn't name one release" in cli("rollback", "tokenizer", "v9", code=2).err
    cli("rollback", "tokenizer", "v2")
    assert manifests.latest(HOME) == second["version"]


def test_a_withdrawn_tokenizer_stays_so_when_other_settings_or_releases_follow(cli, train, corpus):
    first, second = train("--data", corpus), train("--data", corpus, vocab_size=1300)
    cli("rollback", "tokenizer")
    repacked = train("--data", corpus, vocab_size=1300, compress__format="xz")
    assert repacked["release"] == first["release"] and second["release"] not in repacked["log"]
    assert f"which was rolled back and stays so. The latest tokenizer is still {first['version']}" in repacked["log"]
    assert repacked["version"] == second["version"] and manifests.latest(HOME) == first["version"]
    assert train("--data", corpus, vocab_size=1400)["latest"]
    Path("artifacts/releases/.DS_Store").touch()
    assert first["version"] in cli("rollback", "tokenizer").out
    cli("rollback", "tokenizer", "v3")
    assert manifests.pointer(HOME).withdrawn == [second["version"]]
    cli("releases"), cli("gc")


def test_losing_text_does_not_count_as_saving_tokens(train, corpus):
    train("--data", corpus)
    error = train("--data", write("english.txt", prose(600, lang="eng")), recipe="sentencepiece", code=1)
    assert "characters of corpus held-out of v1" in error and "against 0.0%" in error


def test_a_tokenizer_that_loses_line_breaks_fails_the_probes(trained):
    lossy = fidelbpe.train(prose(50), vocab_size=400, recipe="char")
    assert gates.probe_failures(lossy, ["ነው\nነው"]) and not gates.probe_failures(trained["phrase"], ["ነው\nነው"])


def test_a_lossless_recipe_may_follow_a_lossy_one(train, corpus):
    train("--data", corpus, recipe="char")
    outcome = train("--data", corpus, recipe="word")
    assert outcome["metrics"]["previous"]["texts"]["corpus held-out"]["difference"]["low"] > 0.02
    assert outcome["latest"] and "is lossy, which saves it tokens" in outcome["log"]


def lose(*paths):
    for path in map(Path, paths):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


SITUATIONS = {
    "served from a folder": ({"publish__to": "shared"}, ["artifacts"]),
    "served from the Hub": ({"publish__hub": REPO}, ["artifacts"]),
    "lossy": ({"recipe": "char"}, []),
    "no pointer": ({}, [f"{HOME}/latest.json"]),
    "no records": ({}, ["artifacts/records"]),
    "neither": ({}, [f"{HOME}/latest.json", "artifacts/records"]),
    "nothing held out": ({"dedupe__heldout": 0}, []),
    "whole files": ({"input__document": "file"}, []),
}


@pytest.mark.parametrize(("options", "lost"), SITUATIONS.values(), ids=SITUATIONS)
def test_far_worse_is_refused_and_equally_good_passes_whatever_is_left(train, corpus, hub, options, lost):
    first = train("--data", corpus, **options)
    lose(*lost)
    english, alike = write("english.txt", prose(600, lang="eng")), write("alike.txt", prose(600, seed=7))
    later = {key: value for key, value in options.items() if key != "recipe"}
    for data in (english, corpus):
        error = train("--data", data, vocab_size=300, code=1, **later)
        assert f"against {first['version']}" in error and "--set gates.regression=false" in error
    assert manifests.latest("shared/tokenizer") in (None, first["version"]) and len(hub.commits) <= 1
    good = train("--data", alike, **options)
    assert good["published"] and good["version"].startswith("v2-")


@pytest.mark.parametrize("lossy", [{"recipe": "char"}, {"recipe": "word", "train__lowercase": True}])
def test_lossy_does_not_replace_lossless_and_going_back_is_allowed(train, corpus, lossy):
    write(corpus / "english.txt", prose(200, lang="eng"))
    first = train("--data", corpus, recipe="word")
    assert "is lossless and this tokenizer is lossy" in train("--data", corpus, code=1, **lossy)
    assert train("--data", corpus, gates__regression=False, **lossy)["published"]
    assert model_of(train("--data", corpus, recipe="word")) == model_of(first)


def test_small_steps_cannot_add_up_past_the_margin(cli, train, corpus):
    first, lines = train("--data", corpus, vocab_size=1600), prose(500, seed=9)
    for size in range(1580, 1400, -20):
        main(["train", "--data", str(corpus), "--vocab-size", str(size), "--no-server"])
    tokens = [sum(map(len, fidelbpe.load(model).encode_batch(lines))) for model in (HOME, first["release"])]
    assert 1 < len(catalog.versions(HOME)) < 6 and tokens[0] < 1.03 * tokens[1]
    assert train("--data", corpus, vocab_size=1200, gates__margin=0.5)["published"]
    assert train("--data", corpus, vocab_size=1210)["published"]


@pytest.mark.parametrize("lost", [[], ["artifacts/records"]], ids=["with records", "without"])
def test_articles_crawled_again_with_another_date_pass(train, lost):
    # Each has words of its own, which a tokenizer that has seen it remembers.
    chance, articles = random.Random(0), []
    for seed in range(200):
        names = ["".join(chance.choices("ሀለመረሰቀበተነከወዘየደገጠፈ", k=6)) for _ in range(3)]
        articles.append(" ".join([*prose(2, seed), *names * 2]))
    for week in range(1, 4):
        dated = [f"{week * 7}/03/2016 {article}" for article in articles]
        assert train("--data", write("news.txt", dated), vocab_size=4000)["published"]
        lose(*lost)


def test_a_release_that_cannot_be_read_fails_the_gate(train, corpus):
    release = Path(train("--data", corpus)["release"])
    lose(release / "tokenizer.json")
    assert "tokens on" in train("--data", corpus, vocab_size=600, code=1)
    lose(release / "tokenizer.json.gz", release / "tokenizer.fbpe")
    error = train("--data", corpus, vocab_size=1300, code=1)
    assert "nothing can be compared" in error and "--set gates.regression=false" in error
    assert train("--data", corpus, vocab_size=1300, gates__regression=False)["published"]


@pytest.mark.parametrize("damage", [b"", b'{"fidelbpe": "0.1', b'{"format": 1, "fidelbpe": "0.1.0"}'])
def test_a_damaged_old_manifest_or_pointer_blocks_nothing(cli, train, corpus, damage):
    first, second, third = (train("--data", corpus, vocab_size=size) for size in (1200, 1300, 1400))
    cli("rollback", "tokenizer")
    for path in (Path(first["release"], "manifest.json"), Path(HOME, "latest.json")):
        path.write_bytes(damage)
    assert fidelbpe.load(HOME).backend.data == model_of(second)
    for command in ("releases", "gc"):
        warnings = cli(command).err
        assert "remove its folder" in warnings and f"fidelbpe rollback tokenizer {second['version']}" in warnings
    assert train("--data", corpus, vocab_size=1500)["version"].startswith("v4-")
    assert second["version"] in cli("rollback", "tokenizer").out
    assert third["version"] in manifests.pointer(HOME).withdrawn


def test_with_per_language_all_pass_or_none_moves(train):
    def run(english, **options):
        files = {"amh": write("amh.txt", prose(400, seed=len(english))), "eng": write("eng.txt", english)}
        return train(
            sources=[{"path": str(path), "lang": lang} for lang, path in files.items()], per_language=True, **options
        )

    first = run(prose(400, lang="eng"))
    assert "None of this run's other tokenizers" in run(prose(300, lang="tir"), gates__margin=0.1, code=1)
    assert [len(catalog.versions(f"artifacts/releases/{name}")) for name in first["releases"]] == [1, 1, 1]
