"""From candidates to the latest releases: judge them all, write them all, then move the pointers."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from fidelbpe.errors import GateError
from fidelbpe.release import catalog, contents, evidence, judging, places, repeating, served
from fidelbpe.release.candidate import Candidate
from fidelbpe.release.judging import Verdict
from fidelbpe.release.served import Release
from fidelbpe.storage import manifests, versioned
from fidelbpe.storage.checkpoints import Result
from fidelbpe.storage.urls import join


@dataclass(frozen=True)
class Decision:
    """What became of one candidate."""

    version: str  # The release that it is, or else the one that stays in its place.
    latest_version: str
    latest_address: str
    is_new: bool = False
    reason: str | None = None  # Why the candidate is not the latest.
    metrics: str | None = None  # As JSON, if it was judged in this run.


@dataclass(frozen=True)
class Decisions(Result):
    each: list[Decision]


def already_decided(candidates: Sequence[Candidate]) -> Decisions | None:
    """If every candidate is a release that is the latest or withdrawn, and no destination serves another store's."""
    each = [_Case(candidate).earlier_decision() for candidate in candidates]
    return Decisions([decision for decision in each if decision]) if all(each) else None


def publish(candidates: Sequence[Candidate]) -> Decisions:
    """With several, as under `per_language`, all pass or none moves."""
    with ExitStack() as stack:
        for candidate in sorted(candidates, key=lambda candidate: candidate.config.name):
            stack.enter_context(catalog.locked(candidate.out, candidate.config.name))
        cases = list(map(_Case, candidates))
        open_cases = {case: judging.judge(case.candidate, case.served) for case in cases if not case.earlier_decision()}
        if refusals := dict(case.reject(verdict) for case, verdict in open_cases.items() if verdict.failures):
            others = "\nNone of this run's other tokenizers was published either." * (len(open_cases) > len(refusals))
            error = GateError("\n".join(refusals.values()) + others)
            error.candidates = tuple(refusals)
            raise error
        decisions = {case: case.write(verdict) for case, verdict in open_cases.items()}
        for case, decision in decisions.items():
            if decision.is_new:
                catalog.point(case.store.label, decision.version, case.pointer.withdrawn)
        return Decisions(list(filter(None, (decisions.get(case) or case.earlier_decision() for case in cases))))


class _Case:
    """A candidate, and what the store and the destinations held when it came."""

    def __init__(self, candidate: Candidate) -> None:
        config = candidate.config
        self.candidate, self.store = candidate, places.store(candidate.out, config.name)
        self.destinations = places.destinations(config.publish, config.name)
        self.pointer = self.store.pointer()
        self.served = served.being_served(self.store, self.destinations)
        self.existing = self._existing_version()

    def earlier_decision(self) -> Decision | None:
        version, latest = self.existing, self.pointer.version
        if not (version and latest):
            return None
        if version in self.pointer.withdrawn:
            reason = f"This tokenizer is {version}, which was rolled back and stays so."
            return Decision(version, latest, self.store.address(latest), reason=reason)
        is_settled = version == latest and not self.pointer.is_lost and len(self.served) == 1
        return Decision(version, version, self.store.address(version)) if is_settled else None

    def write(self, verdict: Verdict) -> Decision:
        candidate = self.candidate
        is_latest_here = self.existing is not None and self.existing == self.pointer.version
        if verdict.reason_to_hold and not (is_latest_here and len(self.served) == 1):
            staying, metrics = self.served[-1], verdict.applied_to(candidate.metrics)
            reason, figures = verdict.reason_to_hold, versioned.dumps(metrics).decode()
            return Decision(staying.version, staying.version, staying.address, False, reason, figures)
        version = self.existing or self._new_version()
        metrics = verdict.applied_to(candidate.metrics) | {"version": version}
        if not self.existing:
            records = catalog.records(candidate.out, candidate.config.name, version)
            files = contents.files_of(candidate, metrics, verdict)
            evidence.write(records, candidate.evidence)
            repeating.record(records, candidate.config)
            catalog.write(self.store.address(version), files)
        elif is_latest_here:
            catalog.point(self.store.label, version, self.pointer.withdrawn)
        return Decision(
            version, version, self.store.address(version), not is_latest_here, None, versioned.dumps(metrics).decode()
        )

    def reject(self, verdict: Verdict) -> tuple[str, str]:
        """Keep the candidate to be looked at. Returns its folder, and why it failed."""
        candidate, name = self.candidate, self.candidate.config.name
        folder = join(candidate.out, "candidates", name, candidate.identity[:8])
        metrics = verdict.applied_to(candidate.metrics) | {"version": "candidate"}
        catalog.write(folder, contents.files_of(candidate, metrics, verdict))
        reasons = "".join(f"\n  - {failure}" for failure in verdict.failures)
        flags = " ".join(f"--set {override}" for override in verdict.overrides)
        advice = f"\nIf the change is meant, use another --name, or {flags}." if flags else ""
        where = f"The candidate and its report.html are in {folder}."
        return folder, f"A gate failed, so '{name}' was not published:{reasons}\n{where}{advice}"

    def _existing_version(self) -> str | None:
        """The whole release that this candidate already is.

        A tokenizer that was rolled back counts as that release, whatever else has changed around it.
        """
        known, model = catalog.versions(self.store.label), self.candidate.model
        alike = [name for name, found in known.items() if found["files"].get(model.filename) == model.file.sha256]
        same = [name for name in alike if known[name]["identity"] == self.candidate.identity]
        if self.pointer.version not in alike:
            same += [name for name in alike if name in self.pointer.withdrawn]
        same.sort(key=lambda name: name == self.pointer.version)
        return next((name for name in reversed(same) if manifests.is_whole(self.store.address(name))), None)

    def _new_version(self) -> str:
        """Numbers go on from those at the destinations. A release that one of them has keeps its name."""
        identity, here = self.candidate.identity, self.store.versions()
        elsewhere = [Release(place, version) for place in self.destinations for version in place.versions()]
        for release in elsewhere:
            if release.version not in here and release.version.endswith(identity[:8]):
                return release.version
        return catalog.next_version([*here, *(release.version for release in elsewhere)], identity)
