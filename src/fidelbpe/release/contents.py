"""The files of a release, and of its full record in the store."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from fidelbpe.evaluation.gates import GateReport
from fidelbpe.evaluation.metrics import Metrics
from fidelbpe.release import provenance, redacting, training_config
from fidelbpe.release.candidate import Candidate
from fidelbpe.release.decision import Publish, Refused, in_words
from fidelbpe.release.served import Release
from fidelbpe.report import card, page
from fidelbpe.storage import digests, versioned
from fidelbpe.storage.manifests import CARD_FILE, CONFIG_FILE, MANIFEST, METRICS_FILE, REPORT_FILE, Manifest
from fidelbpe.version import __version__


def as_judged(metrics: Metrics, report: GateReport, version: str | None) -> Metrics:
    """The metrics with what the gates found."""
    return replace(
        metrics,
        notes=metrics.notes + report.notes,
        gate_failures=report.failures,
        gates_passed=report.passed,
        previous=report.previous,
        version=version,
    )


@dataclass(frozen=True)
class Contents:
    """Each method gives the files of one folder, with their manifest."""

    candidate: Candidate
    decision: Publish | Refused
    version: str
    served: list[Release]  # What it was compared with.
    withdrawn: list[str]

    def of_release(self) -> dict[str, bytes]:
        """The tokenizer's forms, and descriptions that are fit to share."""
        candidate = self.candidate
        public = candidate.public
        metrics = as_judged(public.metrics, self.decision.report, self.version)
        if metrics.previous:
            previous = redacting.with_public_names(
                metrics.previous, names=candidate.group_names, public_names=public.group_names
            )
            metrics = replace(metrics, previous=previous)
        wording = in_words(self.decision, metrics)

        files = self._forms()
        files[CARD_FILE] = card.render(metrics, wording, public.config, candidate.bundle.files, candidate.tokenizer)
        files[REPORT_FILE] = page.render(
            metrics, wording, public.config, ours=candidate.tokenizer, others={}, sample=None
        )
        files[METRICS_FILE] = versioned.dumps_versioned(metrics.to_json())
        files[CONFIG_FILE] = training_config.render(public.config, version=self.version, inputs=public.inputs)
        manifest = replace(self._manifest(files), inputs=public.inputs, is_redacted=True)
        return files | {MANIFEST: manifest.to_bytes()}

    def of_record(self) -> dict[str, bytes]:
        files = self._full_descriptions()
        return files | {MANIFEST: self._manifest(files).to_bytes()}

    def of_refused_candidate(self) -> dict[str, bytes]:
        """It is kept to be looked at, and is never sent anywhere, so nothing is left out."""
        candidate = self.candidate
        metrics = as_judged(candidate.metrics, self.decision.report, self.version)
        files = self._forms() | self._full_descriptions()
        wording = in_words(self.decision, metrics)
        files[CARD_FILE] = card.render(metrics, wording, candidate.public.config, files, candidate.tokenizer)
        return files | {MANIFEST: self._manifest(files).to_bytes()}

    def _forms(self) -> dict[str, bytes]:
        return {name: ref.read() for name, ref in self.candidate.bundle.files.items()}

    def _full_descriptions(self) -> dict[str, bytes]:
        candidate = self.candidate
        metrics = as_judged(candidate.metrics, self.decision.report, self.version)
        shown_beside = {name: model.open() for name, model in candidate.rivals.items()}
        for release in self.served:
            if release.tokenizer:
                shown_beside[release.version] = release.tokenizer
        wording = in_words(self.decision, metrics)
        sample = candidate.evidence.sample
        report = page.render(
            metrics, wording, candidate.config, ours=candidate.tokenizer, others=shown_beside, sample=sample
        )
        return {
            REPORT_FILE: report,
            METRICS_FILE: versioned.dumps_versioned(metrics.to_json()),
            CONFIG_FILE: training_config.render(candidate.config, version=self.version, inputs=candidate.inputs),
        }

    def _manifest(self, files: Mapping[str, bytes]) -> Manifest:
        candidate = self.candidate
        return Manifest(
            fidelbpe=__version__,
            name=candidate.name,
            version=self.version,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            identity=candidate.identity,
            recipe=candidate.metrics.recipe,
            vocab_size=candidate.metrics.ours.vocab_size,
            files={name: digests.sha256(files[name]) for name in sorted(files)},
            inputs=candidate.inputs,
            libraries=provenance.library_versions(),
            split=provenance.split_digest(candidate.config),
            better=self.decision.report.leads,
            text=candidate.text_digest,
            withdrawn=self.withdrawn,
            is_redacted=False,
        )
