"""`fidelbpe prepare` against datatrove's MinHash deduplication, and how many planted copies it finds."""

import os
import random
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from benchmarks import harness

_BANDS = (0.9, 0.8, 0.7, 0.5, 0.0)


def jaccard(first: str, second: str) -> float:
    """Over the sets of five characters in a row."""
    one, other = ({text[at : at + 5] for at in range(len(text) - 4)} for text in (first, second))
    return len(one & other) / len(one | other)


def edited(text: str, share: float, spare_words: Sequence[str], chance: random.Random) -> str:
    return " ".join(chance.choice(spare_words) if chance.random() < share else word for word in text.split(" "))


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


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--language", default="amh", help="for datatrove's word splitter")
    parser.add_argument("--plant-in", metavar="FILE", help="a file of articles to plant edited copies in")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        harness.raw_documents(args.corpus, work, "dedupe")  # Fills the cache of compiled code.
        documents = harness.raw_documents(args.corpus, work, "ingest").select("id", "text")
        cores = os.cpu_count() or 1
        (work / "parts").mkdir()
        for part in range(cores):
            documents.gather_every(cores, part).write_ndjson(work / f"parts/{part}.jsonl")
        options = ("--data", work / "parts", "--out", work / "store", "--output", work / "kept.jsonl")
        costs = {
            "datatrove": harness.run(
                args.peers, harness.PEERS, "datatrove", work / "parts", args.language, work / "peer"
            ),
            "fidelbpe prepare": harness.run(*harness.FIDELBPE, "prepare", *options),
        }
        rows = [
            (name, f"{cost.seconds:.1f}", f"{costs['datatrove'].seconds / cost.seconds:.1f}×", f"{cost.megabytes:,.0f}")
            for name, cost in costs.items()
        ]
        harness.show(("Tool", "Seconds", "Speed vs datatrove", "Peak MB of one process"), rows)
        if not args.plant_in:
            return
        articles = harness.raw_documents(args.plant_in, work, "dedupe")["text"].to_list()
        bands = defaultdict(list)
        for similarity, dropped in planted_copies(articles, min(3000, len(articles) // 2), work):
            bands[next(band for band in _BANDS if similarity >= band)].append(dropped)
    found = [(band, len(bands[band]), f"{sum(bands[band]) / max(len(bands[band]), 1):.1%}") for band in _BANDS]
    harness.show(("Jaccard from", "Planted copies", "Dropped"), found)


if __name__ == "__main__":
    main()
