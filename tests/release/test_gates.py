import json
from dataclasses import replace
from pathlib import Path

import fidelbpe
from fidelbpe.evaluation import gates
from fidelbpe.release import catalog
from fidelbpe.tokenizer import forms
from fidelbpe.tokenizer.forms import vocab_and_merges
from tests.support import model_of, prose, write

HOME = "artifacts/releases/tokenizer"


def test_a_worse_corpus_is_stopped_and_its_candidate_kept(train, corpus):
    good = train("--data", corpus)
    worse = write("worse.txt", prose(600, lang="eng"))
    error = train("--data", worse, code=1)
    assert "tokens on corpus held-out of v1" in error and "gates.margin" in error
    assert catalog.latest(HOME) == good["version"] and len(catalog.versions(HOME)) == 1
    [candidate] = Path("artifacts/candidates/tokenizer").iterdir()
    assert (candidate / "report.html").exists() and fidelbpe.load(candidate).vocab_size > 260

    allowed = train("--data", worse, gates__margin=50)
    assert catalog.latest(HOME) == allowed["version"] != good["version"]
    assert "Ids differ from v1" in allowed["log"]
    assert "Ids differ from v1" in Path(allowed["release"], "README.md").read_text("utf-8")


def test_a_form_that_gives_other_ids_stops_the_release(train, corpus, monkeypatch):
    def write_with_lost_merges(export):
        return vocab_and_merges.FORM.write(export) | {"merges.txt": b"#version: 0.2\n"}

    monkeypatch.setattr(
        forms, "FORMS", (forms.model_file.FORM, replace(vocab_and_merges.FORM, write=write_with_lost_merges))
    )
    assert "merges.txt is broken: it gives other ids" in train("--data", corpus, code=1)
    assert catalog.latest(HOME) is None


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
    assert catalog.latest(HOME) == second["version"]


def test_a_withdrawn_tokenizer_stays_so_when_other_settings_or_releases_follow(cli, train, corpus):
    first, second = train("--data", corpus), train("--data", corpus, vocab_size=1300)
    cli("rollback", "tokenizer")
    repacked = train("--data", corpus, vocab_size=1300, compress__format="xz")
    assert repacked["version"] == second["version"] and catalog.latest(HOME) == first["version"]
    assert train("--data", corpus, vocab_size=1400)["latest"]
    Path("artifacts/releases/.DS_Store").touch()
    assert first["version"] in cli("rollback", "tokenizer").out
    cli("rollback", "tokenizer", "v3")
    assert catalog.pointer(HOME)["withdrawn"] == [second["version"]]
    cli("releases"), cli("gc")


def test_losing_text_does_not_count_as_saving_tokens(train, corpus):
    train("--data", corpus)
    error = train("--data", write("english.txt", prose(600, lang="eng")), recipe="sentencepiece", code=1)
    assert "characters of corpus held-out of v1" in error and "against 0.0%" in error


def test_text_cut_into_other_documents_does_not_count_as_unseen(train, corpus):
    train("--data", corpus)
    assert "no text is left that neither" in train("--data", corpus, input__document="file", dedupe__heldout=0, code=1)


def test_a_tokenizer_that_loses_line_breaks_fails_the_probes(trained):
    lossy = fidelbpe.train(prose(50), vocab_size=400, recipe="char")
    assert gates.probe_failures(lossy, ["ነው\nነው"]) and not gates.probe_failures(trained["phrase"], ["ነው\nነው"])


def test_a_lossless_recipe_may_follow_a_lossy_one(train, corpus):
    train("--data", corpus, recipe="char")
    outcome = train("--data", corpus, recipe="word")
    assert outcome["metrics"]["previous"]["texts"]["corpus held-out"]["difference"]["low"] > 0.02
    assert outcome["latest"] and "is lossy, which saves it tokens" in outcome["log"]
