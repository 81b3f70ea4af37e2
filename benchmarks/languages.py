"""Learn the language profile from a folder of open text, or measure it on labelled sentences."""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import harness
from fidelbpe.corpus.clean import common_words, languages
from fidelbpe.text import string_arrays
from fidelbpe.text.compiled import compiled
from fidelbpe.text.language_codes import UNKNOWN

# The open Tigre text is a little old verse, so it borrows this share from Tigrinya for modern words.
_BORROWED_SHARE = 0.15
_LARGEST_BYTE = 255
_TIMED_REPEATS = 100


def learn(folder: Path) -> None:
    """Write the profile. `folder` has a folder of Parquet files for each language."""
    counts = np.stack([_count_ngrams(folder / lang) for lang in languages.PROFILED])

    # Every language is scaled down to the smallest, so that none wins by having more text.
    totals = counts.sum(axis=1, keepdims=True)
    scaled = counts / totals * totals.min()

    tigre = languages.PROFILED.index("tig")
    tigrinya = languages.PROFILED.index("tir")
    scaled[tigre] = (1 - _BORROWED_SHARE) * scaled[tigre] + _BORROWED_SHARE * scaled[tigrinya]

    # Add-one smoothing: an n-gram that a language's text lacks is rare in it, and not impossible.
    steps = np.log1p(scaled) * languages.STEPS_PER_NAT
    weights = steps.round().clip(0, _LARGEST_BYTE).astype(np.uint8)
    np.savez_compressed(languages.PROFILE, weights=weights)
    _learn_common_words(folder)


def _learn_common_words(folder: Path) -> None:
    is_common = np.zeros(common_words.BUCKETS, bool)
    for lang in languages.PROFILED:
        texts = pl.read_parquet(folder / lang / "*.parquet")["text"].unique()
        words = texts.str.extract_all("[ሀ-ፚ]{2,}").explode().drop_nulls()
        counts = words.value_counts().sort("count", "text", descending=True)
        commonest = counts["text"].head(common_words.WORDS_PER_LANGUAGE)
        is_common[common_words.buckets_of(*string_arrays.code_points(commonest))] = True
    np.savez_compressed(common_words.TABLE, bits=np.packbits(is_common))


def _count_ngrams(folder: Path) -> np.ndarray:
    """How many n-grams of the folder's distinct texts fall in each bucket."""
    texts = pl.read_parquet(folder / "*.parquet")["text"].unique()
    points, offsets = string_arrays.code_points(texts)
    return np.bincount(_hash_all_ngrams(points, offsets), minlength=languages.BUCKETS)


@compiled
def _hash_all_ngrams(points: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    most_symbols = len(points) + len(offsets)  # Each text ends in a word boundary.
    buckets = np.empty(languages.LONGEST_NGRAM * most_symbols, np.int32)
    count = 0
    for text in range(len(offsets) - 1):
        text_points = points[offsets[text] : offsets[text + 1]]
        count += languages.hash_ngrams(text_points, buckets[count:])
    return buckets[:count]


def measure(labelled: Path) -> None:
    sentences = pl.read_csv(labelled, separator="\t", quote_char=None)
    _show_accuracy(sentences)
    _show_speed(sentences["text"])


def _show_accuracy(sentences: pl.DataFrame) -> None:
    detected = languages.detect(sentences["text"])
    rows = []
    for lang in sentences["lang"].unique().sort():
        answers = detected.filter(sentences["lang"] == lang)
        right = (answers == lang).mean()
        unsure = (answers == UNKNOWN).mean()
        rows.append((lang, f"{len(answers):,}", f"{right:.1%}", f"{unsure:.1%}"))
    harness.show(("Language", "Sentences", "Right", "Unsure"), rows)


def _show_speed(texts: pl.Series) -> None:
    repeated = pl.concat([texts] * _TIMED_REPEATS).rechunk()
    megabytes = repeated.str.len_bytes().sum() / 1e6
    start = time.perf_counter()
    languages.detect(repeated)
    seconds = time.perf_counter() - start
    print(f"{megabytes / seconds:.0f} MB/s on one core")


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
