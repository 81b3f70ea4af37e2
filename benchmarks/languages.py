"""Learn the language profile from a folder of open text, or measure it on labelled sentences."""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import harness
from fidelbpe.corpus.clean import languages

# Counts are scaled to the smallest language, in whose text a run is then taken to occur once more than it does.
_SMOOTHING = 1.0
# The open Tigre text is a little old verse, so it borrows this share from Tigrinya for modern words.
_BORROWED = 0.15


def learn(folder: Path) -> None:
    """`folder` has a folder of Parquet files for each language."""
    texts = (
        pl.read_parquet(folder / lang / "*.parquet")["text"].unique(maintain_order=True) for lang in languages.PROFILED
    )
    counts = np.stack(list(map(languages.run_counts, texts))).astype(float)
    scaled = counts / counts.sum(axis=1, keepdims=True) * counts.sum(axis=1).min()
    tigre, tigrinya = map(languages.PROFILED.index, ("tig", "tir"))
    scaled[tigre] = (1 - _BORROWED) * scaled[tigre] + _BORROWED * scaled[tigrinya]
    weights = np.log1p(scaled / _SMOOTHING) * languages.STEPS_PER_NAT
    np.savez_compressed(languages.PROFILE, weights=weights.round().clip(0, 255).astype(np.uint8))


def measure(labelled: Path) -> None:
    table = pl.read_csv(labelled, separator="\t", quote_char=None)
    table = table.with_columns(found=languages.detect(table["text"]))
    rows = [
        (lang, f"{len(some):,}", f"{(some['found'] == lang).mean():.1%}", f"{(some['found'] == 'und').mean():.1%}")
        for (lang,), some in sorted(table.group_by("lang"))
    ]
    harness.show(("Language", "Sentences", "Right", "Unsure"), rows)
    many, start = pl.concat([table["text"]] * 100).rechunk(), time.perf_counter()
    languages.detect(many)
    print(f"{many.str.len_bytes().sum() / 1e6 / (time.perf_counter() - start):.0f} MB/s on one core")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learn", type=Path, metavar="FOLDER")
    parser.add_argument("--measure", type=Path, metavar="TSV", help="with the columns lang and text")
    args = parser.parse_args()
    if args.learn:
        learn(args.learn)
    if args.measure:
        measure(args.measure)


if __name__ == "__main__":
    main()
