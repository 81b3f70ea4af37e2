"""`fidelbpe prepare configs/crawl.yaml` against datatrove with FineWeb-2's filters: what stays, and the time."""

import os
import shutil
import tempfile
from pathlib import Path

import polars as pl

from benchmarks import harness
from benchmarks.harness import Cost

_CONFIG = Path(__file__).parents[1] / "configs/crawl.yaml"
# A line is of the frame if this share of the framed pages have it, whatever its numbers.
_FRAME_SHARE = 0.1
_REPEATS = 3


def read_pages(folder: Path) -> pl.DataFrame:
    """A file with "tir" in its name is Tigrinya for the peer, which must be told."""
    tables = []
    for path in sorted(folder.glob("*.jsonl.gz")):
        language = "tir" if "tir" in path.name else "amh"
        tables.append(pl.read_ndjson(path).select("text", "kind", language=pl.lit(language)))
    return pl.concat(tables)


def write_parts(pages: pl.DataFrame, folder: Path) -> None:
    """A folder for each language, with a file for each core."""
    shutil.rmtree(folder, ignore_errors=True)
    cores = os.cpu_count() or 1
    for (language,), group in pages.group_by("language"):
        (folder / language).mkdir(parents=True)
        for part in range(cores):
            group.select("text", "kind").gather_every(cores, part).write_ndjson(folder / f"{language}/{part}.jsonl")


def ours(work: Path, *config: Path) -> tuple[Cost, pl.DataFrame]:
    options = ("--data", work / "parts", "--out", work / "store", "--output", work / "kept.jsonl")
    costs = []
    for _ in range(_REPEATS):
        shutil.rmtree(work / "store", ignore_errors=True)
        costs.append(harness.run(*harness.FIDELBPE, "prepare", *config, *options, "--set", "input.keep=[kind]"))
    return harness.typical(costs), pl.read_ndjson(work / "kept.jsonl").select("text", "kind")


def theirs(work: Path, python: str) -> tuple[Cost, pl.DataFrame]:
    shutil.rmtree(work / "peer", ignore_errors=True)
    cost = harness.run(python, harness.PEERS, "fineweb2", work / "parts", work / "peer")
    kept = pl.read_ndjson(work / "peer/kept/*.jsonl")
    return cost, kept.select("text", pl.col("metadata").struct.field("kind"))


def pages_with_frames(pages: pl.DataFrame) -> int:
    framed = pages.filter(kind="framed").with_row_index("page")
    lines = framed.select("page", line=pl.col("text").str.replace_all(r"\d+", "").str.split("\n")).explode("line")
    is_of_the_frame = pl.col("page").n_unique().over("line") > _FRAME_SHARE * len(framed)
    return lines.filter(is_of_the_frame)["page"].n_unique()


def text_bytes(pages: pl.DataFrame) -> int:
    return int(pages["text"].str.len_bytes().sum())


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("crawl", type=Path, help="a folder of .jsonl.gz files with the fields text and kind")
    parser.add_argument("news", type=Path, help="a Parquet file of clean Amharic articles")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        pages = read_pages(args.crawl)
        write_parts(pages, work / "parts")
        our_crawl_cost, our_pages = ours(work, _CONFIG)
        their_crawl_cost, their_pages = theirs(work, args.peers)
        default_crawl_cost, _ = ours(work)

        news = pl.read_parquet(args.news).select("text", kind=pl.lit("news"), language=pl.lit("amh"))
        write_parts(news, work / "parts")
        our_news_cost, our_news = ours(work, _CONFIG)
        their_news_cost, their_news = theirs(work, args.peers)
        default_news_cost, _ = ours(work)

    rows = []
    for kind, count in pages["kind"].value_counts().sort("kind").rows():
        shares = [f"{len(kept.filter(kind=kind)) / count:.1%}" for kept in (our_pages, their_pages)]
        rows.append((kind, count, *shares))
    rows.append(("framed, with the frame", pages_with_frames(pages), *map(pages_with_frames, (our_pages, their_pages))))
    news_shares = [f"{text_bytes(kept) / text_bytes(news):.1%}" for kept in (our_news, their_news)]
    rows.append(("bytes of the news", f"{text_bytes(news) / 1e6:.0f} MB", *news_shares))
    harness.show(("Kind", "Pages", "fidelbpe keeps", "datatrove keeps"), rows)

    timings = [
        ("crawl", our_crawl_cost, their_crawl_cost, default_crawl_cost),
        ("news", our_news_cost, their_news_cost, default_news_cost),
    ]
    time_rows = []
    for name, our_cost, their_cost, default_cost in timings:
        seconds = (f"{our_cost.seconds:.1f}", f"{their_cost.seconds:.1f}")
        speed = their_cost.seconds / our_cost.seconds
        extra_cpu = our_cost.cpu_seconds / default_cost.cpu_seconds
        time_rows.append((name, *seconds, f"{speed:.1f}×", f"{extra_cpu:.2f}×"))
    harness.show(("Text", "fidelbpe, s", "datatrove, s", "Speed", "CPU against the default config"), time_rows)


if __name__ == "__main__":
    main()
