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
from tests.support import FORMAT_1, HOME, model_at, model_of, prose, read_json, sample, unrelated_words_and, write

WEEKLY = {"train__grow": 200, "gates__keep_ids": True}


def ids_by_token(outcome):
    return json.loads(model_of(outcome))["model"]["vocab"]


def merges_of(outcome):
    return json.loads(model_of(outcome))["model"]["merges"]


def vocabulary_at(place):
    return fidelbpe.load(place).backend.vocabulary


def phrases_among(tokens):
    return {token for token in tokens if len(token.split()) > 1}


def assert_grew(old, new):
    """The later run's release has more tokens, and each of the earlier one's has kept its id."""
    assert ids_by_token(new).items() > ids_by_token(old).items()


@pytest.mark.parametrize("recipe", ["phrase", "word", "gpt2"])
def test_growing_keeps_every_id_and_merge(train, corpus, recipe):
    first = train("--data", corpus, recipe=recipe, **WEEKLY)
    without_growing = train("--data", corpus, recipe=recipe, out="plain")
    assert model_of(first) == model_of(without_growing)

    unchanged = train("--data", corpus, recipe=recipe, **WEEKLY)
    assert not unchanged["published"]
    assert unchanged["release"] == first["release"]
    assert "train was not reused: tokenizer is made in another way than last time\n" in unchanged["log"]

    write(corpus / "c.txt", [f"{line} ☕ ብርቱካን ጭማቂ።" for line in prose(300, seed=3)])
    second = train("--data", corpus, recipe=recipe, **WEEKLY)
    assert_grew(first, second)
    old_merges = merges_of(first)
    assert merges_of(second)[: len(old_merges)] == old_merges
    assert second["metrics"]["previous"]["same_ids"]
    assert second["metrics"]["left_out"] == first["metrics"]["left_out"]

    grown = fidelbpe.load(HOME)
    assert grown.vocab_size == 1400
    assert grown.backend.unreachable() == 0
    assert len(grown.encode("☕")) < len("☕".encode())
    new_phrases = phrases_among(grown.backend.vocabulary[1200:])
    assert bool(new_phrases) == (recipe == "phrase")
    if recipe != "gpt2":
        token_counts = {len(grown.encode(f" ብርቱካን ጭማቂ{stop}")) for stop in ("።", "፡፡", "::")}
        assert len(token_counts) == 1
        # A character has at most four bytes, so a longer token that cuts one must also reach into another.
        partial_tokens = filter(bytelevel.is_partial, grown.backend.vocabulary)
        assert max(map(len, partial_tokens)) < 4

    again = train("--data", corpus, recipe=recipe, **WEEKLY)
    assert not again["published"]


@pytest.mark.parametrize("later_recipe", [{}, {"recipe": "phrase"}])
def test_a_balanced_release_grows_by_its_own_rule(train, later_recipe):
    write("data/0.txt", unrelated_words_and("addis ababa"))
    train("--data", "data", **WEEKLY)
    for week, town in enumerate(["bahir dar", "dire dawa"], start=1):
        write(f"data/{week}.txt", unrelated_words_and(town, seed=week))
        outcome = train("--data", "data", **WEEKLY, **later_recipe)

    phrases = phrases_among(vocabulary_at(HOME))
    assert phrases >= {b" addis ababa", b" bahir dar", b" dire dawa"}
    assert {phrase.split()[0] for phrase in phrases} == {b"addis", b"bahir", b"dire"}
    assert outcome["metrics"]["recipe"] == "balanced"


def test_a_fresh_store_grows_what_its_destination_serves(train, corpus):
    first = train("--data", corpus, publish__to="shared", **WEEKLY)
    on_the_same_text = train("--data", corpus, publish__to="shared", out="second", **WEEKLY)
    assert not on_the_same_text["published"]

    write(corpus / "c.txt", prose(300, seed=3))
    on_more_text = train("--data", corpus, publish__to="shared", out="third", **WEEKLY)
    assert_grew(first, on_more_text)
    assert fidelbpe.load("shared/tokenizer").vocab_size == 1400


def test_a_release_in_format_1_grows(train):
    shutil.copytree(FORMAT_1, ".", dirs_exist_ok=True)
    old = vocabulary_at("store/releases/tokenizer")
    write("more.txt", prose(300))
    train("--data", "corpus.txt", "more.txt", out="store", **WEEKLY)
    new = vocabulary_at("store/releases/tokenizer")
    assert new[: len(old)] == old
    assert len(new) == len(old) + 200


def test_extending_a_release_of_ours_learns_phrases_in_the_new_script_only(cli, corpus):
    fidelbpe.train(prose(300, lang="eng"), vocab_size=500).save("english")
    done = cli("extend", "english", "--data", corpus, "--add", 1500, "--no-server", "--json")
    outcome = json.loads(done.out)
    base = fidelbpe.load("english")
    extended = fidelbpe.load(outcome["release"])
    assert phrases_among(extended.backend.vocabulary[500:])

    in_other_scripts = [*sample("eng"), "a::b :: »"]
    assert extended.encode_batch(in_other_scripts) == base.encode_batch(in_other_scripts)


def test_keep_ids_refuses_a_tokenizer_trained_afresh(train, corpus):
    train("--data", corpus)
    error = train("--data", corpus, vocab_size=1300, gates__keep_ids=True, code=1)
    assert "change their meaning" in error and "--set gates.keep_ids=false" in error


def test_a_small_gain_leaves_the_latest_alone_with_a_reason(train, corpus):
    first = train("--data", corpus)
    held = train("--data", corpus, vocab_size=1220, gates__min_gain=0.05)
    assert not held["published"]
    assert held["version"] == first["version"]
    assert held["release"] == first["release"]
    assert "under gates.min_gain = 0.05" in held["reason"]
    assert held["reason"] in held["log"]
    assert len(catalog.versions(HOME)) == 1

    much_larger = train("--data", corpus, vocab_size=1700, gates__min_gain=0.05)
    assert much_larger["published"]


def test_diff_shows_tokens_settings_and_inputs(cli, train, corpus):
    first = train("--data", corpus)
    write(corpus / "c.txt", prose(300, seed=3))
    second = train("--data", corpus, vocab_size=1300)
    old = ids_by_token(first)
    new = ids_by_token(second)
    kept = old.keys() & new.keys()
    moved = [token for token in kept if old[token] != new[token]]
    assert moved

    differences = json.loads(cli("diff", first["release"], HOME, "--json").out)
    assert differences["id_map"] == {str(old[token]): new[token] for token in kept}
    assert len(differences["added"]) == len(new) - len(kept)
    assert len(differences["removed"]) == len(old) - len(kept)
    assert len(differences["moved"]) == len(moved)
    assert differences["settings"] == {"vocab_size": {"old": 1200, "new": 1300}}
    assert differences["inputs"]["added"] == ["c.txt"]

    shown = cli("diff", first["release"], HOME).out
    first_added = differences["added"][0]["token"]
    assert "vocab_size" in shown
    assert "c.txt" in shown
    assert f"[{first_added}]" in shown
    assert "Ġ" not in shown


def test_a_releases_config_says_whether_the_data_is_the_same(train, corpus):
    release = Path(train("--data", corpus)["release"])
    manifest = read_json(release / "manifest.json")
    assert len(manifest["inputs"]) == 2
    assert "tokenizers" in manifest["libraries"]

    shutil.copy(release / "training_config.yaml", "copy.yaml")
    assert "The data is the same" in train("copy.yaml")["log"]

    write(corpus / "b.txt", prose(300, seed=3))
    after_an_edit = train(release / "training_config.yaml", name="other")
    assert "Changed: b.txt." in after_an_edit["log"]


@pytest.mark.parametrize("store", ["artifacts", "fresh"])
def test_a_copy_of_an_input_is_no_new_text(train, corpus, store):
    options = WEEKLY | {"publish__to": "shared"}
    first = train("--data", corpus, **options)
    shutil.copy(corpus / "a.txt", corpus / "a copy.txt")
    with_crlf = (corpus / "b.txt").read_bytes().replace(b"\n", b"\r\n")
    (corpus / "0.txt.gz").write_bytes(gzip.compress(with_crlf))
    again = train("--data", corpus, out=store, **options)
    assert not again["published"]
    assert again["latest_version"] == first["version"]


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
    assert second["published"]
    assert_grew(first, second)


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
    [their_outcome] = overtaking
    assert model_at("shared/tokenizer") == model_of(their_outcome)

    their_vocabulary = vocabulary_at("shared/tokenizer")
    rerun = train("--data", corpus, ours, **options)
    assert rerun["published"]
    assert vocabulary_at("shared/tokenizer")[: len(their_vocabulary)] == their_vocabulary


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
    assert model_at("shared/tokenizer") == model_at("other/releases/tokenizer")

    their_vocabulary = vocabulary_at("shared/tokenizer")
    rerun = train("--data", corpus, ours, **options)
    assert rerun["published"]
    assert vocabulary_at("shared/tokenizer")[: len(their_vocabulary)] == their_vocabulary


@pytest.mark.parametrize("has_records", [True, False])
def test_a_copy_is_no_new_text_to_a_release_of_an_earlier_version(train, corpus, has_records):
    """Such a release has no digest of its text, and its sketches left out signs such as ( and %, so they differ."""
    write(corpus / "c.txt", [f"{line} (1-2) [3/4] 5%-6%" for line in sample()[:60]])
    release = Path(train("--data", corpus, **WEEKLY)["release"])
    manifest = read_json(release / "manifest.json")
    (release / "manifest.json").write_text(json.dumps(manifest | {"text": None}))
    records = f"artifacts/records/tokenizer/{release.name}"
    if has_records:
        matching_nothing = pl.Series([0], dtype=pl.UInt32)
        old_evidence = replace(evidence.read(records), sketches=matching_nothing)
        evidence.write(records, old_evidence)
        (corpus / "c.txt").rename("c.txt")
    else:
        shutil.rmtree(records)
        shutil.copy(corpus / "c.txt", "c.txt")
    (corpus / "0.txt.gz").write_bytes(gzip.compress(Path("c.txt").read_bytes()))
    assert "no new text" in train("--data", corpus, **WEEKLY)["reason"]
