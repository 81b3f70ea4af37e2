"""The gates and rollback from end to end. test_decision.py and test_examining.py have the many cases."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import fidelbpe
from fidelbpe.release import catalog
from fidelbpe.storage import manifests
from fidelbpe.tokenizer import forms
from fidelbpe.tokenizer.forms import vocab_and_merges
from tests.support import HOME, model_at, model_of, prose, write


def test_a_worse_corpus_is_stopped_and_its_candidate_kept(train, corpus):
    good = train("--data", corpus)
    worse = write("worse.txt", prose(600, lang="eng"))
    error = train("--data", worse, code=1)
    assert "tokens on corpus held-out of v1" in error and "gates.margin" in error
    assert manifests.latest(HOME) == good["version"]
    assert len(catalog.versions(HOME)) == 1
    [candidate] = Path("artifacts/candidates/tokenizer").iterdir()
    assert fidelbpe.load(candidate).vocab_size > 260  # More than the bytes and the special tokens.
    for page in ("report.html", "README.md"):
        assert "A gate failed, so" in (candidate / page).read_text("utf-8")

    allowed = train("--data", worse, gates__margin=50)
    assert manifests.latest(HOME) == allowed["version"]
    assert allowed["version"] != good["version"]
    assert "Ids differ from v1" in allowed["log"]
    assert "Ids differ from v1" in Path(allowed["release"], "README.md").read_text("utf-8")


def test_a_form_that_gives_other_ids_stops_the_release(train, corpus, monkeypatch):
    def write_with_lost_merges(export):
        return vocab_and_merges.FORM.write(export) | {"merges.txt": b"#version: 0.2\n"}

    broken_form = replace(vocab_and_merges.FORM, write=write_with_lost_merges)
    monkeypatch.setattr(forms, "FORMS", (forms.model_file.FORM, broken_form))
    assert "merges.txt is broken: it is not the same model" in train("--data", corpus, code=1)
    assert manifests.latest(HOME) is None


def test_rollback_holds_until_something_changes(cli, train, corpus):
    first = train("--data", corpus)
    second = train("--data", corpus, vocab_size=1300)
    cli("rollback", "tokenizer")
    assert model_at(HOME) == model_of(first)
    listing = json.loads(cli("releases", "--json").out)
    assert [release["status"] for release in listing["releases"]] == ["latest", "withdrawn"]
    assert not train("--data", corpus, vocab_size=1300)["latest"]
    assert "doesn't name one release" in cli("rollback", "tokenizer", "v9", code=2).err
    cli("rollback", "tokenizer", "v2")
    assert manifests.latest(HOME) == second["version"]


def test_a_withdrawn_tokenizer_stays_so_when_other_settings_or_releases_follow(cli, train, corpus):
    first = train("--data", corpus)
    second = train("--data", corpus, vocab_size=1300)
    cli("rollback", "tokenizer")
    repacked = train("--data", corpus, vocab_size=1300, compress__format="xz")
    assert repacked["release"] == first["release"]
    assert second["release"] not in repacked["log"]
    assert f"which was rolled back and stays so. The latest tokenizer is still {first['version']}" in repacked["log"]
    assert repacked["version"] == second["version"]
    assert manifests.latest(HOME) == first["version"]

    third = train("--data", corpus, vocab_size=1400)
    assert third["latest"]
    Path("artifacts/releases/.DS_Store").touch()
    assert first["version"] in cli("rollback", "tokenizer").out
    cli("rollback", "tokenizer", "v3")
    assert manifests.pointer(HOME).withdrawn == [second["version"]]

    # Neither of these fails on the stray .DS_Store.
    cli("releases")
    cli("gc")


@pytest.mark.parametrize("damage", [b"", b'{"fidelbpe": "0.1', b'{"format": 1, "fidelbpe": "0.1.0"}'])
def test_a_damaged_old_manifest_or_pointer_blocks_nothing(cli, train, corpus, damage):
    first = train("--data", corpus)
    second = train("--data", corpus, vocab_size=1300)
    third = train("--data", corpus, vocab_size=1400)
    cli("rollback", "tokenizer")
    for path in (Path(first["release"], "manifest.json"), Path(HOME, "latest.json")):
        path.write_bytes(damage)
    assert model_at(HOME) == model_of(second)
    for command in ("releases", "gc"):
        warnings = cli(command).err
        assert "remove its folder" in warnings and f"fidelbpe rollback tokenizer {second['version']}" in warnings

    fourth = train("--data", corpus, vocab_size=1500)
    assert fourth["version"].startswith("v4-")
    assert second["version"] in cli("rollback", "tokenizer").out
    assert third["version"] in manifests.pointer(HOME).withdrawn


def test_with_per_language_all_pass_or_none_moves(train):
    sources = [{"path": "amh.txt", "lang": "amh"}, {"path": "eng.txt", "lang": "eng"}]
    write("amh.txt", prose(400, seed=400))
    write("eng.txt", prose(400, lang="eng"))
    first = train(sources=sources, per_language=True)

    # The new Amharic is as good as the old, but what stands for English is now Tigrinya.
    write("amh.txt", prose(400, seed=300))
    write("eng.txt", prose(300, lang="tir"))
    error = train(sources=sources, per_language=True, gates__margin=0.1, code=1)
    assert "None of this run's other tokenizers" in error
    assert len(first["releases"]) == 3
    for name in first["releases"]:
        assert len(catalog.versions(f"artifacts/releases/{name}")) == 1
