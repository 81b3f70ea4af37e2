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
from tests.support import model_of, prose, write

HOME = "artifacts/releases/tokenizer"


def test_a_worse_corpus_is_stopped_and_its_candidate_kept(train, corpus):
    good = train("--data", corpus)
    worse = write("worse.txt", prose(600, lang="eng"))
    error = train("--data", worse, code=1)
    assert "tokens on corpus held-out of v1" in error and "gates.margin" in error
    assert manifests.latest(HOME) == good["version"] and len(catalog.versions(HOME)) == 1
    [candidate] = Path("artifacts/candidates/tokenizer").iterdir()
    assert fidelbpe.load(candidate).vocab_size > 260
    for page in ("report.html", "README.md"):
        assert "A gate failed, so" in (candidate / page).read_text("utf-8")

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
