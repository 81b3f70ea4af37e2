"""From a candidate to the latest release: compare, gate, write, point."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import polars as pl

import fidelbpe
from fidelbpe import configuring, jsonfile, loading
from fidelbpe.config import BYTE_LEVEL_RECIPES, Config
from fidelbpe.errors import GateError, InputError
from fidelbpe.evaluation import gates
from fidelbpe.jsonfile import Json
from fidelbpe.release import card, catalog, records, reloading
from fidelbpe.store import Ref, parquet
from fidelbpe.tokenizer import Tokenizer
from fidelbpe.urls import join, redact

METRICS_FILE = "training_metrics.json"
Model = tuple[str, Ref]  # A model file's name, which tells its format, and the file.


@dataclass(frozen=True)
class Candidate:
    """Everything that a release is made of. Like a Job, it has a key, a label and `is_done`."""

    config: Config = field(repr=False)
    out: str = field(repr=False)
    identity: str
    bundle: Mapping[str, Ref]
    metrics: Json = field(repr=False)
    models: Mapping[str, Model]  # This tokenizer, then those shown beside it.
    sample: Ref
    groups: list[str]
    seen: Sequence[Ref]

    @property
    def key(self) -> str:
        return f"publish-{jsonfile.fingerprint([self.config.name, self.identity])[:32]}"

    @property
    def label(self) -> str:
        return self.config.name

    @property
    def inputs(self) -> dict[str, list[Ref]]:
        return {"bundle": list(self.bundle.values()), "sample": [self.sample]}

    @property
    def home(self) -> str:
        return catalog.home(self.out, self.config.name)

    def version(self) -> str | None:
        """The whole release that this candidate already is, if any.

        A tokenizer that was rolled back counts as that release, whatever else has changed around it.
        """
        known, pointer = catalog.versions(self.home), catalog.pointer(self.home)
        filename, model = next(iter(self.models.values()))
        twins = [name for name, found in known.items() if found["files"].get(filename) == model.sha256]
        same = [name for name in twins if known[name]["identity"] == self.identity]
        if not same and pointer["version"] not in twins:
            same = [name for name in twins if name in pointer["withdrawn"]]
        return next((name for name in reversed(same) if catalog.is_whole(join(self.home, name))), None)

    def trained_on(self) -> pl.Series:
        return pl.concat(ref.table() for ref in self.seen)["fingerprint"]

    def is_done(self) -> bool:
        pointer = catalog.pointer(self.home)
        version = self.version()
        return version is not None and version in (pointer["version"], *pointer["withdrawn"])


def opened(model: Model) -> Tokenizer:
    filename, ref = model
    return loading.from_files({filename: ref.read()}, filename)


def publish(candidate: Candidate) -> None:
    config, home = candidate.config, candidate.home
    with catalog.locked(home):
        if candidate.is_done():
            return
        existing = candidate.version()
        version = existing or catalog.next_version(home, candidate.identity)
        tokenizers = {name: opened(model) for name, model in candidate.models.items()}
        metrics = _judged(candidate, tokenizers) | {"version": version}
        if metrics["gate_failures"]:
            _reject(candidate, metrics, tokenizers)
        if not existing:
            files = _files(candidate, metrics, tokenizers)
            sample, seen = candidate.sample.read(), parquet(candidate.trained_on().to_frame())
            records.write_evidence(candidate.out, config.name, version, sample, seen, candidate.groups)
            catalog.write(join(home, version), files)
        catalog.point(home, version, catalog.pointer(home)["withdrawn"])


def _judged(candidate: Candidate, tokenizers: dict[str, Tokenizer]) -> Json:
    """The metrics, with the comparison against the latest release and the gates that fail."""
    config, metrics = candidate.config, candidate.metrics
    failures, notes, previous = list(metrics["gate_failures"]), list(metrics["notes"]), None
    base = next((one for one in metrics["tokenizers"] if one["role"] == "base"), None)
    ours = next(iter(tokenizers.values()))
    if base or (config.recipe in BYTE_LEVEL_RECIPES and not config.train.lowercase):
        failures += gates.reconstruction_failures(metrics["tokenizers"][0], base)
        failures += [] if base else gates.probe_failures(ours, reloading.PROBES)
    version = catalog.latest(candidate.home)
    if version and (earlier := _previous(candidate, version, notes)):
        texts, had_text = _gate_texts(candidate, version, notes)
        compared = gates.against_previous(ours, earlier, texts)
        previous = {
            "version": version,
            "same_ids": ours.backend.data == earlier.backend.data,
            "texts": compared,
        }
        tokenizers[version] = earlier
        if not previous["same_ids"]:
            notes.append(f"Ids differ from {version}: a model trained with that release can't use this one.")
            if ours.backend.is_byte_level and not earlier.backend.is_byte_level:
                notes.append(f"{version} is lossy, which saves it tokens, so this release need not match its counts.")
            elif config.gates.regression:
                failures += gates.loss_failures(compared, version, config.gates.margin)
                failures += gates.regression_failures(compared, version, config.gates.margin)
            if not compared and had_text and config.gates.regression:
                failures.append(
                    f"no text is left that neither this run nor {version} trained on; name some in evaluate.files"
                )
            elif not compared:
                notes.append(f"There is no held-out text to compare this release with {version} on.")
    return metrics | {"previous": previous, "notes": notes, "gate_failures": failures}


def _previous(candidate: Candidate, version: str, notes: list[str]) -> Tokenizer | None:
    """A damaged latest release stops the run, unless this one repairs it or the gate is off."""
    try:
        return fidelbpe.load(join(candidate.home, version))
    except InputError as error:
        if candidate.config.gates.regression and not version.endswith(candidate.identity[:8]):
            raise InputError(f"{error} Roll back, or publish without comparing: --set gates.regression=false") from None
        notes.append(f"{version} is damaged, so nothing was compared with it.")
        return None


def _gate_texts(candidate: Candidate, version: str, notes: list[str]) -> tuple[dict[str, pl.DataFrame], bool]:
    """Both runs' held-out and evaluation text, less what either trained on, and whether the earlier run had any.

    This run's text alone would let a corpus of another kind pass.
    """
    samples = [(candidate.sample.table(), candidate.groups, "")]
    trained_on = [candidate.trained_on()]
    had_text = False
    if evidence := records.read_evidence(candidate.out, candidate.config.name, version):
        sample, seen, groups = evidence
        had_text = not gates.unseen_by_both(sample, seen).is_empty()
        if not sample.equals(samples[0][0]):
            samples.append((sample, groups, f" of {version}"))
        trained_on.append(seen)
    else:
        notes.append(
            f"There is no record of what {version} trained on, so it may have seen the text it is compared on."
        )
    texts = {
        groups[number] + suffix: part
        for sample, groups, suffix in samples
        for (number,), part in gates.unseen_by_both(sample, *trained_on).group_by("group", maintain_order=True)
    }
    return texts, had_text


def _files(candidate: Candidate, metrics: Json, tokenizers: Mapping[str, Tokenizer]) -> dict[str, bytes]:
    from fidelbpe.evaluation import report  # Matplotlib is slow to import, and a cached run draws nothing.

    config_yaml = configuring.to_yaml(candidate.config)
    files = {name: ref.read() for name, ref in candidate.bundle.items()}
    files |= {
        "README.md": card.render(metrics, candidate.config, config_yaml, files),
        "report.html": report.render(metrics, tokenizers, candidate.sample.table()),
        METRICS_FILE: jsonfile.versioned(metrics),
        "training_config.yaml": f"# fidelbpe config, format {jsonfile.FORMAT}\n{config_yaml}".encode(),
    }
    manifest = {
        "fidelbpe": fidelbpe.__version__,
        "name": candidate.config.name,
        "version": metrics["version"],
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "identity": candidate.identity,
        "recipe": metrics["recipe"],
        "vocab_size": metrics["tokenizers"][0]["vocab_size"],
        "files": {name: jsonfile.sha256(data) for name, data in sorted(files.items())},
    }
    return files | {catalog.MANIFEST: jsonfile.versioned(manifest)}


def _reject(candidate: Candidate, metrics: Json, tokenizers: Mapping[str, Tokenizer]) -> None:
    folder = join(candidate.out, "candidates", candidate.config.name, candidate.identity[:8])
    catalog.write(folder, _files(candidate, metrics | {"version": "candidate"}, tokenizers))
    reasons = "".join(f"\n  - {failure}" for failure in metrics["gate_failures"])
    advice = (
        "\nIf the change is meant, use another --name, or --set gates.regression=false." if metrics["previous"] else ""
    )
    raise GateError(
        f"A gate failed, so '{candidate.config.name}' was not published:{reasons}\n"
        f"The candidate and its report.html are in {redact(folder)}.{advice}"
    )
