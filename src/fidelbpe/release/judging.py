"""Whether a candidate may replace what users are being served. A comparison that can't be made is a failure."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from fidelbpe.evaluation import comparison, gates
from fidelbpe.release import catalog, evidence, provenance
from fidelbpe.release.candidate import Candidate, losses
from fidelbpe.release.evidence import Evidence
from fidelbpe.release.served import Release
from fidelbpe.storage.versioned import Json
from fidelbpe.tokenizer import Tokenizer, forms

_MOST_BETTER_RELEASES = 4


@dataclass
class Verdict:
    failures: list[str] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)
    overrides: dict[str, None] = field(default_factory=dict)  # The settings that would lift the failures.
    notes: list[str] = field(default_factory=list)
    previous: Json | None = None
    earlier: dict[str, Tokenizer] = field(default_factory=dict)
    # Earlier releases that beat this one on some text, and by how much. The next candidate must face them too,
    # or many small steps could add up to any loss.
    better: dict[str, float] = field(default_factory=dict)
    reason_to_hold: str | None = None

    def record(self, gate: str, failures: Iterable[str], override: str | None = None) -> None:
        """`gate` says what holds if there are no failures."""
        failures = list(failures)
        self.failures += failures
        self.passed += [] if failures else [gate]
        self.overrides |= {override: None} if failures and override else {}

    def applied_to(self, metrics: Json) -> Json:
        notes = [*metrics["notes"], *self.notes]
        return metrics | {
            "previous": self.previous,
            "notes": notes,
            "gate_failures": self.failures,
            "gates_passed": self.passed,
        }


def judge(candidate: Candidate, served: list[Release]) -> Verdict:
    return _Trial(candidate).verdict_against(served)


class _Trial:
    def __init__(self, candidate: Candidate) -> None:
        self._candidate, self._gates = candidate, candidate.config.gates
        self._ours, self._verdict = candidate.tokenizer, Verdict()

    def verdict_against(self, served: list[Release]) -> Verdict:
        self._check_soundness()
        for release in served:
            self._face_latest(release)
        worst_first = sorted(self._verdict.better.items(), key=lambda item: -item[1])
        self._verdict.better = dict(worst_first[:_MOST_BETTER_RELEASES])
        return self._verdict

    def _check_soundness(self) -> None:
        """No setting lifts these."""
        metrics = self._candidate.metrics
        self._verdict.record("every exported form gives the same ids", metrics["gate_failures"])
        base = next((one for one in metrics["tokenizers"] if one["role"] == "base"), None)
        failures = gates.reconstruction_failures(metrics["tokenizers"][0], base)
        if base:
            self._verdict.record("it gives back as much text as its base", failures)
        elif not losses(self._candidate.config):
            self._verdict.record(
                "it gives back every line exactly", [*failures, *gates.probe_failures(self._ours, forms.PROBES)]
            )

    def _face_latest(self, release: Release) -> None:
        verdict, version, earlier = self._verdict, release.version, release.tokenizer
        if earlier is None:
            problem = f"{release.address} is damaged, so nothing can be compared with it"
            is_a_repair = version.endswith(self._candidate.identity[:8])
            for gate in ("regression", "keep_ids"):
                if getattr(self._gates, gate) and not is_a_repair:
                    verdict.record(gate, [f"{problem}; `fidelbpe rollback` may help"], f"gates.{gate}=false")
            verdict.notes.append(f"{problem}.")
            return
        is_same = self._ours.backend.data == earlier.backend.data
        compared, own_texts = self._compare(release, earlier)
        changed_ids = list(gates.id_failures(self._ours, earlier, version))
        verdict.earlier[version] = earlier
        verdict.previous = verdict.previous or {"version": version, "same_ids": not changed_ids, "texts": compared}
        if changed_ids:
            verdict.notes.append(f"Ids differ from {version}: a model trained with that release can't use this one.")
        if earlier.backend.has_all_bytes < self._ours.backend.has_all_bytes:
            verdict.notes.append(
                f"{version} is lossy, which saves it tokens, so this release need not match its counts."
            )
        if self._gates.keep_ids:
            verdict.record(f"every id of {version} keeps its meaning", changed_ids, "gates.keep_ids=false")
        if self._gates.regression:
            lossy = gates.lossy_failures(self._ours, earlier, version, forms.PROBES)
            verdict.record(f"it loses no text that {version} keeps", lossy, "gates.regression=false")
            self._check_regression(compared, version)
            self._face_better_ones(release, is_same)
        verdict.reason_to_hold = verdict.reason_to_hold or self._reason_to_hold(version, is_same, own_texts)

    def _face_better_ones(self, latest: Release, is_same: bool) -> None:
        withdrawn = latest.place.pointer().withdrawn
        for version, lead in latest.manifest.get("better", {}).items():
            # A lead past the margin was accepted on purpose, under a wider one.
            if lead > self._gates.margin or version in withdrawn:
                continue
            release = Release(latest.place, version)
            if is_same:
                self._verdict.better[version] = lead
            elif release.tokenizer:
                self._check_regression(self._compare(release, release.tokenizer)[0], version)
            else:
                self._verdict.notes.append(f"{version} was better than {latest.version}, but can't be read any more.")

    def _check_regression(self, compared: dict[str, Json], version: str) -> None:
        failures = gates.regression_failures(compared, version, self._gates.margin)
        gate = f"it is within {self._gates.margin:.1%} of {version} on every text"
        self._verdict.record(gate, failures, "gates.regression=false")
        if any(found["difference"]["estimate"] > found["allowance"] for found in compared.values()):
            self._verdict.better[version] = round(max(map(gates.shortfall, compared.values())), 5)

    def _reason_to_hold(self, version: str, is_same: bool, own_texts: list[Json]) -> str | None:
        if is_same and self._candidate.config.train.grow:
            return f"There is no new text to grow {version} from."
        least = self._gates.min_gain
        if least is not None and (gain := gates.gain(own_texts)) < least:
            return f"The candidate saves {gain:z.2%} of the tokens of {version}, under gates.min_gain = {least:g}."
        return None

    def _compare(self, release: Release, earlier: Tokenizer) -> tuple[dict[str, Json], list[Json]]:
        """The figures on this run's text and on the release's, which keeps another kind of corpus from passing.

        Also returns those on this run's text alone.
        """
        candidate = self._candidate
        theirs = evidence.read(catalog.records(candidate.out, candidate.config.name, release.version))
        sources = release.metrics.get("corpus", [])
        ours_bytes, their_bytes = (
            sum(one["bytes_out"] for one in some) for some in (candidate.metrics["corpus"], sources)
        )
        sizes = comparison.Sizes(ours_bytes, their_bytes)
        sample = self._own_sample.with_columns(earlier_saw=self._earlier_saw(release, theirs))
        compared = comparison.on_texts(self._ours, earlier, _by_group(sample, candidate.groups, ""), sizes)
        own_texts = list(compared.values())
        if theirs is None:
            self._verdict.notes.append(
                f"There is no record of the text of {release.version}, so its own tokens stand in."
            )
            letters = sum((Counter(source["scripts"]) for source in sources), Counter[str]())
            stand_ins = comparison.on_own_tokens(self._ours, earlier, letters, sizes)
            compared |= {f"{name} of {release.version}": found for name, found in stand_ins.items()}
        elif not theirs.sample.equals(candidate.evidence.sample):
            sample = theirs.sample.with_columns(
                candidate_saw=_saw(theirs.sample, candidate.evidence),
                earlier_saw=_saw(theirs.sample, theirs, exactly=True),
            )
            compared |= comparison.on_texts(
                self._ours, earlier, _by_group(sample, theirs.groups, f" of {release.version}"), sizes
            )
        return compared, own_texts

    @cached_property
    def _own_sample(self) -> pl.DataFrame:
        ours = self._candidate.evidence
        return ours.sample.with_columns(candidate_saw=_saw(ours.sample, ours, exactly=True))

    def _earlier_saw(self, release: Release, theirs: Evidence | None) -> pl.Series | pl.Expr:
        """Which lines of this run's sample the release trained on. Where that can't be known, it may have."""
        if theirs and theirs.sketches is not None:
            return _saw(self._own_sample, theirs)
        changes = provenance.differences(release.manifest.get("inputs", []), self._candidate.inputs)
        is_split_alike = release.manifest.get("split") == provenance.split_digest(self._candidate.config)
        if is_split_alike and not (changes["removed"] or changes["changed"]):
            return pl.col("candidate_saw")
        return pl.lit(True)


def _saw(sample: pl.DataFrame, trained: Evidence, exactly: bool = False) -> pl.Series:
    """Dedupe has already kept a run's own held-out text from having near copies in its training text."""
    return comparison.was_seen(sample, trained.fingerprints, None if exactly else trained.sketches)


def _by_group(sample: pl.DataFrame, names: list[str], suffix: str) -> list[comparison.Text]:
    groups = sample.group_by("group", maintain_order=True)
    return [comparison.Text(names[number] + suffix, lines) for (number,), lines in groups]
