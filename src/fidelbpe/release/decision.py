"""What becomes of a candidate, and how to say it. Nothing here reads or writes: `publishing.py` does that."""

from collections.abc import Sequence
from dataclasses import dataclass

from fidelbpe.config.releasing import Gates
from fidelbpe.evaluation import gates
from fidelbpe.evaluation.gates import Examination, GateReport
from fidelbpe.evaluation.metrics import Metrics
from fidelbpe.report import findings
from fidelbpe.report.findings import Refusal, Wording
from fidelbpe.storage.manifests import Pointer


@dataclass(frozen=True)
class Standing:
    """Where a candidate stands among the releases of its name."""

    version: str  # The release that it already is, or else the one that it would be.
    is_stored: bool  # Whether the store has that release.
    pointer: Pointer  # Which version the store has as its latest, and which were rolled back.
    served: list[str]  # The store's latest, then each version at a destination that came from another store.
    is_withdrawn: bool = False  # Whether `version` was rolled back, in the store or at a destination.

    @property
    def is_latest(self) -> bool:
        return self.is_stored and self.version == self.pointer.version

    @property
    def is_all_that_is_served(self) -> bool:
        return self.is_latest and self.served == [self.version]

    @property
    def needs_gates(self) -> bool:
        """A release that was withdrawn, or that is soundly served everywhere, is not judged again."""
        # A lost pointer is only a guess at the latest, since latest.json is missing or damaged.
        is_settled = self.is_all_that_is_served and not self.pointer.is_lost
        return not (self.is_withdrawn or is_settled)


@dataclass(frozen=True)
class Publish:
    """The candidate becomes the latest release."""

    version: str
    report: GateReport


@dataclass(frozen=True)
class Unchanged:
    """The candidate is the latest release already."""

    version: str
    report: GateReport | None  # None if there was no need to judge it again.


@dataclass(frozen=True)
class Held:
    """The candidate is sound, but gains too little to replace what is served."""

    latest: str
    reason: str
    report: GateReport


@dataclass(frozen=True)
class Withdrawn:
    """The candidate is a release that was rolled back."""

    version: str
    latest: str

    @property
    def reason(self) -> str:
        return f"This tokenizer is {self.version}, which was rolled back and stays so."


@dataclass(frozen=True)
class Change:
    """One way in which a candidate differs from the served release, as a sentence."""

    what: str
    mend: str | None  # None if it can hardly be to blame.


@dataclass(frozen=True)
class Refused:
    """The candidate failed a gate."""

    report: GateReport
    served: str | None = None  # The version that `changes` are counted from.
    changes: Sequence[Change] = ()


Decision = Publish | Unchanged | Held | Withdrawn | Refused


def decide(standing: Standing, examination: Examination, settings: Gates) -> Decision:
    if standing.is_withdrawn:
        return Withdrawn(standing.version, latest=standing.served[0])
    if not standing.needs_gates:
        return Unchanged(standing.version, report=None)

    report = gates.check(examination, settings)
    if report.failures:
        return Refused(report)
    # A candidate that is already served everywhere replaces nothing, so there is nothing to hold it back from.
    if report.reason_to_hold and not standing.is_all_that_is_served:
        return Held(latest=standing.served[-1], reason=report.reason_to_hold, report=report)
    if standing.is_latest:
        return Unchanged(standing.version, report)
    return Publish(standing.version, report)


def in_words(decision: Decision, metrics: Metrics) -> Wording:
    """The terminal, the Prefect UI, the card and the report all take their words from here."""
    name = metrics.name
    advice = findings.advice(metrics)
    refusal = None
    match decision:
        case Publish():
            label = f"Published as {decision.version}"
            headline = f"Published {name} {decision.version} ({metrics.ours.vocab_size:,} tokens)."
        case Unchanged():
            label = f"Nothing changed, still {decision.version}"
            headline = f"Nothing new to publish. The latest {name} is still {decision.version}."
        case Held() if decision.report.has_no_new_text:
            label = f"Nothing changed, still {decision.latest}"
            headline = f"Nothing new to publish. {decision.reason} The latest {name} is still {decision.latest}."
        case Held():
            label = "Held, not published"
            headline = f"Held, and not published. {decision.reason} The latest {name} is still {decision.latest}."
        case Withdrawn():
            label = "Rolled back, not published"
            headline = f"{decision.reason} The latest {name} is still {decision.latest}."
        case Refused():
            label = "Refused, not published"
            headline = f"A gate failed, so '{name}' was not published."
            advice = ""  # The refusal has it.
            refusal = _refusal_in_words(decision)
    return Wording(label, headline, verdict=findings.verdict(metrics), advice=advice, refusal=refusal)


def _refusal_in_words(decision: Refused) -> Refusal:
    overrides = decision.report.overrides
    mends = []
    if gates.WITHOUT_KEEP_IDS in overrides:
        mends.append("To keep every id, set train.grow to the number of tokens to add, as in train.grow=500.")
    if gates.WITHOUT_REGRESSION in overrides:
        mends += [change.mend for change in decision.changes if change.mend]
    return Refusal(
        reasons=decision.report.failures,
        version=decision.served,
        changes=[change.what for change in decision.changes],
        mends=mends,
        overrides=overrides,
    )
