"""Time, peak memory and tokens for fidelbpe and its peers, in turn, on one corpus folder."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import tiktoken

from benchmarks import harness
from benchmarks.harness import Command

STOCK = "tokenizers"
_PEER_FILES = {
    STOCK: "stock.json",
    "gigabpe": "giga.json",
    "gigabpe_lossy": "lossy.json",
    "rustbpe": "rust.ranks",
    "sentencepiece": "sp.model",
}
_PIPELINES = {
    "served": (),
    "alone": ("--no-server",),
    "dask": ("--no-server", "--set", "runner=dask", "--set", "workers=2"),
}


def count_tokens(model: Path, lines: Sequence[str]) -> int:
    if model.suffix != ".ranks":
        return harness.token_count(model, lines)
    saved = json.loads(model.read_text())
    ranks = {bytes.fromhex(token): rank for token, rank in saved["ranks"].items()}
    encoding = tiktoken.Encoding("rustbpe", pat_str=saved["pattern"], mergeable_ranks=ranks, special_tokens={})
    return sum(len(encoding.encode_ordinary(line)) for line in lines)


def contenders(corpus: str, text: Path, size: int, peers: str, work: Path) -> dict[str, tuple[Command, Path]]:
    """Each one's command, and the model that it writes. The pipeline starts from the corpus folder itself."""
    found: dict[str, tuple[Command, Path]] = {
        name: ((peers, harness.PEERS, name, text, size, work / file), work / file) for name, file in _PEER_FILES.items()
    }
    for recipe in ("gpt2", "word", "balanced", "phrase", "compact"):
        model = work / recipe
        found[f"fidelbpe {recipe}"] = harness.train_command(text, size, recipe, model), model
    for store, flags in _PIPELINES.items():
        out = work / "stores" / store
        command = (*harness.FIDELBPE, "train", "--data", corpus, "--vocab-size", size, "--out", out, *flags)
        name = " ".join(["fidelbpe train", *flags])
        found[name] = command, out / "releases/tokenizer"
        if store != "dask":
            # It comes after the first run, and finds that one's checkpoints.
            found[f"{name}, again"] = found[name]
    return found


def compile_seconds(lines: Sequence[str], work: Path) -> float:
    """A small `word` run with an empty cache of compiled code, less the same run again."""
    command = harness.train_command(harness.write_lines(work / "small.txt", lines), 1000, "word", work / "small")
    cold, warm = (harness.run(*command, env={"NUMBA_CACHE_DIR": str(work / "compiled")}) for _ in range(2))
    return cold.seconds - warm.seconds


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--vocab-size", type=int, default=32_000)
    parser.add_argument("--eval", nargs="+", type=Path, default=[], help="text files to measure on, taken together")
    parser.add_argument("--spaces", action="store_true", help="also measure with a space in place of each ፡")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        documents = harness.raw_documents(args.corpus, work, "dedupe")
        text = harness.write_lines(work / "train.txt", documents.filter(split="train")["text"])
        held_out = harness.lines_of(documents.filter(split="heldout")["text"])
        texts = {"Held-out": held_out}
        if args.spaces:
            texts["With spaces"] = [line.replace("፡", " ") for line in held_out]
            texts["With single spaces"] = [" ".join(line.split()) for line in texts["With spaces"]]
        if args.eval:
            texts["Evaluation"] = harness.lines_of(path.read_text("utf-8") for path in args.eval)

        compiling = compile_seconds(held_out, work)
        print(f"{text.stat().st_size / 1e6:.1f} MB of text. Compiling `word` takes {compiling:.0f} s.\n")
        # This fills the usual caches: of compiled code, and of the empty database.
        harness.run(*harness.FIDELBPE, "train", "--data", work / "small.txt", "--out", work / "warm")
        harness.run(*harness.train_command(work / "small.txt", 1000, "compact", work / "small"))
        entrants = contenders(args.corpus, text, args.vocab_size, args.peers, work)
        runs: dict[str, list[harness.Cost]] = {name: [] for name in entrants}
        for _ in range(args.repeats):
            shutil.rmtree(work / "stores", ignore_errors=True)
            for name, (command, _) in entrants.items():
                runs[name].append(harness.run(*command))
        tokens = {
            name: [count_tokens(model, lines) for lines in texts.values()] for name, (_, model) in entrants.items()
        }
        distinct_tokenizers = {path.read_bytes() for path in work.glob("stores/*/releases/*/*/tokenizer.json")}
        if len(distinct_tokenizers) != 1:
            raise SystemExit("The pipeline's runs made different tokenizers.")
        packed = next(work.glob("stores/alone/releases/*/*/tokenizer.fbpe"))
        sizes = packed.stat().st_size, packed.with_suffix(".json").stat().st_size

    costs = {name: harness.typical(some) for name, some in runs.items()}
    rows = []
    for name, cost in costs.items():
        speeds = [f"{costs[peer].seconds / cost.seconds:.2f}×" for peer in (STOCK, "gigabpe")]
        changes = [f"{ours / stock - 1:+.1%}" for ours, stock in zip(tokens[name], tokens[STOCK], strict=True)]
        rows.append((name, f"{cost.seconds:.1f}", *speeds, f"{cost.megabytes:,.0f}", *changes))
    header = ("Trainer", "Seconds", f"Speed vs {STOCK}", "Speed vs gigabpe", "Peak MB")
    harness.show((*header, *(f"{name} tokens" for name in texts)), rows)
    print(f"tokenizer.fbpe: {sizes[0] / 1e3:.1f} KB, {1 - sizes[0] / sizes[1]:.1%} smaller than tokenizer.json.")


if __name__ == "__main__":
    main()
