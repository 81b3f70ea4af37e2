"""Finding the text on which a candidate can be compared with a release: what both have seen, or neither has."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fidelbpe.corpus.dedupe import held_out
from fidelbpe.evaluation import comparison, samples
from fidelbpe.evaluation.comparison import FairText
from fidelbpe.release import catalog, evidence, provenance
from fidelbpe.release.candidate import Candidate
from fidelbpe.release.evidence import Evidence
from fidelbpe.release.served import Release

_UNKNOWN = pl.lit(None, pl.Boolean)


@dataclass(frozen=True)
class FairTexts:
    """Each is by its name. A text is the lines of one subset or evaluation file."""

    ours: dict[str, FairText]
    theirs: dict[str, FairText]  # Those of the release's texts that are not just ours again.
    covers_theirs: bool  # Whether every text of the release's is among the two.


def find(candidate: Candidate, release: Release) -> FairTexts:
    record = evidence.read(catalog.records(candidate.store, candidate.name, release.version))
    our_lines = _our_lines(candidate, release, record)
    ours = _by_group(our_lines, candidate.group_names)

    recorded: dict[str, FairText | None] = {}
    if record:
        their_lines = _their_lines(candidate, release, record)
        for name, text in _by_group(their_lines, record.groups).items():
            recorded[name] = _balanced(text, our_lines, candidate, record) if text else None
    covers_theirs = bool(recorded) and all(recorded.values())

    # Where its records don't help, we may have its text ourselves.
    in_their_files = {}
    if not covers_theirs and has_all_its_text(candidate, release):
        in_their_files = _by_group(our_lines.filter(_is_from_its_files(release)), candidate.group_names)
        covers_theirs = bool(in_their_files) and all(in_their_files.values())

    fair_ours = {name: text for name, text in ours.items() if text}
    fair_theirs: dict[str, FairText] = {}
    for name, text in [*recorded.items(), *in_their_files.items()]:
        if text and not any(_is_same(text, our_text) for our_text in fair_ours.values()):
            fair_theirs.setdefault(f"{name} of {release.version}", text)
    return FairTexts(fair_ours, fair_theirs, covers_theirs)


def _our_lines(candidate: Candidate, release: Release, record: Evidence | None) -> pl.DataFrame:
    lines = candidate.lines
    # Without sketches, a near copy of the release's training text would pass for new.
    if record and record.sketches is not None:
        lines = lines.with_columns(earlier_saw=record.has_seen(lines))
    else:
        lines = lines.with_columns(earlier_saw=_inferred_as_seen(candidate, release))
    lines = lines.with_columns(candidate_saw=pl.col("is_trained_on"))
    return _through_its_base(lines) if candidate.grew_from(release.version) else lines


def _their_lines(candidate: Candidate, release: Release, record: Evidence) -> pl.DataFrame:
    lines = record.lines()
    lines = lines.with_columns(candidate_saw=candidate.evidence.has_seen(lines), earlier_saw=pl.col("is_trained_on"))
    return _through_its_base(lines) if candidate.grew_from(release.version) else lines


def _balanced(theirs: FairText, our_lines: pl.DataFrame, candidate: Candidate, record: Evidence) -> FairText:
    """Where we have seen only near copies of the release's lines, as many of our copies join them.

    Each tokenizer has learned what sets its own copies apart, such as the date of a crawl. So neither's are fair alone.
    """
    if theirs.seen_by == "neither":
        return theirs
    their_near_copies = theirs.lines.filter(~candidate.evidence.has_seen_exactly(theirs.lines))
    seen_by_both = our_lines.filter(pl.col("candidate_saw") & pl.col("earlier_saw"))
    our_near_copies = seen_by_both.filter(~record.has_seen_exactly(seen_by_both))
    lines = pl.concat([theirs.lines, our_near_copies.head(len(their_near_copies))], how="diagonal")
    return FairText(lines, "both")


def _through_its_base(lines: pl.DataFrame) -> pl.DataFrame:
    """A grown tokenizer has seen all that its base has. So what it holds out is fair, whatever the base saw."""
    earlier_saw = pl.col("earlier_saw").fill_null(False)
    return lines.with_columns(candidate_saw=pl.col("candidate_saw") | earlier_saw, earlier_saw=earlier_saw)


def _inferred_as_seen(candidate: Candidate, release: Release) -> pl.Expr:
    """Which of our lines the release trained on, as far as its list of inputs and its settings tell."""
    if not has_all_its_text(candidate, release):
        return _UNKNOWN  # Any line may have been in a file that is gone or has changed.
    lines = candidate.lines
    is_from_its_files = _is_from_its_files(release)

    assert release.manifest and release.config, "they list its files, and say how it read them"
    if release.manifest.split == provenance.split_digest(candidate.config):
        # It held out the same documents of those files as this run does.
        return is_from_its_files & pl.col("is_trained_on")

    draws = pl.Series(held_out.draws(lines["document"].to_numpy(), release.config.seed))
    was_surely_not_held_out = draws >= max(release.config.dedupe.heldout, held_out.SHARE_OF_OPENINGS)
    in_its_files = pl.when(was_surely_not_held_out).then(True).otherwise(_UNKNOWN)
    return pl.when(is_from_its_files).then(in_its_files).otherwise(False)


def has_all_its_text(candidate: Candidate, release: Release) -> bool:
    """Whether the candidate has each of the release's files, and reads it as the release did."""
    if not release.inputs or release.config is None:
        return False
    has_its_files = provenance.digests_of(release.inputs) <= provenance.digests_of(candidate.inputs)
    return has_its_files and provenance.reads_alike(candidate.config, release.config)


def _is_from_its_files(release: Release) -> pl.Expr:
    short_digests = provenance.short_digests_of(release.inputs)
    return pl.col("file").is_in(short_digests).fill_null(False)  # An evaluation file's lines have no `file`.


def _by_group(lines: pl.DataFrame, names: Sequence[str]) -> dict[str, FairText | None]:
    """The fair part of each group that has lines."""
    texts = {}
    for (number,), group in lines.sort("group", maintain_order=True).group_by("group", maintain_order=True):
        text = comparison.fair_text(group)
        is_training_text = text is not None and text.seen_by == "both"
        name = samples.as_training_text(names[number]) if is_training_text else names[number]
        texts[name] = text
    return texts


def _is_same(text: FairText, other_text: FairText) -> bool:
    return set(text.lines["text"]) == set(other_text.lines["text"])
