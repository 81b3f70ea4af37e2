import json

import pytest

from fidelbpe.bpe.recipes import RECIPES
from fidelbpe.corpus.read.formats import FORMATS
from fidelbpe.tasks.runtime import keys
from tests.support import FIDELBPE, copy_of_the_package, redone, run


def test_an_edit_to_the_cleaning_rules_redoes_normalize_and_not_ingest(corpus):
    package, env = copy_of_the_package("copy")

    def prepare():
        done = run(*FIDELBPE, "prepare", "--data", corpus, "--output", "out.txt", "--json", env=env)
        return redone(json.loads(done.stdout)), done.stderr

    assert prepare()[0] == ["ingest", "normalize", "dedupe"]
    rules = package / "corpus/clean/normalization.py"
    rules.write_text(rules.read_text("utf-8").replace('"፦$1"', '":$1"'), "utf-8")
    stages, log = prepare()
    assert stages[0] == "normalize" and "normalize was not reused: its code changed" in log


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
    assert covered.isdisjoint(does_not_run)
