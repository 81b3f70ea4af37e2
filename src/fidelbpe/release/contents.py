"""The files of a release: the tokenizer's forms, and those that describe it."""

from collections.abc import Mapping
from datetime import UTC, datetime

import fidelbpe
from fidelbpe.config import parsing
from fidelbpe.release import card, catalog
from fidelbpe.release.candidate import METRICS_FILE, Candidate
from fidelbpe.storage import digests, versioned
from fidelbpe.storage.versioned import Json
from fidelbpe.tokenizer import Tokenizer


def files_of(candidate: Candidate, metrics: Json, tokenizers: Mapping[str, Tokenizer]) -> dict[str, bytes]:
    from fidelbpe.evaluation import report  # Matplotlib is slow to import, and a cached run draws nothing.

    config_yaml = parsing.to_yaml(candidate.config)
    files = {name: ref.read() for name, ref in candidate.bundle.items()}
    files |= {
        "README.md": card.render(metrics, candidate.config, config_yaml, files),
        "report.html": report.render(metrics, tokenizers, candidate.sample.table()),
        METRICS_FILE: versioned.dumps_versioned(metrics),
        "training_config.yaml": f"# fidelbpe config, format {versioned.FORMAT}\n{config_yaml}".encode(),
    }
    manifest = {
        "fidelbpe": fidelbpe.__version__,
        "name": candidate.config.name,
        "version": metrics["version"],
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "identity": candidate.identity,
        "recipe": metrics["recipe"],
        "vocab_size": metrics["tokenizers"][0]["vocab_size"],
        "files": {name: digests.sha256(data) for name, data in sorted(files.items())},
    }
    return files | {catalog.MANIFEST: versioned.dumps_versioned(manifest)}
