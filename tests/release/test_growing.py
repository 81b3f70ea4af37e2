import gzip
import json
import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

import fidelbpe
from fidelbpe.flows import train as train_flow
from fidelbpe.flows.publish import publish_all
from fidelbpe.release import catalog, evidence, rollback
from fidelbpe.text import bytelevel
from tests.support import ROOT, model_of, prose, sample, unrelated_words_and, write

HOME = "artifacts/releases/tokenizer"
WEEKLY = {"train__grow": 200, "gates__keep_ids": True}


def model(outcome):
    return json.loads(model_of(outcome))["model"]


@pytest.mark.parametrize("recipe", ["phrase", "word", "gpt2"])
def test_growing_keeps_every_id_and_merge(train, corpus, recipe):
    first = train("--data", corpus, recipe=recipe, **WEEKLY)
    assert model_of(first) == model_of(train("--data", corpus, recipe=recipe, out="plain"))
    unchanged = train("--data", corpus, recipe=recipe, **WEEKLY)
    assert not unchanged["published"] and unchanged["release"] == first["release"]
    assert "train was not reused: tokenizer is made in another way than last time\n" in unchanged["log"]

    write(corpus / "c.txt", [f"{line} ☕ ብርቱካን ጭማቂ።" for line in prose(300, seed=3)])
    second = train("--data", corpus, recipe=recipe, **WEEKLY)
    old, new, grown = model(first), model(second), fidelbpe.load(HOME)
    assert new["vocab"].items() > old["vocab"].items() and new["merges"][: len(old["merges"])] == old["merges"]
    assert grown.vocab_size == 1400 and grown.backend.unreachable() == 0 and len(grown.encode("☕")) < 3
    assert second["metrics"]["previous"]["same_ids"] and second["metrics"]["left_out"] == first["metrics"]["left_out"]
    assert any(len(token.split()) > 1 for token in grown.backend.vocabulary[1200:]) == (recipe == "phrase")
    assert not train("--data", corpus, recipe=recipe, **WEEKLY)["published"]
    if recipe != "gpt2":
        assert len({len(grown.encode(f" ብርቱካን ጭማቂ{stop}")) for stop in ("።", "፡፡", "::")}) == 1
        assert all(len(token) < 4 for token in filter(bytelevel.is_partial, grown.backend.vocabulary))


@pytest.mark.parametrize("later_recipe", [{}, {"recipe": "phrase"}])
def test_a_balanced_release_grows_by_its_own_rule(train, later_recipe):
    for week, town in enumerate(["addis ababa", "bahir dar", "dire dawa"]):
        write(f"data/{week}.txt", unrelated_words_and(town, seed=week))
        outcome = train("--data", "data", **WEEKLY, **(later_recipe if week else {}))

    tokens = fidelbpe.load(HOME).backend.vocabulary
    phrases = {token for token in tokens if len(token.split()) > 1}
    assert phrases >= {b" addis ababa", b" bahir dar", b" dire dawa"}
    assert {phrase.split()[0] for phrase in phrases} == {b"addis", b"bahir", b"dire"}
    assert outcome["metrics"]["recipe"] == "balanced"


def test_a_fresh_store_grows_what_its_destination_serves(train, corpus):
    first = train("--data", corpus, publish__to="shared", **WEEKLY)
    assert not train("--data", corpus, publish__to="shared", out="second", **WEEKLY)["published"]
    write(corpus / "c.txt", prose(300, seed=3))
    second = train("--data", corpus, publish__to="shared", out="third", **WEEKLY)
    assert model(second)["vocab"].items() > model(first)["vocab"].items()
    assert fidelbpe.load("shared/tokenizer").vocab_size == 1400


def test_a_release_in_format_1_grows(train):
    shutil.copytree(ROOT / "tests/formats/1", ".", dirs_exist_ok=True)
    old = fidelbpe.load("store/releases/tokenizer").backend.vocabulary
    train("--data", "corpus.txt", write("more.txt", prose(300)), out="store", **WEEKLY)
    new = fidelbpe.load("store/releases/tokenizer").backend.vocabulary
    assert new[: len(old)] == old and len(new) == len(old) + 200


def test_extending_a_release_of_ours_learns_phrases_in_the_new_script_only(cli, corpus):
    fidelbpe.train(prose(300, lang="eng"), vocab_size=500).save("english")
    outcome = json.loads(cli("extend", "english", "--data", corpus, "--add", 1500, "--no-server", "--json").out)
    base, extended, other = fidelbpe.load("english"), fidelbpe.load(outcome["release"]), [*sample("eng"), "a::b :: »"]
    assert any(len(token.split()) > 1 for token in extended.backend.vocabulary[500:])
    assert extended.encode_batch(other) == base.encode_batch(other)


def test_keep_ids_refuses_a_tokenizer_trained_afresh(train, corpus):
    train("--data", corpus)
    error = train("--data", corpus, vocab_size=1300, gates__keep_ids=True, code=1)
    assert "change their meaning" in error and "--set gates.keep_ids=false" in error


def test_a_small_gain_leaves_the_latest_alone_with_a_reason(train, corpus):
    first = train("--data", corpus)
    held = train("--data", corpus, vocab_size=1220, gates__min_gain=0.05)
    assert (held["published"], held["version"], held["release"]) == (False, first["version"], first["release"])
    assert "under gates.min_gain = 0.05" in held["reason"] and held["reason"] in held["log"]
    assert len(catalog.versions(HOME)) == 1
    assert train("--data", corpus, vocab_size=1700, gates__min_gain=0.05)["published"]


def test_diff_shows_tokens_settings_and_inputs(cli, train, corpus):
    first = train("--data", corpus)
    write(corpus / "c.txt", prose(300, seed=3))
    second = train("--data", corpus, vocab_size=1300)
    found = json.loads(cli("diff", first["release"], HOME, "--json").out)
    old, new = model(first)["vocab"], model(second)["vocab"]
    assert found["id_map"] == {str(old[token]): new[token] for token in old if token in new}
    assert [len(found[kind]) for kind in ("added", "removed")] == [len(new.keys() - old), len(old.keys() - new)]
    assert len(found["moved"]) == sum(int(before) != after for before, after in found["id_map"].items()) > 0
    assert found["settings"] == {"vocab_size": {"old": 1200, "new": 1300}} and found["inputs"]["added"] == ["c.txt"]
    shown = cli("diff", first["release"], HOME).out
    assert (
        "vocab_size" in shown and "c.txt" in shown and f"[{found['added'][0]['token']}]" in shown and "Ġ" not in shown
    )


def test_a_releases_config_says_whether_the_data_is_the_same(train, corpus):
    release = Path(train("--data", corpus)["release"])
    manifest = json.loads((release / "manifest.json").read_bytes())
    assert len(manifest["inputs"]) == 2 and "tokenizers" in manifest["libraries"]
    assert "The data is the same" in train(shutil.copy(release / "training_config.yaml", "copy.yaml"))["log"]
    write(corpus / "b.txt", prose(300, seed=3))
    assert "Changed: b.txt." in train(release / "training_config.yaml", name="other")["log"]


@pytest.mark.parametrize("store", ["artifacts", "fresh"])
def test_a_copy_of_an_input_is_no_new_text(train, corpus, store):
    options = WEEKLY | {"publish__to": "shared"}
    first = train("--data", corpus, **options)
    shutil.copy(corpus / "a.txt", corpus / "a copy.txt")
    (corpus / "0.txt.gz").write_bytes(gzip.compress((corpus / "b.txt").read_bytes().replace(b"\n", b"\r\n")))
    again = train("--data", corpus, out=store, **options)
    assert (again["published"], again["latest_version"]) == (False, first["version"])


def test_near_copies_are_no_new_text_and_one_new_document_is(train):
    articles = [" ".join(prose(8, seed)) for seed in range(100)]
    write("corpus/b.txt", articles)
    train("--data", "corpus", **WEEKLY)
    write("corpus/a.txt", [f"{article} ቡና" for article in articles])
    assert "no new text" in train("--data", "corpus", **WEEKLY)["reason"]
    write("corpus/c.txt", [" ".join(prose(8, seed=100))])
    assert train("--data", "corpus", **WEEKLY)["published"]


def test_a_release_grows_without_its_records_or_its_files(train, corpus):
    first = train("--data", corpus, publish__to="shared", **WEEKLY)
    news = write("news.txt", prose(300, seed=3))
    second = train("--data", news, publish__to="shared", out="fresh", gates__min_gain=0.01, **WEEKLY)
    assert second["published"] and model(second)["vocab"].items() > model(first)["vocab"].items()


@pytest.mark.parametrize("other_store", ["artifacts", "other"])
@pytest.mark.parametrize("keep_ids", [False, True])
def test_of_two_runs_that_grow_one_release_the_second_moves_no_id(train, corpus, monkeypatch, other_store, keep_ids):
    options = {"train__grow": 100, "gates__keep_ids": keep_ids, "publish__to": "shared"}
    train("--data", corpus, **options)
    ours = write("ours.txt", prose(300, seed=3))
    theirs = write("theirs.txt", prose(300, lang="tir"))
    overtaking = []

    def publish_after_another_run(*arguments):
        monkeypatch.setattr(train_flow, "publish_all", publish_all)
        overtaking.append(train("--data", corpus, theirs, out=other_store, **options))
        return publish_all(*arguments)

    monkeypatch.setattr(train_flow, "publish_all", publish_after_another_run)
    assert "run it again to grow v2-" in train("--data", corpus, ours, code=1, **options)
    second = fidelbpe.load("shared/tokenizer").backend
    assert second.data == model_of(overtaking[0])
    assert train("--data", corpus, ours, **options)["published"]
    assert fidelbpe.load("shared/tokenizer").backend.vocabulary[: second.size] == second.vocabulary


def test_a_release_that_arrives_between_the_gates_and_the_upload_stays(train, corpus, monkeypatch):
    options = {"train__grow": 100, "gates__keep_ids": True, "publish__to": "shared"}
    train("--data", corpus, **options)
    ours = write("ours.txt", prose(300, seed=3))
    theirs = write("theirs.txt", prose(300, lang="tir"))
    remember = rollback.remember_destinations

    def another_store_publishes(*arguments):
        monkeypatch.setattr(rollback, "remember_destinations", remember)
        train("--data", corpus, theirs, out="other", **options)
        remember(*arguments)

    monkeypatch.setattr(rollback, "remember_destinations", another_store_publishes)
    assert "while this run was publishing" in train("--data", corpus, ours, code=1, **options)
    second = fidelbpe.load("shared/tokenizer").backend
    assert second.data == fidelbpe.load("other/releases/tokenizer").backend.data
    assert train("--data", corpus, ours, **options)["published"]
    assert fidelbpe.load("shared/tokenizer").backend.vocabulary[: second.size] == second.vocabulary


@pytest.mark.parametrize("has_records", [True, False])
def test_a_copy_is_no_new_text_to_a_release_of_an_earlier_version(train, corpus, has_records):
    """Such a release has no digest of its text, and its sketches were made without signs."""
    write(corpus / "c.txt", [f"{line} (1-2) [3/4] 5%-6%" for line in sample()[:60]])
    release = Path(train("--data", corpus, **WEEKLY)["release"])
    manifest = json.loads((release / "manifest.json").read_bytes())
    (release / "manifest.json").write_text(json.dumps(manifest | {"text": None}))
    records = f"artifacts/records/tokenizer/{release.name}"
    if has_records:
        evidence.write(records, replace(evidence.read(records), sketches=pl.Series([0], dtype=pl.UInt32)))
        (corpus / "c.txt").rename("c.txt")
    else:
        shutil.rmtree(records)
        shutil.copy(corpus / "c.txt", "c.txt")
    (corpus / "0.txt.gz").write_bytes(gzip.compress(Path("c.txt").read_bytes()))
    assert "no new text" in train("--data", corpus, **WEEKLY)["reason"]
