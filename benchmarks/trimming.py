"""`fidelbpe trim` against trimbed: the size of a sentence encoder, its vectors for unseen text, and the time."""

import json
import tempfile
from pathlib import Path

import polars as pl
from sentence_transformers import SentenceTransformer

from benchmarks import harness

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--base", default=MINILM)
    parser.add_argument("--eval", nargs="+", required=True, help="files of lines that are in none of the corpora")
    args = parser.parse_args()
    base = SentenceTransformer(args.base, device="cpu")  # This also downloads it before either tool is timed.
    texts = {Path(file).stem: Path(file).read_text("utf-8").splitlines() for file in args.eval}
    base_vectors = {name: base.encode(lines, normalize_embeddings=True) for name, lines in texts.items()}

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        # Both tools get the same raw documents, in one file.
        documents = pl.concat(harness.raw_documents(corpus, work, "ingest") for corpus in args.corpora)
        corpus_file = work / "corpus.jsonl"
        documents.select("text").write_ndjson(corpus_file)
        ours = (*harness.FIDELBPE, "trim", args.base, "--data", corpus_file, "--out", work / "store", "--no-server")
        costs = {
            "trimbed": harness.run(*_trimbed_command(args.peers, args.base, corpus_file, work / "trimbed")),
            "fidelbpe": harness.run(*ours, "--output", work / "fidelbpe"),
        }
        for tool, cost in costs.items():
            trimmed = SentenceTransformer(str(work / tool), device="cpu")
            size = sum(path.stat().st_size for path in (work / tool).rglob("*") if path.is_file())
            row = [tool, f"{len(trimmed.tokenizer):,}", f"{size / 1e6:.1f}", f"{cost.seconds:.0f}"]
            row += [f"{costs['trimbed'].seconds / cost.seconds:.1f}×", f"{cost.megabytes:,.0f}"]
            for name, lines in texts.items():
                cosines = (trimmed.encode(lines, normalize_embeddings=True) * base_vectors[name]).sum(axis=1)
                row.append(f"{cosines.mean():.4f}")
            rows.append(row)
    harness.show(("Tool", "Tokens", "MB", "Seconds", "Speed", "Peak MB", *(f"Cosine, {name}" for name in texts)), rows)


def _trimbed_command(python: str, base: str, corpus_file: Path, output: Path) -> harness.Command:
    """It keeps every token that the corpus uses, as `fidelbpe trim` does, and runs its own checks."""
    dataset = {"path": "json", "data_files": str(corpus_file), "split": "train", "text_column": "text"}
    config = {
        "model": base,
        "output_dir": str(output),
        "corpus": {"datasets": [dataset]},
        "selection": {"min_count": 1},
    }
    config_file = corpus_file.with_name("trimbed.yaml")
    config_file.write_text(json.dumps(config))
    return python, "-m", "trimbed.cli", "trim", "--config", config_file


if __name__ == "__main__":
    main()
