"""How time and memory grow from 100 MB to 1 GB of generated text, and on one unbroken word."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import harness
from fidelbpe.text import geez

_LETTERS = np.array([letter for letter in geez.MAIN_BLOCK if letter.isalpha()])
_WORDS_PER_LINE = 50
_LINES_PER_BATCH = 20_000
_STEMS = 4096
_MOST_STEMS_PER_WORD = 3
_ZIPF_EXPONENT = 1.17
_VOCAB_SIZE = 32_000


def generate(path: Path, megabytes: float) -> int:
    """Words follow Zipf's law with no last rank, so new ones keep coming. Returns how many are distinct."""
    chance = np.random.default_rng(0)
    stems = _random_stems(chance)
    distinct_ranks = []
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            ranks = chance.zipf(_ZIPF_EXPONENT, _WORDS_PER_LINE * _LINES_PER_BATCH)
            ranks %= _STEMS**_MOST_STEMS_PER_WORD
            words = _spelled(ranks, stems)
            lines = words.reshape((-1, _WORDS_PER_LINE)).arr.join(" ")
            file.write("".join(lines + "።\n").encode())
            distinct_ranks.append(np.unique(ranks))
    return len(np.unique(np.concatenate(distinct_ranks)))


def _random_stems(chance: np.random.Generator) -> pl.Series:
    """Each has two or three letters, of which the first in the alphabet are the commonest."""
    odds = 1 / np.arange(1, len(_LETTERS) + 1)
    stems = []
    for _ in range(_STEMS):
        length = chance.integers(2, 4)
        letters = chance.choice(_LETTERS, length, p=odds / odds.sum())
        stems.append("".join(letters))
    return pl.Series(stems)


def _spelled(ranks: np.ndarray, stems: pl.Series) -> pl.Series:
    """A word spells its rank in base _STEMS, with a stem for each digit."""
    parts = []
    for place in range(_MOST_STEMS_PER_WORD):
        place_value = _STEMS**place
        digits = ranks // place_value % _STEMS
        has_this_digit = pl.Series(ranks >= place_value)
        parts.append(pl.when(has_this_digit).then(stems.gather(digits)))
    words = pl.concat_str(parts, ignore_nulls=True)
    return pl.select(words).to_series()


def time_one_long_word(work: Path) -> None:
    letters = np.random.default_rng(0).choice(_LETTERS, 1_000_000)
    text = harness.write_lines(work / "word.txt", ["".join(letters)])
    for recipe in ("gpt2", "word", "phrase"):
        command = harness.train_command(text, _VOCAB_SIZE, recipe, work / "model")
        harness.run(*command)  # Fills the cache of compiled code.
        cost = harness.run(*command)
        print(f"One word of a million letters, {recipe}: {cost.seconds:.1f} s, {cost.megabytes:,.0f} MB")


def costs_at(megabytes: float, work: Path) -> dict[str, harness.Cost]:
    """What each trainer, and the whole pipeline, takes for that much text."""
    text = work / "text.txt"
    words = generate(text, megabytes)
    print(f"{text.stat().st_size / 1e6:,.0f} MB has {words:,} distinct words", flush=True)
    costs = {}
    for recipe in ("word", "phrase"):
        command = harness.train_command(text, _VOCAB_SIZE, recipe, work / "model")
        costs[recipe] = harness.run(*command)
    costs["pipeline"] = _run_pipeline(text, store=work / f"store{megabytes}")
    return costs


def _run_pipeline(text: Path, *, store: Path) -> harness.Cost:
    """It also prints each stage's time, and the size of the store."""
    outcome_file = text.with_name("outcome.json")
    saving_stdout = ("sh", "-c", '"$@" > "$0"', outcome_file)
    command = (*harness.FIDELBPE, "train", "--data", text, "--out", store, "--no-server", "--json")
    cost = harness.run(*saving_stdout, *command)

    outcome = json.loads(outcome_file.read_text("utf-8"))
    stage_times = [f"{name} {stage['seconds']:.1f} s" for name, stage in outcome["stages"].items()]
    disk_usage = subprocess.check_output(["du", "-sm", store], text=True)
    mebibytes = disk_usage.split()[0]
    print(f"{', '.join(stage_times)}; store {mebibytes} MiB")
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, nargs=2, default=(100, 1000))
    small_size, large_size = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        time_one_long_word(work)
        small_costs = costs_at(small_size, work)
        large_costs = costs_at(large_size, work)

    rows = []
    for name, small in small_costs.items():
        large = large_costs[name]
        growth = large.seconds / small.seconds
        rows.append((name, f"{small.seconds:.1f}", f"{large.seconds:.1f}", f"{growth:.1f}×", f"{large.megabytes:,.0f}"))
    header = ("Run", f"Seconds at {small_size:,.0f} MB", f"Seconds at {large_size:,.0f} MB", "Growth", "Peak MB")
    print()
    harness.show(header, rows)


if __name__ == "__main__":
    main()
