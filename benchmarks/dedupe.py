"""`fidelbpe prepare` against datatrove's MinHash deduplication, and how many planted copies it finds."""

import os
import random
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from benchmarks import harness

_BANDS = (0.9, 0.8, 0.7, 0.5, 0.0)
_MOST_COPIES = 3000


def shingles(text: str) -> set[str]:
    """Each run of five characters."""
    return {text[at : at + 5] for at in range(len(text) - 4)}


def jaccard(first: str, second: str) -> float:
    one = shingles(first)
    other = shingles(second)
    return len(one & other) / len(one | other)


def edited(text: str, share: float, spare_words: Sequence[str], chance: random.Random) -> str:
    words = []
    for word in text.split(" "):
        is_replaced = chance.random() < share
        words.append(chance.choice(spare_words) if is_replaced else word)
    return " ".join(words)


def planted_copies(texts: Sequence[str], count: int, work: Path) -> list[tuple[float, bool]]:
    """For each edited copy, its Jaccard similarity to the original and whether `prepare` dropped it."""
    chance = random.Random(0)
    originals = chance.sample([text for text in texts if text.count(" ") > 40], count)
    spare_words = " ".join(originals).split()
    copies = []
    for text in originals:
        most_edited = chance.choice((0.05, 0.6))  # Half are light edits, and half heavy.
        copies.append(edited(text, most_edited * chance.random(), spare_words, chance))
    pl.DataFrame({"text": [*texts, *copies]}).write_parquet(work / "planted.parquet")
    options = ("--out", work / "planted", "--output", work / "kept.parquet")
    harness.run(*harness.FIDELBPE, "prepare", "--data", work / "planted.parquet", *options)
    kept_ids = pl.read_parquet(work / "kept.parquet")["id"]
    kept_rows = set(kept_ids.str.split(":").list.last().cast(int))
    results = []
    for row, (original, copy) in enumerate(zip(originals, copies, strict=True), start=len(texts) + 1):
        if copy != original:
            results.append((jaccard(original, copy), row not in kept_rows))
    return results


def show_speed(corpus: str, work: Path, *, peers_python: str, language: str) -> None:
    harness.raw_documents(corpus, work, "dedupe")  # Fills the cache of compiled code.
    documents = harness.raw_documents(corpus, work, "ingest").select("id", "text")
    cores = os.cpu_count() or 1
    parts = work / "parts"
    parts.mkdir()
    for part in range(cores):
        documents.gather_every(cores, part).write_ndjson(parts / f"{part}.jsonl")

    theirs = harness.run(peers_python, harness.PEERS, "datatrove", parts, language, work / "peer")
    options = ("--data", parts, "--out", work / "store", "--output", work / "kept.jsonl")
    ours = harness.run(*harness.FIDELBPE, "prepare", *options)
    rows = []
    for name, cost in (("datatrove", theirs), ("fidelbpe prepare", ours)):
        speed = theirs.seconds / cost.seconds
        rows.append((name, f"{cost.seconds:.1f}", f"{speed:.1f}×", f"{cost.megabytes:,.0f}"))
    harness.show(("Tool", "Seconds", "Speed vs datatrove", "Peak MB of one process"), rows)


def show_copies_found(articles_file: str, work: Path) -> None:
    articles = harness.raw_documents(articles_file, work, "dedupe")["text"].to_list()
    count = min(_MOST_COPIES, len(articles) // 2)
    planted = Counter[float]()
    dropped = Counter[float]()
    for similarity, was_dropped in planted_copies(articles, count, work):
        band = next(band for band in _BANDS if similarity >= band)
        planted[band] += 1
        dropped[band] += was_dropped
    rows = []
    for band in _BANDS:
        share = dropped[band] / max(planted[band], 1)
        rows.append((band, planted[band], f"{share:.1%}"))
    harness.show(("Jaccard from", "Planted copies", "Dropped"), rows)


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--language", default="amh", help="for datatrove's word splitter")
    parser.add_argument("--plant-in", metavar="FILE", help="a file of articles to plant edited copies in")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        show_speed(args.corpus, work, peers_python=args.peers, language=args.language)
        if args.plant_in:
            show_copies_found(args.plant_in, work)


if __name__ == "__main__":
    main()
