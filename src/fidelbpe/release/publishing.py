"""From a candidate to the latest release: compare, gate, write, point."""

from collections.abc import Mapping

import polars as pl

from fidelbpe.errors import GateError, InputError
from fidelbpe.evaluation import gates
from fidelbpe.release import catalog, contents, evidence
from fidelbpe.release.candidate import Candidate, losses
from fidelbpe.storage.checkpoints import parquet
from fidelbpe.storage.urls import join
from fidelbpe.storage.versioned import Json
from fidelbpe.tokenizer import Tokenizer, forms, loading


def publish(candidate: Candidate) -> None:
    config, home = candidate.config, candidate.home
    with catalog.locked(home):
        if candidate.is_done():
            return
        existing = candidate.version()
        version = existing or catalog.next_version(home, candidate.identity)
        tokenizers = {name: model.open() for name, model in candidate.models.items()}
        metrics = _judged(candidate, tokenizers) | {"version": version}
        if metrics["gate_failures"]:
            _reject(candidate, metrics, tokenizers)
        if not existing:
            files = contents.files_of(candidate, metrics, tokenizers)
            sample, seen = candidate.sample.read(), parquet(candidate.trained_on().to_frame())
            evidence.write(candidate.out, config.name, version, sample, seen, candidate.groups)
            catalog.write(join(home, version), files)
        catalog.point(home, version, catalog.pointer(home)["withdrawn"])


def _judged(candidate: Candidate, tokenizers: dict[str, Tokenizer]) -> Json:
    """The metrics, with the comparison against the latest release and the gates that fail."""
    config, metrics = candidate.config, candidate.metrics
    failures, notes, previous = list(metrics["gate_failures"]), list(metrics["notes"]), None
    base = next((one for one in metrics["tokenizers"] if one["role"] == "base"), None)
    ours = next(iter(tokenizers.values()))
    if base or not losses(config):
        failures += gates.reconstruction_failures(metrics["tokenizers"][0], base)
        failures += [] if base else gates.probe_failures(ours, forms.PROBES)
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
        return loading.load(join(candidate.home, version))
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
    if found := evidence.read(candidate.out, candidate.config.name, version):
        sample, seen, groups = found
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


def _reject(candidate: Candidate, metrics: Json, tokenizers: Mapping[str, Tokenizer]) -> None:
    folder = join(candidate.out, "candidates", candidate.config.name, candidate.identity[:8])
    catalog.write(folder, contents.files_of(candidate, metrics | {"version": "candidate"}, tokenizers))
    reasons = "".join(f"\n  - {failure}" for failure in metrics["gate_failures"])
    advice = (
        "\nIf the change is meant, use another --name, or --set gates.regression=false." if metrics["previous"] else ""
    )
    raise GateError(
        f"A gate failed, so '{candidate.config.name}' was not published:{reasons}\n"
        f"The candidate and its report.html are in {folder}.{advice}"
    )
