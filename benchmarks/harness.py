"""Timing whole processes, and printing the results."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

import fidelbpe

Command = Sequence[object]
FIDELBPE = (sys.executable, "-m", "fidelbpe")
PEERS = Path(__file__).with_name("peers.py")
# A forked child starts with its parent's peak memory, so a small process in between does the measuring.
_MEASURE = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=sys.stderr).pid, 0)
print(usage.ru_maxrss, usage.ru_utime + usage.ru_stime)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    cpu_seconds: float


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--peers", default=sys.executable, help="a Python with benchmarks/requirements.txt")
    return arguments


def run(*command: object, env: Mapping[str, str] | None = None) -> Cost:
    """Wall time from start to exit, and the peak resident memory of the largest process."""
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-S", "-c", _MEASURE, *map(str, command)],
            stdout=subprocess.PIPE,
            stderr=log,
            env={**os.environ, **(env or {})},
        )
        seconds = time.perf_counter() - start
        if done.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{log.read()[-3000:]}")
    peak, cpu_seconds = map(float, done.stdout.split())
    peak_bytes = peak if sys.platform == "darwin" else peak * 1024
    return Cost(seconds, megabytes=peak_bytes / 1e6, cpu_seconds=cpu_seconds)


def typical(costs: Sequence[Cost]) -> Cost:
    """The median time and the highest peak."""
    return Cost(
        seconds=statistics.median(cost.seconds for cost in costs),
        megabytes=max(cost.megabytes for cost in costs),
        cpu_seconds=statistics.median(cost.cpu_seconds for cost in costs),
    )


def train_command(corpus: Path, size: int, recipe: str, out: Path) -> Command:
    script = (
        "import sys, fidelbpe; corpus, size, recipe, out = sys.argv[1:]; "
        "trained = fidelbpe.train(files=[corpus], vocab_size=int(size), recipe=recipe); "
        "trained.save(out)"
    )
    return sys.executable, "-c", script, corpus, size, recipe, out


def raw_documents(corpus: str, work: Path, until: str) -> pl.DataFrame:
    """The corpus as `prepare` reads it, with no cleaning."""
    options = ("--until", until, "--set", "normalize.defaults=false", "--out", work / "raw")
    run(*FIDELBPE, "prepare", "--data", corpus, *options, "--output", work / "raw.parquet")
    return pl.read_parquet(work / "raw.parquet")


def write_lines(path: Path, texts: Iterable[str]) -> Path:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{text}\n" for text in texts)
    return path


def lines_of(texts: Iterable[str]) -> list[str]:
    return [line for text in texts for line in text.split("\n") if line]


def token_count(model: Path | str, lines: Sequence[str]) -> int:
    return sum(len(ids) for ids in fidelbpe.load(model).encode_batch(lines))


def slice_of(documents: pl.DataFrame, megabytes: float) -> pl.DataFrame:
    shuffled = documents.sample(fraction=1, shuffle=True, seed=0)
    bytes_so_far = pl.col("text").str.len_bytes().cast(pl.Int64).cum_sum()
    return shuffled.filter(bytes_so_far <= megabytes * 1e6)


def show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)
