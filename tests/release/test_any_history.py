"""Whatever is done to a store, in whatever order, what it and its destination serve can be relied on."""

import contextlib
import io
import os
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import fidelbpe
from fidelbpe.cli import main
from fidelbpe.storage import manifests
from tests.support import prose, write

HOME = "artifacts/releases/tokenizer"
DESTINATION = "shared/tokenizer"
UNSEEN = prose(400, seed=99)
MARGIN = 0.02


class History(RuleBasedStateMachine):
    @initialize()
    def first_release(self):
        os.chdir(tempfile.mkdtemp(dir=self.root))
        self.withdrawn = set()
        self.best = {}
        self.weeks = 1
        write("unseen.txt", UNSEEN)
        write("amh/1.txt", prose(1200))
        write("eng.txt", prose(200, lang="eng"))
        assert self.run("--data", "amh", "--vocab-size", 1000) == 0

    def run(self, *options):
        """The gate measures the same text as the invariant, which therefore needs no room for sampling error."""
        command = ["train", *map(str, options), "--no-server"]
        for setting in ("publish.to=shared", "evaluate.baseline=false", "evaluate.files=unseen.txt"):
            command += ["--set", setting]
        with contextlib.redirect_stderr(io.StringIO()) as log:
            code = main(command)
        if code:
            assert code == 1 and "A gate failed" in log.getvalue() and "past gates.margin" in log.getvalue()
        return code

    @rule(data=st.sampled_from(["amh", "amh", "eng.txt"]), size=st.sampled_from([700, 940, 980, 1100]))
    def train(self, data, size):
        self.run("--data", data, "--vocab-size", size)

    @rule(fewer_tokens=st.sampled_from([20, 40]))
    def shrink_twice(self, fewer_tokens):
        """Steps this small land on both sides of the margin, alone and together."""
        for _ in range(2):
            self.run("--data", "amh", "--vocab-size", fidelbpe.load(HOME).vocab_size - fewer_tokens)

    @rule()
    def train_a_worse_one_on_purpose(self):
        assert self.run("--data", "amh", "--vocab-size", 800, "--set", "gates.regression=false") == 0
        self.best.clear()

    @rule()
    def grow(self):
        self.weeks += 1
        write(f"amh/{self.weeks}.txt", prose(100, seed=self.weeks))
        before = fidelbpe.load(HOME).backend.vocabulary
        assert self.run("--data", "amh", "--set", "train.grow=30", "--set", "gates.keep_ids=true") == 0
        assert fidelbpe.load(HOME).backend.vocabulary[: len(before)] == before

    @rule()
    def roll_back(self):
        latest = manifests.latest(HOME)
        if main(["rollback", "tokenizer"]) == 0:
            self.withdrawn.add(latest)
            self.best.clear()

    @rule()
    def collect_garbage(self):
        assert main(["gc", "--keep-last", "0"]) == 0

    @rule(lost=st.sampled_from(["pointer", "evidence", "checkpoints", "old manifest"]))
    def lose(self, lost):
        if lost == "pointer":
            Path(HOME, "latest.json").unlink(missing_ok=True)
        elif lost == "checkpoints":
            shutil.rmtree("artifacts/checkpoints", ignore_errors=True)
        elif lost == "evidence":
            for folder in Path("artifacts/records/tokenizer").glob("v*"):
                shutil.rmtree(folder)
        elif (oldest := manifests.version_names(HOME)[0]) != manifests.latest(HOME):
            Path(HOME, oldest, "manifest.json").write_text("{")

    @invariant()
    def what_is_served_is_whole_current_and_good(self):
        assert manifests.latest(HOME) == manifests.latest(DESTINATION)
        for home in (HOME, DESTINATION):
            latest = manifests.latest(home)
            assert manifests.is_whole(f"{home}/{latest}") and latest not in self.withdrawn
            tokens = sum(map(len, fidelbpe.load(home).encode_batch(UNSEEN)))
            self.best[home] = min(self.best.get(home, tokens), tokens)
            assert tokens <= self.best[home] * (1 + MARGIN)


def test_the_latest_is_always_whole_never_withdrawn_and_never_past_the_margin(tmp_path):
    History.root = tmp_path
    examples = int(os.environ.get("HISTORIES", 4))
    run_state_machine_as_test(History, settings=settings(max_examples=examples, stateful_step_count=14))
