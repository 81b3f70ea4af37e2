"""Eight weeks of retraining with configs/weekly.yaml on growing slices of a corpus, against training afresh."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import polars as pl

import fidelbpe
from benchmarks import harness

_CONFIG = Path(__file__).parent.parent / "configs/weekly.yaml"
_WEEKS = 8


def train(*options: object) -> dict:
    command = [
        *harness.FIDELBPE,
        "train",
        *map(str, options),
        "--set",
        "evaluate.baseline=false",
        "--no-server",
        "--json",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"A week was refused:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a Parquet file, whose rows are taken in order")
    parser.add_argument("--column", default="text")
    args = parser.parse_args()
    documents = pl.read_parquet(args.corpus, columns=[args.column]).rename({args.column: "text"}).drop_nulls()
    # Every hundredth document is kept from all the runs, to count tokens on.
    is_test = pl.int_range(pl.len()) % 100 == 0
    test = harness.lines_of(documents.filter(is_test)["text"])
    documents = documents.filter(~is_test)
    # The first week has half of the corpus, and each later one a fourteenth more.
    ends = [len(documents) * (_WEEKS - 1 + week) // (2 * _WEEKS - 2) for week in range(_WEEKS)]
    rows = []
    before = []
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        store = Path(folder, "store")
        data.mkdir()
        for week, (start, end) in enumerate(zip([0, *ends], ends, strict=False), 1):
            documents[start:end].write_parquet(data / f"{week}.parquet")
            outcome = train(_CONFIG, "--data", data, "--out", store)
            grown = fidelbpe.load(outcome["release"])
            if grown.backend.vocabulary[: len(before)] != before:
                raise SystemExit(f"Week {week} changed an id.")
            before = grown.backend.vocabulary
            afresh = train("--data", data, "--out", store, "--name", f"afresh{week}", "--vocab-size", grown.vocab_size)
            ours = harness.token_count(outcome["release"], test)
            theirs = harness.token_count(afresh["release"], test)
            result = "published" if outcome["published"] else "held"
            rows.append((str(week), result, f"{grown.vocab_size:,}", f"{ours / theirs - 1:+.2%}"))
    harness.show(("Week", "Result", "Vocabulary", "Tokens against training afresh at that size"), rows)


if __name__ == "__main__":
    main()
