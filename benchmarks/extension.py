"""`fidelbpe extend`, from a text file to a release, against bpe-continue on a slice of a corpus."""

import tempfile
from pathlib import Path

import fidelbpe
from benchmarks import harness


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--base", default="openai-community/gpt2")
    parser.add_argument("--add", type=int, default=8000)
    parser.add_argument("--slice-mb", type=float, default=50)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        base = fidelbpe.load(args.base)
        base_file = work / "base.json"
        theirs = work / "theirs.json"
        ours = work / "releases/ours"
        base_file.write_bytes(base.backend.data)
        documents = harness.raw_documents(args.corpus, work, "dedupe")
        held_out = harness.lines_of(documents.filter(split="heldout")["text"])
        text = harness.write_lines(
            work / "slice.txt", harness.slice_of(documents.filter(split="train"), args.slice_mb)["text"]
        )
        extend = (*harness.FIDELBPE, "extend", base_file, "--data", text, "--name", "ours", "--no-server")
        harness.run(*extend, "--add", 10, "--out", work / "warm")  # Fills the cache of compiled code.
        costs = {
            "bpe-continue": harness.run(
                args.peers, harness.PEERS, "bpe_continue", base_file, text, base.vocab_size + args.add, theirs
            ),
            "fidelbpe": harness.run(*extend, "--add", args.add, "--out", work),
        }
        tokens = [harness.token_count(model, held_out) for model in (theirs, ours)]
    rows = [
        (
            name,
            f"{cost.seconds:.1f}",
            f"{costs['bpe-continue'].seconds / cost.seconds:.1f}×",
            f"{cost.megabytes:,.0f}",
            f"{count / tokens[0] - 1:+.2%}",
        )
        for (name, cost), count in zip(costs.items(), tokens, strict=True)
    ]
    harness.show(("Tool", "Seconds", "Speed vs bpe-continue", "Peak MB", "Held-out tokens"), rows)


if __name__ == "__main__":
    main()
