"""The files of a release: the tokenizer's forms, and those that describe it."""

from datetime import UTC, datetime

import fidelbpe
from fidelbpe.config import parsing
from fidelbpe.release import provenance
from fidelbpe.release.candidate import Candidate
from fidelbpe.release.judging import Verdict
from fidelbpe.release.served import CONFIG_FILE, METRICS_FILE, REPORT_FILE
from fidelbpe.report import card, page
from fidelbpe.storage import digests, manifests, versioned
from fidelbpe.storage.versioned import Json


def files_of(candidate: Candidate, metrics: Json, verdict: Verdict) -> dict[str, bytes]:
    config, (name, *others) = candidate.config, candidate.models
    shown = {name: candidate.tokenizer} | {other: candidate.models[other].open() for other in others} | verdict.earlier
    files = {name: ref.read() for name, ref in candidate.bundle.items()}
    files |= {
        "README.md": card.render(metrics, config, files),
        REPORT_FILE: page.render(metrics, shown, candidate.evidence.sample),
        METRICS_FILE: versioned.dumps_versioned(metrics),
        CONFIG_FILE: (provenance.config_header(candidate.inputs) + parsing.to_yaml(config)).encode(),
    }
    manifest = {
        "fidelbpe": fidelbpe.__version__,
        "name": config.name,
        "version": metrics["version"],
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "identity": candidate.identity,
        "recipe": metrics["recipe"],
        "vocab_size": metrics["tokenizers"][0]["vocab_size"],
        "files": {name: digests.sha256(data) for name, data in sorted(files.items())},
        "inputs": candidate.inputs,
        "libraries": provenance.library_versions(),
        "split": provenance.split_digest(config),
        "better": verdict.better,
    }
    return files | {manifests.MANIFEST: versioned.dumps_versioned(manifest)}
