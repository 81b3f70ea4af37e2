"""Carrying out the decisions on a run's candidates: decide on them all, write them all, then move the pointers."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from fidelbpe import storage
from fidelbpe.errors import GateError
from fidelbpe.evaluation.gates import Examination
from fidelbpe.evaluation.metrics import Metrics
from fidelbpe.release import catalog, changes, evidence, examining, places, repeating, rollback, served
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
from fidelbpe.release.standing import standing_of
from fidelbpe.report.findings import Wording
from fidelbpe.storage.manifests import REPORT_FILE
from fidelbpe.storage.urls import basename, join

log = logging.getLogger(__name__)

_NO_VERSION = "candidate"  # What a refused candidate's files have for a version.


@dataclass(frozen=True)
class Upload:
    release: str  # Its folder in the store.
    destination: Place
    replacing: str | None  # The latest version there when the decision was made.
    withdrawn: list[str]


@dataclass(frozen=True)
class Publication:
    """A decision that has been carried out."""

    decision: Decision
    metrics: Metrics  # The candidate's, with what the gates found.
    folder: str  # The latest release or, if the candidate was refused, where that is kept.
    report: str  # That folder's full report if the store has it, or else the one in the folder.
    was_judged: bool  # False if an earlier run had settled it.
    uploads: Sequence[Upload] = ()  # Those of the store's latest release, which are still to be done.

    @property
    def wording(self) -> Wording:
        return in_words(self.decision, self.metrics)

    @property
    def points_to_another(self) -> bool:
        """Whether its folder and its report are those of the release that stays, and not the candidate's."""
        return isinstance(self.decision, Held | Withdrawn)


class RefusalError(GateError):
    """Its message says all that a terminal needs. The Prefect UI also shows the candidates' figures."""

    refusals: Sequence[Publication] = ()
    afterword: str | None = None

    def end_with(self, afterword: str) -> None:
        self.afterword = afterword
        self.args = (f"{self.for_terminal}\n{afterword}",)


@dataclass(frozen=True)
class _Case:
    """A candidate, what was being served when it came, and the decision on it."""

    candidate: Candidate
    store: Folder
    served: list[Release]
    served_at: dict[Place, str | None]  # The latest version at each destination.
    withdrawn: list[str]  # In the store or at a destination.
    standing: Standing
    decision: Decision


def publish(candidates: Sequence[Candidate]) -> list[Publication]:
    """With several candidates, as under `per_language`, none is published if a gate refuses any."""
    with ExitStack() as locks:
        # Two runs that take their locks in the same order can't deadlock.
        for candidate in sorted(candidates, key=lambda candidate: candidate.name):
            locks.enter_context(catalog.locked(candidate.store, candidate.name))
            repeating.remember_gates(candidate.store, candidate.config)

        cases = [_decide_on(candidate) for candidate in candidates]
        if any(isinstance(case.decision, Refused) for case in cases):
            raise _refusal(cases)
        publications = [_carry_out(case) for case in cases]
        # The pointers move last, once every release is written, so that none points at a half-written one.
        for case in cases:
            _move_pointer(case)
        # What is to be uploaded is the latest release, so it is known only now.
        return [replace(done, uploads=_uploads(case)) for case, done in zip(cases, publications, strict=True)]


def _decide_on(candidate: Candidate) -> _Case:
    store = places.store(candidate.store, candidate.name)
    destinations = places.destinations(candidate.config.publish, candidate.name)
    all_places = [store, *destinations]
    # These are read first. If another run publishes after that, `catalog.check_unchanged` finds it out.
    pointer = store.pointer()
    served_at = {destination: destination.pointer().version for destination in destinations}
    releases = served.being_served(store, destinations)
    withdrawn = served.withdrawn_at(all_places)
    standing = standing_of(candidate, store=store, pointer=pointer, destinations=destinations, releases=releases)
    if standing.needs_gates:
        examination = examining.examine(candidate, releases, all_places)
    else:
        # `decide` won't look at it, so the costly comparisons are skipped.
        examination = Examination(candidate.metrics.tokenizers)
    decision = decide(standing, examination, candidate.config.gates)
    if isinstance(decision, Refused) and releases:
        decision = replace(decision, served=releases[0].version, changes=changes.since(releases[0], candidate))
    return _Case(candidate, store, releases, served_at, withdrawn, standing, decision)


def _carry_out(case: _Case) -> Publication:
    """Write what the decision calls for, except the pointer."""
    candidate = case.candidate
    decision = case.decision
    match decision:
        case Publish():
            metrics = as_judged(candidate.metrics, decision.report, decision.version)
            folder = case.store.address(decision.version)
            if not case.standing.is_stored:
                contents = Contents(candidate, decision, decision.version, case.served, case.withdrawn)
                _record_for_later_runs(candidate, decision.version)
                catalog.write(catalog.records(candidate.store, candidate.name, decision.version), contents.of_record())
                catalog.write(folder, contents.of_release())
        case Unchanged() if decision.report is not None:  # It was judged again in this run.
            metrics = as_judged(candidate.metrics, decision.report, decision.version)
            folder = case.store.address(decision.version)
        case Unchanged():  # It was not, so it has no report.
            metrics = _as_judged_before(case)
            folder = case.store.address(decision.version)
        case Withdrawn():
            metrics = _as_judged_before(case)
            folder = case.served[0].address
        case Held():
            metrics = as_judged(candidate.metrics, decision.report, version=None)
            folder = case.served[-1].address  # The release that stays, which is `decision.latest`.
        case Refused():
            metrics = as_judged(candidate.metrics, decision.report, _NO_VERSION)
            folder = join(candidate.store, "candidates", candidate.name, catalog.short_identity(candidate.identity))
            contents = Contents(candidate, decision, _NO_VERSION, case.served, case.withdrawn)
            catalog.write(folder, contents.of_refused_candidate())
    if isinstance(decision, Unchanged):
        has_records = storage.names(catalog.records(candidate.store, candidate.name, decision.version))
        if not has_records:
            _record_for_later_runs(candidate, decision.version)
    report = _fullest_report(candidate, folder)
    return Publication(decision, metrics, folder, report, was_judged=case.standing.needs_gates)


def _record_for_later_runs(candidate: Candidate, version: str) -> None:
    """Keep what the next gate needs, and the settings that a weekly run repeats."""
    records = catalog.records(candidate.store, candidate.name, version)
    evidence.write(records, candidate.evidence)
    repeating.record(records, candidate.config)


def _move_pointer(case: _Case) -> None:
    decision = case.decision
    pointer = case.standing.pointer
    store = case.store
    if isinstance(decision, Publish | Unchanged):
        # An unchanged release may have been judged again because its latest.json was lost. This restores it.
        if case.standing.needs_gates:
            # Object storage has no locks, so another run may have published since this one read the pointer.
            catalog.check_unchanged(store.label, store.pointer(), expected=(pointer.version, decision.version))
            catalog.point(store.label, decision.version, case.withdrawn)
    elif pointer.version and pointer.version not in case.standing.served:
        # Another store has rolled our latest back at a destination, and this store follows if it can.
        earlier = rollback.newest_before(store, pointer.version, withdrawn=case.withdrawn)
        if earlier:
            catalog.point(store.label, earlier, [*case.withdrawn, pointer.version])


def _uploads(case: _Case) -> list[Upload]:
    latest = case.store.pointer().version
    has_passed_the_gates = isinstance(case.decision, Publish | Unchanged)
    # The store's latest doesn't count as served once a destination has rolled it back.
    if latest is None or not (has_passed_the_gates or latest in case.standing.served):
        return []
    uploads = []
    for destination, version_there in case.served_at.items():
        if has_passed_the_gates or _may_send(case, latest, destination, version_there):
            uploads.append(Upload(case.store.address(latest), destination, version_there, case.withdrawn))
        else:
            log.warning("%s goes on serving %s, since %s is not this run's.", destination.label, version_there, latest)
    return uploads


def _may_send(case: _Case, latest: str, destination: Place, version_there: str | None) -> bool:
    """Whether an earlier run's release, the store's latest, may take the place of the one at a destination."""
    if version_there is None:
        return True
    if version_there not in case.store.versions():
        return False  # That is another store's, and the gates have not compared the two.
    # An earlier run may have kept its release from this destination on purpose.
    was_given = latest in destination.versions()
    return was_given or Release(case.store, latest).model_digest == case.candidate.model.file.sha256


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
            lines += _explain_refusal(refusal)
        elif case.standing.needs_gates:  # It passed, and might have been published but for the refusal.
            holds_back_others = True
    if holds_back_others:
        lines.append("None of this run's other tokenizers was published either.")
    error = RefusalError("\n".join(lines))
    error.refusals = refusals
    return error


def _explain_refusal(refused: Publication) -> list[str]:
    wording = refused.wording
    refusal = wording.refusal
    assert refusal, "the decision is a refusal"
    lines = [wording.headline.removesuffix(".") + ":"]
    lines += [f"  - {failure}" for failure in refusal.reasons]
    if refusal.changes:
        lines.append(f"What changed since {refusal.version}:")
        lines += [f"  - {change}" for change in refusal.changes]
    if refusal.mends:
        lines.append(" ".join(refusal.mends))
    lines.append(f"The candidate and its report.html are in {refused.folder}.")
    if refusal.overrides:
        lines.append(refusal.how_to_override())
    return lines
