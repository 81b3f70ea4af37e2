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


def finish(command: Sequence[str]) -> dict:
    return json.loads(subprocess.run([*command, "--json"], capture_output=True, check=True).stdout)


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
        shown = {folder.name for folder in home.glob("v*")} | {manifests.latest(str(home))}
        yield from (
            f"{version} is partial" for version in shown if version and not manifests.is_whole(str(home / version))
        )


def finished_tasks(store: Path) -> dict[str, tuple[int, int]]:
    """A task that runs again writes a new manifest, with another inode and time."""
    found = {path.parent.name: path.stat() for path in store.glob("checkpoints/*/manifest.json")}
    return {task: (status.st_ino, status.st_mtime_ns) for task, status in found.items()}


def trials(options: Sequence[str], kills: int, seed: int, work: Path) -> Iterator[tuple[str, list[str]]]:
    """For each kill, the stage that it aimed at and whatever went wrong."""

    def command(store: Path) -> list[str]:
        return [*FIDELBPE, "train", *options, "--out", str(store)]

    def tokenizer(outcome: dict) -> bytes:
        return Path(outcome["release"], "tokenizer.json").read_bytes()

    chance = random.Random(seed)
    undisturbed = finish(command(work / "undisturbed"))
    order = chance.sample(list(STAGES), len(STAGES))
    for number in range(kills):
        stage = order[number % len(order)]
        reach = 1.0
        while True:
            store = Path(tempfile.mkdtemp(dir=work))
            if kill(command(store), STAGES[stage], chance.random() * reach * undisturbed["stages"][stage]["seconds"]):
                break
            reach /= 2  # The run ended first.
        problems = list(partial_releases(store))
        before = finished_tasks(store)
        if tokenizer(finish(command(store))) != tokenizer(undisturbed):
            problems.append("the tokenizer differs")
        after = finished_tasks(store)
        problems += [f"{task} was redone" for task in before if before[task] != after[task]]
        if len(list(store.glob("releases/*/v*"))) != 1:
            problems.append("there is not exactly one release")
        yield stage, [*problems, *partial_releases(store)]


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
