"""`fidelbpe tokenize` against a bare `encode_batch_fast` over the same prepared text."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import harness

_BARE = """
import sys, polars, tokenizers
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1])
for some in polars.read_parquet(sys.argv[2]).iter_slices(20_000):
    tokenizer.encode_batch_fast(some["text"].to_list())
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    corpus = parser.parse_args().corpus
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        model = work / "model"
        text = work / "text.parquet"
        harness.run(*harness.FIDELBPE, "export", "amharic", model)
        harness.run(*harness.FIDELBPE, "prepare", "--data", corpus, "--out", work / "prepared", "--output", text)
        tokenize = (*harness.FIDELBPE, "tokenize", model, "--no-server", "--data")
        # This fills the cache of compiled code.
        harness.run(*tokenize, "data/sample", "--out", work / "warm", "--output", work / "sample")
        costs = {
            "encode_batch_fast": harness.run(sys.executable, "-c", _BARE, model / "tokenizer.json", text),
            "tokenize, prepared": harness.run(*tokenize, corpus, "--out", work / "prepared", "--output", work / "a"),
            "tokenize, raw": harness.run(*tokenize, corpus, "--out", work / "raw", "--output", work / "b"),
        }
    bare = costs["encode_batch_fast"].seconds
    rows = [
        (name, f"{cost.seconds:.1f}", f"{bare / cost.seconds:.2f}×", f"{cost.megabytes:,.0f}")
        for name, cost in costs.items()
    ]
    harness.show(("Run", "Seconds", "Speed", "Peak MB"), rows)


if __name__ == "__main__":
    main()
