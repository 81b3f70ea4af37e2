import importlib.util
import json
import sys
from importlib import metadata
from pathlib import Path

import cloudpickle
import pytest

from fidelbpe.bpe.recipes import RECIPES
from fidelbpe.corpus.read.formats import FORMATS
from fidelbpe.storage.leases import Lease
from fidelbpe.tasks.normalize import normalize
from fidelbpe.tasks.runtime import keys
from fidelbpe.tasks.runtime.caching import Workspace
from tests.support import FIDELBPE, copy_of_the_package, redone, run


def test_an_edit_to_the_cleaning_rules_redoes_normalize_and_not_ingest(corpus):
    package, env = copy_of_the_package("copy")

    def prepare():
        done = run(*FIDELBPE, "prepare", "--data", corpus, "--output", "out.txt", "--json", env=env)
        return json.loads(done.stdout) | {"log": done.stderr}

    first = prepare()
    assert redone(first) == ["ingest", "normalize", "dedupe"]

    rules = package / "corpus/clean/normalization.py"
    rules.write_text(rules.read_text("utf-8").replace('"፦$1"', '":$1"'), "utf-8")
    after_the_edit = prepare()
    assert redone(after_the_edit)[0] == "normalize"
    assert "normalize was not reused: its code changed" in after_the_edit["log"]


@pytest.mark.parametrize(
    ("task", "runs", "does_not_run"),
    [
        ("ingest", [found.module for found in FORMATS.values()], ["corpus.clean.normalization", "config.cleaning"]),
        ("normalize", ["corpus.clean.normalization", "text.geez"], ["corpus.dedupe.duplicates", "bpe.learn.learner"]),
        (
            "dedupe",
            ["corpus.dedupe.signatures", "text.string_arrays"],
            ["corpus.clean.normalization", "bpe.learn.learner"],
        ),
        ("train", [*RECIPES.values(), "bpe.learn.pairs"], ["corpus.clean.normalization", "report.page"]),
        ("compress", ["tokenizer.forms.packed"], ["report.page", "flows.train"]),
    ],
)
def test_a_key_covers_the_modules_that_its_task_runs(task, runs, does_not_run):
    covered = {module.removeprefix("fidelbpe.") for module in keys.reachable(f"fidelbpe.tasks.{task}")}
    assert covered >= {module.removeprefix("fidelbpe.") for module in runs}
    for module in does_not_run:
        assert importlib.util.find_spec(f"fidelbpe.{module}"), f"There is no module {module}."
        assert module not in covered


def test_an_upgraded_library_redoes_the_stages_that_use_it(train, corpus, monkeypatch):
    train("--data", corpus)
    real_version = keys._installed_version

    def version_after_the_upgrade(name):
        return "99" if name == "tokenizers" else real_version(name)

    with monkeypatch.context() as patch:
        patch.setattr(keys, "_installed_version", version_after_the_upgrade)
        patch.setattr(keys, "library_versions", keys.library_versions.__wrapped__)  # Without its cache.
        upgraded = train("--data", corpus)
    assert redone(upgraded) == ["count", "train", "evaluate", "compress"]
    assert f"train was not reused: tokenizers went from {metadata.version('tokenizers')} to 99" in upgraded["log"]


@pytest.mark.parametrize(
    "task", ["ingest", "normalize", "dedupe", "count", "train", "evaluate", "compress", "tokenize"]
)
def test_a_key_has_the_version_of_every_installed_library_that_its_task_imports(task):
    module = f"fidelbpe.tasks.{task}"
    installed = [library for library in keys.libraries_of(module) if importlib.util.find_spec(library)]
    versions = keys.library_versions(module)
    assert versions.keys() >= {"Python", "polars"}
    assert len(versions.keys() - {"Python"}) == len(installed)


_CALL_A_PICKLED_TASK = """
import pickle, sys
function, workspace = pickle.load(open("task.pickle", "rb"))
function(workspace, None, lang=None, settings=None)
"""


def test_a_worker_with_other_code_refuses_a_task_and_stores_nothing():
    workspace = Workspace("store", "label", Lease("store/lease"), keyring={})
    Path("task.pickle").write_bytes(cloudpickle.dumps((normalize.fn, workspace)))
    package, env = copy_of_the_package("worker")
    with (package / "tasks/normalize.py").open("a") as source:
        source.write("# Another version.\n")
    worker = run(sys.executable, "-c", _CALL_A_PICKLED_TASK, env=env, check=False)
    assert "A Dask worker has other code" in worker.stderr
    assert not Path("store").exists()
