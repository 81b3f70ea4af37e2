"""Whatever is done to two stores, in whatever order, what they and their destination serve can be relied on."""

import contextlib
import io
import os
import random
import shutil
import signal
from pathlib import Path

import pytest

import fidelbpe
from fidelbpe.cli import main
from fidelbpe.storage import manifests
from tests.support import lose, prose, run_until_write, write

STORES = ["one", "two"]
DESTINATION = "shared/tokenizer"
UNSEEN = prose(400, seed=99)
MARGIN = 0.02
STEPS = 16
HISTORIES = int(os.environ.get("HISTORIES", 4))  # Set it higher for a longer search.
REASONS_TO_REFUSE = ("past gates.margin", "both have seen or that neither has")


def home(store):
    return f"{store}/releases/tokenizer"


def served_at(place):
    return fidelbpe.load(place).backend


class History:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.withdrawn = {store: set() for store in STORES}
        self.withdrawn_tokenizers = set()
        self.fewest_tokens = None
        self.weeks = 1
        write("unseen.txt", UNSEEN)
        write("amh/1.txt", prose(1200))
        write("eng.txt", prose(200, lang="eng"))
        assert self.run("one", "--data", "amh", "--vocab-size", 1000) == 0

    def command(self, store, *options):
        """The gate measures the same text as `check`, which therefore needs no room for sampling error."""
        command = ["train", "--out", store, *map(str, options), "--no-server"]
        for setting in ("publish.to=shared", "evaluate.baseline=false", "evaluate.files=unseen.txt"):
            command += ["--set", setting]
        return command

    def run(self, store, *options):
        with contextlib.redirect_stderr(io.StringIO()) as log:
            code = main(self.command(store, *options))
        if code:
            error = log.getvalue()
            assert code == 1, error
            assert any(reason in error for reason in REASONS_TO_REFUSE), error
        self.check()
        return code

    def size_near_the_latest(self):
        """Steps this small land on both sides of the margin, alone and together."""
        return served_at(DESTINATION).size + self.chance.choice([-40, -20, -20, 60])

    def train(self, store):
        data = self.chance.choice(["amh", "amh", "amh", "eng.txt"])
        size = self.chance.choice([700, 980, 1000, 1100])
        seed = self.chance.choice([0, 0, 1])
        self.run(store, "--data", data, "--vocab-size", size, "--set", f"seed={seed}")

    def take_small_steps(self, store):
        for each_store in (store, self.chance.choice(STORES)):
            self.run(each_store, "--data", "amh", "--vocab-size", self.size_near_the_latest())

    def train_a_worse_one_on_purpose(self, store):
        self.fewest_tokens = None
        assert self.run(store, "--data", "amh", "--vocab-size", 800, "--set", "gates.regression=false") == 0

    def grow(self, store):
        self.weeks += 1
        write(f"amh/{self.weeks}.txt", prose(100, seed=self.weeks))
        before = served_at(DESTINATION).vocabulary
        self.run(store, "--data", "amh", "--set", "train.grow=30")
        assert served_at(DESTINATION).vocabulary[: len(before)] == before

    def kill_a_run(self, store):
        moment = self.chance.choice(
            [
                "records/.*/report",
                "releases/.*/manifest",
                "releases/.*/latest",
                "shared/.*/tokenizer.json",
                "shared/.*/latest",
            ]
        )
        options = ["--data", "amh", "--vocab-size", served_at(DESTINATION).size + 50]
        run_until_write(moment, *self.command(store, *options))
        if self.chance.random() < 0.5:
            self.check()
            self.run(store, *options)

    def roll_back(self, store, *, killed_at=None):
        latest = manifests.latest(home(store))
        before = served_at(DESTINATION).data
        command = ["rollback", "tokenizer", "--out", store]
        has_finished = False
        if killed_at:
            attempt = run_until_write(killed_at, *command)
            has_finished = attempt.returncode != -signal.SIGKILL
        if not has_finished:
            assert main(command) in (0, 2)  # It is 2 if the store has nothing to go back to.
        if manifests.latest(home(store)) != latest:
            self.withdrawn[store].add(latest)
        after = served_at(DESTINATION).data
        if after != before:
            self.fewest_tokens = None
            self.withdrawn_tokenizers.add(before)
            self.withdrawn_tokenizers.discard(after)

    def kill_a_rollback(self, store):
        self.roll_back(store, killed_at=self.chance.choice(["releases/.*/latest", "shared/.*/latest"]))

    def collect_garbage(self, store):
        expected_code = 0 if Path(store).exists() else 2
        assert main(["gc", "--keep-last", "0", "--out", store]) == expected_code

    def lose_a_file(self, store):
        paths = [Path(home(store), "latest.json"), Path(DESTINATION, "latest.json"), Path(store, "checkpoints")]
        paths += Path(store, "records/tokenizer").glob("v*")
        latest = manifests.latest(home(store))
        old_versions = [version for version in manifests.version_names(home(store)) if version != latest]
        if old_versions:
            paths.append(Path(home(store), old_versions[0], "manifest.json"))

        path = self.chance.choice(paths)
        if path.exists():
            lose(path)

    def lose_the_store(self, store):
        shutil.rmtree(store, ignore_errors=True)

    def check(self):
        for store in STORES:
            latest = manifests.latest(home(store))
            assert latest is None or manifests.is_whole(f"{home(store)}/{latest}")
            assert latest not in self.withdrawn[store]

        latest = manifests.latest(DESTINATION)
        assert manifests.is_whole(f"{DESTINATION}/{latest}")
        assert all(latest not in versions for versions in self.withdrawn.values())
        assert served_at(DESTINATION).data not in self.withdrawn_tokenizers
        encoded = fidelbpe.load(DESTINATION).encode_batch(UNSEEN)
        tokens = sum(map(len, encoded))
        self.fewest_tokens = min(self.fewest_tokens or tokens, tokens)
        assert tokens <= self.fewest_tokens * (1 + MARGIN)


WEIGHTS = {
    History.train: 4,
    History.take_small_steps: 4,
    History.train_a_worse_one_on_purpose: 1,
    History.grow: 3,
    History.kill_a_run: 1,
    History.roll_back: 3,
    History.kill_a_rollback: 1,
    History.collect_garbage: 1,
    History.lose_a_file: 3,
    History.lose_the_store: 1,
}


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_what_is_served_is_always_whole_never_withdrawn_and_never_past_the_margin(seed):
    history = History(seed)
    steps = history.chance.choices(list(WEIGHTS), weights=list(WEIGHTS.values()), k=STEPS)
    for step in steps:
        store = history.chance.choice(STORES)
        print(f"== {step.__name__} in {store}")
        step(history, store)
        history.check()
