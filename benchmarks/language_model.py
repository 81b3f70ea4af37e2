"""Trains the same small model on each tokenizer for the same number of steps, and gives its bits per byte."""

import argparse
import hashlib
import json
import multiprocessing
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import torch

import fidelbpe
from benchmarks import harness, small_model
from benchmarks.small_model import Size
from benchmarks.trigram_model import TrigramModel
from fidelbpe.bpe import encoder, recipes
from fidelbpe.config import parsing
from fidelbpe.evaluation import statistics as figures

SIZES = {
    "cpu": Size(vocab_size=8192, layers=2, width=128, context=64, rows=16, steps=2400),
    "gpu": Size(vocab_size=32_000, layers=6, width=384, context=256, rows=16, steps=2400),
}
_TRAINING_MB = {"cpu": 36, "gpu": 1000}
_HELD_OUT = "held-out"
# Without these, glibc hands each large tensor's memory back to the system, which doubles the time.
_MALLOC_SETTINGS = {"MALLOC_MMAP_THRESHOLD_": "1000000000", "MALLOC_TRIM_THRESHOLD_": "2000000000"}


@dataclass(frozen=True)
class Trial:
    """One model to train. `folder` has a tokenizer's ids for each text."""

    folder: Path
    size: Size
    seed: int
    device: str

    @property
    def result_file(self) -> Path:
        made_from = Path(small_model.__file__).read_bytes() + repr(self.size).encode()
        return self.folder / f"bits-{hashlib.sha256(made_from).hexdigest()[:8]}-{self.seed}.json"


def tokenizer_of(name: str, training_texts: pl.Series, vocab_size: int) -> fidelbpe.Tokenizer:
    """`name` is a tokenizer to load, or a recipe with any settings, such as "phrase,switch=0.9"."""
    recipe, *assignments = name.split(",")
    if recipe not in recipes.RECIPES:
        return fidelbpe.load(name)
    settings = dict(map(parsing.assignment, assignments))
    return fidelbpe.train(training_texts, vocab_size=vocab_size, recipe=recipe, **settings)


def write_ids(tokenizer: fidelbpe.Tokenizer, texts: dict[str, pl.Series], work: Path) -> Path:
    """Each text as a stream, with an EOS around each document. The folder is named after all that it is made from."""
    digest = hashlib.sha256(tokenizer.backend.data)
    for name, documents in texts.items():
        digest.update(f"{name} {len(documents)} {documents.str.len_bytes().sum()}".encode())
    folder = work / digest.hexdigest()[:16]
    folder.mkdir(exist_ok=True)
    for name, documents in texts.items():
        if not (folder / f"{name}.npz").exists():
            ids, lengths = encoder.encode(tokenizer.backend, documents)
            stream = np.insert(ids, [0, *np.cumsum(lengths)], tokenizer.eos_id)
            np.savez(folder / name, stream=stream, ids=ids, lengths=lengths)
    return folder


def run(trial: Trial) -> None:
    torch.set_num_threads(1)
    streams = {path.stem: np.load(path)["stream"] for path in trial.folder.glob("*.npz")}
    model = small_model.trained(streams.pop("train"), trial.size, seed=trial.seed, device=trial.device)
    bits = {name: small_model.bits(model, stream, trial.size) for name, stream in streams.items()}
    trial.result_file.write_text(json.dumps(bits))


def run_all(trials: list[Trial], *, workers: int) -> None:
    """A trial that has its result already is not run again."""
    os.environ.update(_MALLOC_SETTINGS)
    unfinished = [trial for trial in trials if not trial.result_file.exists()]
    with ProcessPoolExecutor(workers, mp_context=multiprocessing.get_context("spawn")) as pool:
        list(pool.map(run, unfinished))


def figures_for(text: str, byte_count: int, trials: list[Trial]) -> dict[str, float]:
    """The tokens, and the bits per byte of each model. `spread` is half the gap between the transformer's seeds."""
    size = trials[0].size
    encoded = np.load(trials[0].folder / f"{text}.npz")
    training_ids = np.load(trials[0].folder / "train.npz")["stream"]
    trigrams = TrigramModel(training_ids[: size.steps * size.rows * size.context], size.vocab_size)
    by_seed = [json.loads(trial.result_file.read_text())[text] / byte_count for trial in trials]
    return {
        "tokens": len(encoded["ids"]),
        "transformer": statistics.mean(by_seed),
        "spread": (max(by_seed) - min(by_seed)) / 2,
        "trigram": trigrams.bits(encoded["stream"]) / byte_count,
        "bigram": figures.bigram_bits(encoded["ids"], encoded["lengths"], size.vocab_size).sum() / byte_count,
    }


def show(text: str, figures_by_name: dict[str, dict[str, float]]) -> None:
    """Each tokenizer against the first, and how well the cheap models rank them as the transformer does."""
    first, *_ = figures_by_name.values()
    compared = ("tokens", "transformer", "trigram", "bigram")
    rows = []
    for name, own in figures_by_name.items():
        differences = [f"{own[figure] / first[figure] - 1:+.1%}" for figure in compared]
        rows.append([name, f"{own['transformer']:.4f} ± {own['spread']:.4f}", *differences])
    harness.show([text, "bits per byte", *compared], rows)

    table = pl.DataFrame(list(figures_by_name.values()))
    for cheap_model in ("trigram", "bigram"):
        agreement = table.select(pl.corr(cheap_model, "transformer", method="spearman")).item()
        print(f"The rank correlation of the {cheap_model} model with the transformer is {agreement:.1f}.")
    print()


def texts_of(
    corpus: str, raw_files: list[Path], *, training_mb: float, held_out: float, work: Path
) -> dict[str, pl.Series]:
    """The training and held-out text are prepared, as shards would be. The other files stay raw."""
    config = {"dedupe": {"heldout": held_out}, "evaluate": {"files": [str(path) for path in raw_files]}}
    documents = fidelbpe.prepare(files=corpus, config=config, out=work / "store").collect()
    texts = {
        "train": harness.slice_of(documents.filter(split="train"), training_mb)["text"],
        _HELD_OUT: documents.filter(split="heldout")["text"],
    }
    for path in raw_files:
        texts[path.parent.name] = pl.Series(path.read_text("utf-8").splitlines())
    return texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("tokenizers", nargs="+", help="recipes, such as phrase,switch=0.9, or tokenizers to load")
    parser.add_argument("--raw", nargs="*", type=Path, default=[], help="files of lines, each in a folder of its own")
    parser.add_argument("--size", choices=SIZES, default="cpu")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--rows", type=int, help="in a step")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--held-out", type=float, default=0.01, help="the share of the documents")
    parser.add_argument("--work", type=Path, default=Path("artifacts/language-model"), help="where results are kept")
    args = parser.parse_args()
    size = SIZES[args.size]
    size = replace(size, steps=args.steps or size.steps, rows=args.rows or size.rows)
    device = "cuda" if args.size == "gpu" and torch.cuda.is_available() else "cpu"
    texts = texts_of(args.corpus, args.raw, training_mb=_TRAINING_MB[args.size], held_out=args.held_out, work=args.work)

    trials_by_name = {}
    for name in args.tokenizers:
        tokenizer = tokenizer_of(name, texts["train"], size.vocab_size)
        folder = write_ids(tokenizer, texts, args.work)
        own_size = replace(size, vocab_size=tokenizer.vocab_size)
        trials_by_name[name] = [Trial(folder, own_size, seed, device) for seed in range(args.seeds)]
    all_trials = [trial for trials in trials_by_name.values() for trial in trials]
    run_all(all_trials, workers=1 if device == "cuda" else os.cpu_count() or 1)

    del texts["train"]
    for text, documents in texts.items():
        byte_count = int(documents.str.len_bytes().sum())
        show(text, {name: figures_for(text, byte_count, trials) for name, trials in trials_by_name.items()})


if __name__ == "__main__":
    main()
