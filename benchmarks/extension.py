"""The extension step, from a text file to a tokenizer.json, against bpe-continue on a slice of a corpus."""

import sys
import tempfile
from pathlib import Path

import fidelbpe
from benchmarks import harness

# The count and train stages of `fidelbpe extend`, with nothing around them.
_STEP = """
import sys, pathlib, tokenizers
from fidelbpe import strings
from fidelbpe.bpe import counts, extension, recipes
base, corpus, add, script, out = sys.argv[1:]
base, lines = tokenizers.Tokenizer.from_file(base), pathlib.Path(corpus).read_text("utf-8").split("\\n")
words = extension.split_chunks(counts.count_chunks(strings.as_arrow(lines)).table(), base, script)
extension.extend(base, words, int(add), script, 2, recipes.Journal())[0].save(out)
"""


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--base", default="openai-community/gpt2")
    parser.add_argument("--add", type=int, default=8000)
    parser.add_argument("--script", default="Ethiopic")
    parser.add_argument("--slice-mb", type=float, default=50)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work, base = Path(folder), fidelbpe.load(args.base)
        base_file, theirs, ours = (work / f"{name}.json" for name in ("base", "theirs", "ours"))
        base_file.write_bytes(base.backend.data)
        documents = harness.raw_documents(args.corpus, work, "dedupe")
        held_out = harness.lines_of(documents.filter(split="heldout")["text"])
        text = harness.write_lines(
            work / "slice.txt", harness.slice_of(documents.filter(split="train"), args.slice_mb)["text"]
        )
        step = (sys.executable, "-c", _STEP, base_file, text, args.add, args.script, ours)
        harness.run(*step)  # Fills the cache of compiled code.
        costs = {
            "bpe-continue": harness.run(
                args.peers, harness.PEERS, "bpe_continue", base_file, text, base.vocab_size + args.add, theirs
            ),
            "fidelbpe": harness.run(*step),
        }
        tokens = [sum(map(len, fidelbpe.load(model).encode_batch(held_out))) for model in (theirs, ours)]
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
