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


def generate(path: Path, megabytes: float) -> int:
    """Words follow Zipf's law with no last rank, so new ones keep coming. Returns how many are distinct."""
    chance = np.random.default_rng(0)
    odds = 1 / np.arange(1, len(_LETTERS) + 1)
    stems = pl.Series(
        ["".join(chance.choice(_LETTERS, chance.integers(2, 4), p=odds / odds.sum())) for _ in range(_STEMS)]
    )
    distinct = []
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            ranks = chance.zipf(1.17, _WORDS_PER_LINE * _LINES_PER_BATCH) % _STEMS**3
            # A word spells its rank in base _STEMS, with a stem for each digit.
            places = [(stems.gather(ranks // _STEMS**place % _STEMS), ranks >= _STEMS**place) for place in range(3)]
            words = pl.select(
                pl.concat_str([pl.when(pl.Series(used)).then(stem) for stem, used in places], ignore_nulls=True)
            )
            lines = words.to_series().reshape((-1, _WORDS_PER_LINE)).arr.join(" ")
            file.write("".join(lines + "።\n").encode())
            distinct.append(np.unique(ranks))
    return len(np.unique(np.concatenate(distinct)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, nargs=2, default=(100, 1000))
    sizes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        text = work / "text.txt"
        model = work / "model"
        harness.write_lines(text, ["".join(np.random.default_rng(0).choice(_LETTERS, 1_000_000))])
        for recipe in ("gpt2", "word", "phrase"):
            command = harness.train_command(text, 32_000, recipe, model)
            harness.run(*command)  # Fills the cache of compiled code.
            cost = harness.run(*command)
            print(f"One word of a million letters, {recipe}: {cost.seconds:.1f} s, {cost.megabytes:,.0f} MB")
        costs: dict[str, list[harness.Cost]] = {"word": [], "phrase": [], "pipeline": []}
        for size in sizes:
            words = generate(text, size)
            print(f"{text.stat().st_size / 1e6:,.0f} MB has {words:,} distinct words", flush=True)
            for recipe in ("word", "phrase"):
                costs[recipe].append(harness.run(*harness.train_command(text, 32_000, recipe, model)))
            store = work / f"store{size}"
            outcome = work / "outcome.json"
            pipeline = (*harness.FIDELBPE, "train", "--data", text, "--out", store, "--no-server", "--json")
            costs["pipeline"].append(harness.run("sh", "-c", '"$@" > "$0"', outcome, *pipeline))
            stages = json.loads(outcome.read_text("utf-8"))["stages"]
            disk = subprocess.check_output(["du", "-sm", store], text=True).split()[0]
            print(
                ", ".join(f"{name} {stage['seconds']:.1f} s" for name, stage in stages.items()) + f"; store {disk} MiB"
            )
    rows = [
        (
            name,
            f"{small.seconds:.1f}",
            f"{large.seconds:.1f}",
            f"{large.seconds / small.seconds:.1f}×",
            f"{large.megabytes:,.0f}",
        )
        for name, (small, large) in costs.items()
    ]
    print()
    harness.show(("Run", *(f"Seconds at {size:,.0f} MB" for size in sizes), "Growth", "Peak MB"), rows)


if __name__ == "__main__":
    main()
