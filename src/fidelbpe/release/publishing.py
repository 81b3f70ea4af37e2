"""Carrying out the decisions on a run's candidates: decide on them all, write them all, then move the pointers."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from fidelbpe.errors import GateError
from fidelbpe.evaluation.gates import Examination, GateReport
from fidelbpe.evaluation.metrics import Metrics
from fidelbpe.release import catalog, evidence, examining, places, repeating, served
from fidelbpe.release.candidate import Candidate
from fidelbpe.release.contents import Contents, as_judged
from fidelbpe.release.decision import (
    Decision,
    Held,
    Publish,
    Refused,
    Standing,
    Unchanged,
    Withdrawn,
    decide,
    in_words,
)
from fidelbpe.release.places import Folder, Place
from fidelbpe.release.served import Release
from fidelbpe.report.findings import Wording
from fidelbpe.storage import manifests
from fidelbpe.storage.manifests import REPORT_FILE, Pointer
from fidelbpe.storage.urls import basename, join

_NO_VERSION = "candidate"  # What a refused candidate's files have for a version.


@dataclass(frozen=True)
class Publication:
    """A decision that has been carried out."""

    decision: Decision
    metrics: Metrics  # The candidate's, with what the gates found.
    folder: str  # The latest release or, if the candidate was refused, where that is kept.
    report: str  # That folder's full report if the store has it, or else the one in the folder.
    was_judged: bool  # False if an earlier run had settled it.

    @property
    def wording(self) -> Wording:
        return in_words(self.decision, self.metrics)


class RefusalError(GateError):
    """Its message says all that a terminal needs. The Prefect UI also shows the candidates' figures."""

    refusals: Sequence[Publication] = ()


@dataclass(frozen=True)
class _Case:
    """A candidate, what was being served when it came, and the decision on it."""

    candidate: Candidate
    store: Folder
    served: list[Release]
    standing: Standing
    decision: Decision


def publish(candidates: Sequence[Candidate]) -> list[Publication]:
    """With several candidates, as under `per_language`, none is published if a gate refuses any."""
    with ExitStack() as locks:
        # Two runs that take their locks in the same order can't deadlock.
        for candidate in sorted(candidates, key=lambda candidate: candidate.name):
            locks.enter_context(catalog.locked(candidate.store, candidate.name))

        cases = [_decide_on(candidate) for candidate in candidates]
        if any(isinstance(case.decision, Refused) for case in cases):
            raise _refusal(cases)
        publications = [_carry_out(case) for case in cases]
        # The pointers move last, once every release is written, so that none points at a half-written one.
        for case in cases:
            # An unchanged release may have been judged again because its latest.json was lost. This restores it.
            if isinstance(case.decision, Publish | Unchanged) and case.standing.needs_gates:
                catalog.point(case.store.label, case.decision.version, case.standing.pointer.withdrawn)
        return publications


def _decide_on(candidate: Candidate) -> _Case:
    store = places.store(candidate.store, candidate.name)
    destinations = places.destinations(candidate.config.publish, candidate.name)
    releases = served.being_served(store, destinations)
    pointer = store.pointer()
    stored_version = _stored_version(candidate, store, pointer)
    standing = Standing(
        version=stored_version or _new_version(candidate, store, destinations),
        is_stored=stored_version is not None,
        pointer=pointer,
        served=[release.version for release in releases],
    )
    if standing.needs_gates:
        examination = examining.examine(candidate, releases, places=[store, *destinations])
    else:
        # `decide` won't look at it, so the costly comparisons are skipped.
        examination = Examination(candidate.metrics.tokenizers)
    decision = decide(standing, examination, candidate.config.gates)
    return _Case(candidate, store, releases, standing, decision)


def _stored_version(candidate: Candidate, store: Folder, pointer: Pointer) -> str | None:
    """The version of an undamaged release in the store that the candidate already is, if there is one.

    A tokenizer that was rolled back counts as that release, whatever else has changed around it.
    """
    # Both hold versions, oldest first.
    same_tokenizer = []  # With the candidate's model file.
    same_release = []  # With its identity as well, which covers its other files and its figures.
    for version, manifest in catalog.versions(store.label).items():
        if manifest.files.get(candidate.model.filename) == candidate.model.file.sha256:
            same_tokenizer.append(version)
            if manifest.identity == candidate.identity:
                same_release.append(version)

    best_first = []
    if pointer.version in same_release:
        best_first.append(pointer.version)
    # If the latest has this tokenizer too, the tokenizer itself was not rolled back, whichever releases were.
    if pointer.version not in same_tokenizer:
        best_first += [version for version in reversed(same_tokenizer) if version in pointer.withdrawn]
    best_first += reversed(same_release)
    for version in best_first:
        if manifests.is_whole(store.address(version)):
            return version
    return None


def _new_version(candidate: Candidate, store: Folder, destinations: list[Place]) -> str:
    """The next version after all those in the store and at the destinations, which other stores may publish to."""
    in_store = store.versions()
    elsewhere = [version for destination in destinations for version in destination.versions()]
    for version in elsewhere:
        # If another store has published this very candidate, it keeps the version that it got there.
        is_this_candidate = version.endswith(catalog.short_identity(candidate.identity))
        if is_this_candidate and version not in in_store:
            return version
    return catalog.next_version(in_store + elsewhere, candidate.identity)


def _carry_out(case: _Case) -> Publication:
    """Write what the decision calls for, except the pointer."""
    candidate = case.candidate
    decision = case.decision
    match decision:
        case Publish():
            metrics = as_judged(candidate.metrics, decision.report, decision.version)
            folder = case.store.address(decision.version)
            if not case.standing.is_stored:
                contents = Contents(candidate, decision, decision.version, case.served)
                records = catalog.records(candidate.store, candidate.name, decision.version)
                evidence.write(records, candidate.evidence)
                repeating.record(records, candidate.config)
                catalog.write(records, contents.of_record())
                catalog.write(folder, contents.of_release())
        case Unchanged() if decision.report is not None:  # It was judged again in this run.
            metrics = as_judged(candidate.metrics, decision.report, decision.version)
            folder = case.store.address(decision.version)
        case Unchanged():  # It was not, so it has no report.
            metrics = _as_judged_before(case)
            folder = case.store.address(decision.version)
        case Withdrawn():
            metrics = _as_judged_before(case)
            folder = case.store.address(decision.latest)
        case Held():
            metrics = as_judged(candidate.metrics, decision.report, version=None)
            folder = case.served[-1].address  # The release that stays, which is `decision.latest`.
        case Refused():
            metrics = as_judged(candidate.metrics, decision.report, _NO_VERSION)
            folder = join(candidate.store, "candidates", candidate.name, catalog.short_identity(candidate.identity))
            catalog.write(folder, Contents(candidate, decision, _NO_VERSION, case.served).of_refused_candidate())
    report = _fullest_report(candidate, folder)
    return Publication(decision, metrics, folder, report, was_judged=case.standing.needs_gates)


def _fullest_report(candidate: Candidate, folder: str) -> str:
    records = served.in_full(candidate.store, candidate.name, version=basename(folder))
    return join(records.address if records else folder, REPORT_FILE)


def _as_judged_before(case: _Case) -> Metrics:
    """A run that judged nothing shows how its release was judged at the time."""
    version = case.standing.version
    candidate = case.candidate
    release = served.in_full(candidate.store, candidate.name, version) or Release(case.store, version)
    recorded = release.recorded_gates()
    return replace(candidate.metrics, gates_passed=recorded.gates_passed, previous=recorded.previous, version=version)


def _refusal(cases: Sequence[_Case]) -> RefusalError:
    """Keep each refused candidate to be looked at, and say why it failed."""
    refusals = []
    lines = []
    holds_back_others = False
    for case in cases:
        if isinstance(case.decision, Refused):
            refusal = _carry_out(case)
            refusals.append(refusal)
            lines += _explain_refusal(refusal, case.decision.report)
        elif case.standing.needs_gates:  # It passed, and might have been published but for the refusal.
            holds_back_others = True
    if holds_back_others:
        lines.append("None of this run's other tokenizers was published either.")
    error = RefusalError("\n".join(lines))
    error.refusals = refusals
    return error


def _explain_refusal(refusal: Publication, report: GateReport) -> list[str]:
    lines = [refusal.wording.headline.removesuffix(".") + ":"]
    lines += [f"  - {failure}" for failure in report.failures]
    lines.append(f"The candidate and its report.html are in {refusal.folder}.")
    if report.overrides:
        flags = " ".join(f"--set {override}" for override in report.overrides)
        lines.append(f"If the change is meant, use another --name, or {flags}.")
    return lines
