import json

import pytest

from fidelbpe.bpe.recipes import RECIPES
from fidelbpe.corpus.readers import FORMATS
from fidelbpe.tasks import code_digest
from tests.support import FIDELBPE, copy_of_the_package, redone, run


def test_an_edit_to_the_cleaning_rules_redoes_normalize_and_not_ingest(corpus):
    package, env = copy_of_the_package("copy")

    def prepare():
        done = run(*FIDELBPE, "prepare", "--data", corpus, "--output", "out.txt", "--json", env=env)
        return redone(json.loads(done.stdout)), done.stderr

    assert prepare()[0] == ["ingest", "normalize", "dedupe"]
    rules = package / "corpus/normalization.py"
    rules.write_text(rules.read_text("utf-8").replace('"፦$1"', '":$1"'), "utf-8")
    stages, log = prepare()
    assert stages[0] == "normalize" and "normalize was not reused: its code changed" in log


@pytest.mark.parametrize(
    ("task", "runs", "does_not_run"),
    [
        ("ingest", [found.module for found in FORMATS.values()], ["corpus.normalization", "config.cleaning"]),
        ("normalize", ["corpus.normalization", "text.geez"], ["corpus.duplicates", "bpe.learner"]),
        ("dedupe", ["corpus.signatures", "text.string_arrays"], ["corpus.normalization", "bpe.learner"]),
        ("train", [*RECIPES.values(), "bpe.pairs"], ["corpus.normalization", "evaluation.report"]),
        ("compress", ["tokenizer.forms.packed"], ["evaluation.report", "flows.train"]),
    ],
)
def test_a_key_covers_the_modules_that_its_task_runs(task, runs, does_not_run):
    covered = {module.removeprefix("fidelbpe.") for module in code_digest.reachable(f"fidelbpe.tasks.{task}")}
    assert covered >= {module.removeprefix("fidelbpe.") for module in runs}
    assert covered.isdisjoint(does_not_run)
