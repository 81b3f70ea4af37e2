"""What a candidate must pass before it becomes the latest release.

`check` is a pure function of an Examination, which `release/examining.py` makes.
A comparison that can't be made is a failure.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fidelbpe.config.releasing import Gates
from fidelbpe.evaluation.metrics import Previous, Role, Scoreboard, TextComparison, TokenizerMetrics

_MOST_BETTER_RELEASES = 4
_LEAD_DECIMALS = 5
WITHOUT_REGRESSION = "gates.regression=false"
WITHOUT_KEEP_IDS = "gates.keep_ids=false"


@dataclass(frozen=True)
class Comparison:
    """The candidate against one earlier release."""

    on_our_texts: dict[str, TextComparison]
    # On the release's own text, which keeps a tokenizer for another kind of corpus from passing.
    on_their_texts: dict[str, TextComparison] = field(default_factory=dict)
    covers_their_text: bool = True  # If not, some of the release's text has no part that is fair to compare on.

    @property
    def texts(self) -> dict[str, TextComparison]:
        return self.on_our_texts | self.on_their_texts


@dataclass(frozen=True)
class ChangedIds:
    """The ids of an earlier release that mean something else to the candidate."""

    count: int
    out_of: int
    first_id: int
    first_token: str


@dataclass(frozen=True)
class BetterRelease:
    """An older release that beat the served one, within the margin.

    The candidate must face it too, or many small steps could add up to any loss.
    """

    version: str
    lead: float
    comparison: Comparison | None  # None if it can't be read, or if the candidate can't be worse than the served one.


@dataclass(frozen=True)
class Incumbent:
    """A release that is being served, and how the candidate compares with it."""

    version: str
    comparison: Comparison
    is_same_tokenizer: bool = False
    cannot_be_worse: bool = False  # The candidate is this tokenizer, or only adds tokens to it.
    came_meanwhile: bool = False  # It was not being served yet when the candidate began to grow.
    changed_ids: ChangedIds | None = None
    is_lossless: bool = True  # Whether it gives back every probe, a text that is hard to get back as it was.
    # It saves tokens on most lines by losing text, and has the candidate's input and no larger a vocabulary.
    is_our_lossy_twin: bool = False
    # Only the store serves it, and the candidate keeps the ids of the release that a destination serves instead.
    is_overtaken: bool = False
    better_releases: Sequence[BetterRelease] = ()


@dataclass(frozen=True)
class DamagedIncumbent:
    """A release that is being served, but whose tokenizer can't be read."""

    version: str
    address: str
    is_this_candidate: bool  # Then publishing repairs it.


@dataclass(frozen=True)
class Examination:
    """All that the gates need to know of a candidate."""

    scoreboard: Scoreboard
    incumbents: Sequence[Incumbent | DamagedIncumbent] = ()
    broken_forms: dict[str, str] = field(default_factory=dict)  # By file name, what is wrong.
    lost_probes: Sequence[str] = ()  # Hard texts that don't come back as they were.
    is_lossy_by_design: bool = False
    is_growing: bool = False


@dataclass
class GateReport:
    failures: list[str] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)  # The settings that would lift the failures.
    notes: list[str] = field(default_factory=list)
    previous: Previous | None = None
    leads: dict[str, float] = field(default_factory=dict)  # The releases that beat the candidate, and by how much.
    reason_to_hold: str | None = None  # Why a sound candidate is not worth publishing.
    has_no_new_text: bool = False  # Whether that is the reason.

    def record(self, gate: str, failures: Sequence[str], *, override: str | None = None) -> None:
        """Note a gate's outcome. `gate` says what holds if it passed, and `override` is the setting that lifts it."""
        self.failures += failures
        if not failures:
            self.passed.append(gate)
        elif override and override not in self.overrides:
            self.overrides.append(override)


def check(examination: Examination, gates: Gates) -> GateReport:
    report = GateReport()
    _check_soundness(report, examination)
    for incumbent in examination.incumbents:
        if isinstance(incumbent, DamagedIncumbent):
            _face_damaged(report, incumbent, gates)
        else:
            _face(report, incumbent, examination, gates)
    report.leads = _largest_leads(report.leads)
    return report


def _largest_leads(leads: dict[str, float]) -> dict[str, float]:
    """The few releases that beat the candidate by the most. The next one is compared with each, which takes time."""
    best_versions = sorted(leads, key=lambda version: leads[version], reverse=True)
    return {version: leads[version] for version in best_versions[:_MOST_BETTER_RELEASES]}


def must_be_faced(lead: float, gates: Gates) -> bool:
    """Whether the candidate must be compared with an older release that beat the served one by `lead`.

    A lead past the margin means that someone lifted the gate and accepted the loss, so it no longer counts.
    """
    return gates.regression and lead <= gates.margin


def _check_soundness(report: GateReport, examination: Examination) -> None:
    """The gates that no setting lifts."""
    broken = [f"{form} is broken: {reason}" for form, reason in examination.broken_forms.items()]
    report.record("every exported form gives the same ids", broken)

    ours = examination.scoreboard.ours
    bases = examination.scoreboard.with_role(Role.BASE)
    if bases:
        report.record("it gives back as much text as its base", _reconstruction_failures(ours, base=bases[0]))
    elif not examination.is_lossy_by_design:
        failures = _reconstruction_failures(ours, base=None)
        failures += [_not_reconstructed(probe) for probe in examination.lost_probes]
        report.record("it gives back every line exactly", failures)


def _reconstruction_failures(ours: TokenizerMetrics, *, base: TokenizerMetrics | None) -> list[str]:
    """A lossless tokenizer gives back every line. An extended one, as many as its base does."""
    failures = []
    for text, figures in ours.texts.items():
        needed = base.texts[text].reconstruction if base else 1
        if figures.reconstruction < needed:
            failures.append(
                f"reconstruction on {text} is {figures.reconstruction:.2%}, not {needed:.2%}; "
                f"the first failure is {figures.failures[0].text!r}"
            )
    return failures


def _not_reconstructed(probe: str) -> str:
    return f"{probe!r} is not reconstructed"


def _face_damaged(report: GateReport, incumbent: DamagedIncumbent, gates: Gates) -> None:
    # A note goes into the release, so it doesn't say where the damaged one is.
    report.notes.append(f"{incumbent.version} is damaged, so nothing can be compared with it.")
    if incumbent.is_this_candidate:
        return
    failures = [f"{incumbent.address} is damaged, so nothing can be compared with it; `fidelbpe rollback` may help"]
    if gates.regression:
        report.record("regression", failures, override=WITHOUT_REGRESSION)
    if gates.keep_ids:
        report.record("keep_ids", failures, override=WITHOUT_KEEP_IDS)


def _face(report: GateReport, incumbent: Incumbent, examination: Examination, gates: Gates) -> None:
    """Run the gates against one served release. Of several, the first is the one that `report.previous` shows."""
    version = incumbent.version
    if report.previous is None:
        report.previous = Previous(version, same_ids=not incumbent.changed_ids, texts=incumbent.comparison.texts)

    if incumbent.changed_ids:
        report.notes.append(f"Ids differ from {version}: a model trained with that release can't use this one.")
    if incumbent.came_meanwhile and not incumbent.is_same_tokenizer:
        # No setting lifts this. The candidate would give the new ids of that release to other tokens.
        report.failures.append(
            f"{version} became the latest while this run was growing; run it again to grow {version}"
        )

    if gates.keep_ids and not incumbent.is_overtaken:
        _check_ids(report, incumbent)
    if gates.regression:
        _check_losslessness(report, incumbent, examination.lost_probes)
        _check_token_counts(report, incumbent, gates.margin)
        _face_better_releases(report, incumbent, gates.margin)

    if report.reason_to_hold is None:
        report.has_no_new_text = examination.is_growing and incumbent.is_same_tokenizer
        report.reason_to_hold = _reason_to_hold(incumbent, gates, has_no_new_text=report.has_no_new_text)


def _check_ids(report: GateReport, incumbent: Incumbent) -> None:
    changed = incumbent.changed_ids
    failures = []
    if changed:
        failures.append(
            f"{changed.count:,} of the {changed.out_of:,} ids of {incumbent.version} change their meaning, "
            f"against gates.keep_ids; the first is {changed.first_id}, [{changed.first_token}]"
        )
    report.record(f"every id of {incumbent.version} keeps its meaning", failures, override=WITHOUT_KEEP_IDS)


def _check_losslessness(report: GateReport, incumbent: Incumbent, lost_probes: Sequence[str]) -> None:
    """Losing text saves tokens, so a gate that only counted tokens would take the loss for a gain."""
    failures = []
    if incumbent.is_lossless and lost_probes:
        example = _not_reconstructed(lost_probes[0])
        failures.append(f"{incumbent.version} is lossless and this tokenizer is lossy: {example}")
    report.record(f"it loses no text that {incumbent.version} keeps", failures, override=WITHOUT_REGRESSION)


def _check_token_counts(report: GateReport, incumbent: Incumbent, margin: float) -> None:
    version = incumbent.version
    if incumbent.is_our_lossy_twin:
        report.notes.append(f"{version} is lossy, which saves it tokens, so this release need not match its counts.")
        return
    if not incumbent.cannot_be_worse:
        _check_fair_text(report, version, incumbent.comparison)
    _check_regression(report, version, incumbent.comparison, margin)


def _check_fair_text(report: GateReport, version: str, comparison: Comparison) -> None:
    if not comparison.covers_their_text:
        failure = (
            f"it can't be compared with {version} on all of that release's text, since none is at hand that both have "
            "seen or that neither has; read that release's input files as it did, or use the store with its records"
        )
        report.record("there is fair text", [failure], override=WITHOUT_REGRESSION)


def _check_regression(report: GateReport, version: str, comparison: Comparison, margin: float) -> None:
    """Fail a candidate that is worse by more than the margin. If it is worse at all, note the release's lead."""
    limit = f"gates.margin = {margin:g}"
    failures = []
    for text, compared in comparison.texts.items():
        newly_lost = compared.lost_characters - compared.previous_lost_characters
        if newly_lost > margin:
            failures.append(
                f"{compared.lost_characters:.1%} of the characters of {text} are unknown, against "
                f"{compared.previous_lost_characters:.1%} with {version}, past {limit}"
            )
        if compared.shortfall > margin:
            failures.append(f"tokens on {text} are {compared.difference} against {version}, past {limit}")
    if comparison.texts:
        gate = f"it is within {margin:.1%} of {version} on every text that was compared"
        report.record(gate, failures, override=WITHOUT_REGRESSION)

    all_compared = comparison.texts.values()
    is_worse_on_some_text = any(compared.difference.estimate > 0 for compared in all_compared)
    if is_worse_on_some_text:
        lead = max(compared.shortfall for compared in all_compared)
        report.leads[version] = round(lead, _LEAD_DECIMALS)


def _face_better_releases(report: GateReport, incumbent: Incumbent, margin: float) -> None:
    for better in incumbent.better_releases:
        if incumbent.cannot_be_worse:
            # Then the older release's lead over the candidate is no larger than its lead over the incumbent.
            report.leads[better.version] = better.lead
        elif better.comparison:
            _check_fair_text(report, better.version, better.comparison)
            _check_regression(report, better.version, better.comparison, margin)
        else:
            report.notes.append(f"{better.version} was better than {incumbent.version}, but can't be read any more.")


def _reason_to_hold(incumbent: Incumbent, gates: Gates, *, has_no_new_text: bool) -> str | None:
    if has_no_new_text:
        return f"There is no new text to grow {incumbent.version} from."
    if gates.min_gain is None:
        return None
    comparison = incumbent.comparison
    all_compared = (comparison.on_our_texts or comparison.on_their_texts).values()
    tokens = sum(compared.tokens for compared in all_compared)
    previous_tokens = sum(compared.previous_tokens for compared in all_compared)
    if not previous_tokens:
        return f"gates.min_gain asks for a gain over {incumbent.version}, and there is no fair text to measure one on."
    gain = 1 - tokens / previous_tokens
    if gain >= gates.min_gain:
        return None
    return (
        f"The candidate saves {gain:z.2%} of the tokens of {incumbent.version}, "
        f"under gates.min_gain = {gates.min_gain:g}."
    )
