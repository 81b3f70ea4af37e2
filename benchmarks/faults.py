"""Kill runs with SIGKILL at random moments in every stage, run them again, and check what comes out."""

import argparse
import json
import os
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness import FIDELBPE
from fidelbpe.storage import manifests

# The task whose first line in the log opens each stage.
STAGES = {
    "ingest": "ingest",
    "normalize": "normalize",
    "dedupe": "dedupe-sign",
    "count": "count",
    "train": "train",
    "evaluate": "evaluate",
    "compress": "compress",
    "publish": "publish",
}


def train_command(options: Sequence[str], store: Path) -> list[str]:
    return [*FIDELBPE, "train", *options, "--out", str(store)]


def finish(command: Sequence[str]) -> dict:
    done = subprocess.run([*command, "--json"], capture_output=True, check=True)
    return json.loads(done.stdout)


def tokenizer_of(outcome: dict) -> bytes:
    return Path(outcome["release"], "tokenizer.json").read_bytes()


def kill(command: Sequence[str], task: str, delay: float) -> bool:
    """Kill the run a while after it starts a task. Returns whether it was still running."""
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True, start_new_session=True
    ) as process:
        assert process.stderr
        next(line for line in process.stderr if line.startswith(f"{task}: "))
        time.sleep(delay)
        os.killpg(process.pid, signal.SIGKILL)
    return process.returncode == -signal.SIGKILL


def partial_releases(store: Path) -> Iterator[str]:
    for home in store.glob("releases/*"):
        versions = {folder.name for folder in home.glob("v*")}
        latest = manifests.latest(str(home))
        if latest:
            versions.add(latest)
        for version in versions:
            if not manifests.is_whole(str(home / version)):
                yield f"{version} is partial"


def finished_tasks(store: Path) -> dict[str, tuple[int, int]]:
    """A task that runs again writes a new manifest, with another inode and time."""
    stamps = {}
    for manifest in store.glob("checkpoints/*/manifest.json"):
        status = manifest.stat()
        stamps[manifest.parent.name] = (status.st_ino, status.st_mtime_ns)
    return stamps


def problems_on_resuming(options: Sequence[str], store: Path, *, expected_tokenizer: bytes) -> list[str]:
    """Whatever is wrong with a killed run's store, before and after the run is started again."""
    problems = list(partial_releases(store))
    before = finished_tasks(store)
    outcome = finish(train_command(options, store))
    after = finished_tasks(store)
    if tokenizer_of(outcome) != expected_tokenizer:
        problems.append("the tokenizer differs")
    problems += [f"{task} was redone" for task in before if before[task] != after[task]]
    releases = list(store.glob("releases/*/v*"))
    if len(releases) != 1:
        problems.append("there is not exactly one release")
    return [*problems, *partial_releases(store)]


def trials(options: Sequence[str], kills: int, seed: int, work: Path) -> Iterator[tuple[str, list[str]]]:
    """For each kill, the stage that it aimed at and whatever went wrong."""
    chance = random.Random(seed)
    undisturbed = finish(train_command(options, work / "undisturbed"))
    order = chance.sample(list(STAGES), len(STAGES))
    for number in range(kills):
        stage = order[number % len(order)]
        longest_delay = undisturbed["stages"][stage]["seconds"]
        while True:
            store = Path(tempfile.mkdtemp(dir=work))
            delay = chance.random() * longest_delay
            if kill(train_command(options, store), STAGES[stage], delay):
                break
            longest_delay /= 2  # The run ended first.
        yield stage, problems_on_resuming(options, store, expected_tokenizer=tokenizer_of(undisturbed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to `fidelbpe train`.")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args, options = parser.parse_known_args()
    aimed = Counter[str]()
    failures = 0
    with tempfile.TemporaryDirectory() as work:
        for stage, problems in trials(options, args.kills, args.seed, Path(work)):
            aimed[stage] += 1
            failures += bool(problems)
            print(f"{aimed.total():3} {stage:10} {'; '.join(problems) or 'ok'}", flush=True)
    print(f"{aimed.total()} kills, {failures} failed: {dict(aimed)}")
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
