"""Measuring a candidate against the releases that are being served. The gates then judge what is found here."""

from functools import cached_property

import polars as pl

from fidelbpe.evaluation import comparison, gates
from fidelbpe.evaluation.comparison import TokenizerPair
from fidelbpe.evaluation.gates import BetterRelease, ChangedIds, Comparison, DamagedIncumbent, Examination, Incumbent
from fidelbpe.evaluation.metrics import TextComparison
from fidelbpe.release import catalog, evidence, provenance
from fidelbpe.release.candidate import Candidate, losses
from fidelbpe.release.evidence import Evidence
from fidelbpe.release.served import Release
from fidelbpe.text.bytelevel import readable
from fidelbpe.tokenizer import Tokenizer, forms


def examine(candidate: Candidate, served: list[Release]) -> Examination:
    examiner = _Examiner(candidate)
    return Examination(
        scoreboard=candidate.metrics.tokenizers,
        incumbents=[examiner.incumbent(release) for release in served],
        broken_forms=candidate.bundle.broken,
        lost_probes=lost_probes(candidate.tokenizer),
        is_lossy_by_design=bool(losses(candidate.config)),
        is_growing=candidate.config.train.grow > 0,
    )


def lost_probes(tokenizer: Tokenizer) -> list[str]:
    """A *probe* is a text that is hard to get back unchanged. These are the ones that the tokenizer changes."""
    return [probe for probe in forms.PROBES if tokenizer.decode(tokenizer.encode(probe)) != probe]


def _changed_ids(candidate: Tokenizer, earlier: Tokenizer) -> ChangedIds | None:
    """The earlier tokenizer's ids that mean another token in the candidate. None if every id keeps its token."""
    old = earlier.backend
    new = candidate.backend
    changed = [token_id for token_id in range(old.size) if old.spelling(token_id) != new.spelling(token_id)]
    if not changed:
        return None
    first_token = readable(old.token(changed[0]))
    return ChangedIds(count=len(changed), out_of=old.size, first_id=changed[0], first_token=first_token)


class _Examiner:
    def __init__(self, candidate: Candidate) -> None:
        self._candidate = candidate

    def incumbent(self, release: Release) -> Incumbent | DamagedIncumbent:
        """How the candidate compares with an *incumbent*, a release that it would replace."""
        ours = self._candidate.tokenizer
        earlier = release.tokenizer
        if earlier is None:
            # Its files can't be read, but its version ends in the start of its identity, as v2-816f2c64 does.
            is_this_candidate = release.version.endswith(catalog.short_identity(self._candidate.identity))
            return DamagedIncumbent(release.address, is_this_candidate=is_this_candidate)
        is_same = ours.backend.data == earlier.backend.data
        return Incumbent(
            version=release.version,
            comparison=self._compare(release, earlier),
            is_same_tokenizer=is_same,
            changed_ids=_changed_ids(ours, earlier),
            is_lossless=not lost_probes(earlier),
            lacks_bytes_that_we_have=ours.backend.has_all_bytes and not earlier.backend.has_all_bytes,
            better_releases=self._better_releases(release, is_same_tokenizer=is_same),
        )

    def _better_releases(self, latest: Release, *, is_same_tokenizer: bool) -> list[BetterRelease]:
        """The older releases that beat the latest, each by its `lead`, as the latest's manifest lists them.

        The candidate must face them too, or many small losses, each within the margin, could add up to a large one.
        """
        if latest.manifest is None:
            return []
        withdrawn = latest.place.pointer().withdrawn
        better_releases = []
        for version, lead in latest.manifest.better.items():
            if version in withdrawn or not gates.must_be_faced(lead, self._candidate.config.gates):
                continue
            release = Release(latest.place, version)
            compared = None
            if not is_same_tokenizer and release.tokenizer:
                compared = self._compare(release, release.tokenizer)
            better_releases.append(BetterRelease(version, lead, compared))
        return better_releases

    def _compare(self, release: Release, earlier: Tokenizer) -> Comparison:
        """Measure both tokenizers on this run's sample, and then on the sample that the release was measured on.

        A tokenizer does better on text that it trained on, so each line is marked `candidate_saw` and `earlier_saw`.
        """
        candidate = self._candidate
        their_corpus = release.recorded_corpus()
        pair = TokenizerPair(
            candidate=candidate.tokenizer,
            earlier=earlier,
            candidate_bytes=sum(source.bytes_out for source in candidate.metrics.corpus),
            earlier_bytes=their_corpus.size,
        )
        theirs = evidence.read(catalog.records(candidate.store, candidate.name, release.version))
        our_sample = self._our_sample.with_columns(earlier_saw=self._earlier_saw(release, theirs))
        on_our_texts = _on_each_group(pair, our_sample, candidate.group_names)

        if theirs is None:
            # The release's sample is lost, so its most frequent tokens stand in for its text.
            on_their_texts = comparison.on_own_tokens(pair, their_corpus.letters)
        elif theirs.sample.equals(candidate.evidence.sample):
            on_their_texts = {}  # It is the same sample, which was measured above.
        else:
            their_sample = theirs.sample.with_columns(
                candidate_saw=_seen_by(candidate.evidence, theirs.sample),
                earlier_saw=_seen_in_own_sample(theirs),
            )
            on_their_texts = _on_each_group(pair, their_sample, theirs.groups)
        named = {f"{text_name} of {release.version}": compared for text_name, compared in on_their_texts.items()}
        return Comparison(on_our_texts, on_their_texts=named, has_their_text=theirs is not None)

    @cached_property
    def _our_sample(self) -> pl.DataFrame:
        ours = self._candidate.evidence
        return ours.sample.with_columns(candidate_saw=_seen_in_own_sample(ours))

    def _earlier_saw(self, release: Release, theirs: Evidence | None) -> pl.Series | pl.Expr:
        """Which lines of this run's sample the release trained on. Where that can't be known, it may have seen all."""
        if theirs and theirs.sketches is not None:
            return _seen_by(theirs, self._our_sample)

        # With no record of the release's text, it can only be inferred from its input files and its settings.
        changes = provenance.differences(release.inputs, self._candidate.inputs)
        has_all_its_files = not (changes.removed or changes.changed)
        their_split = release.manifest.split if release.manifest else None
        holds_out_alike = their_split == provenance.split_digest(self._candidate.config)
        if has_all_its_files and holds_out_alike:
            # Then what this run holds out was held out from the release too.
            return pl.col("candidate_saw")
        return pl.lit(True)


def _seen_by(trained: Evidence, sample: pl.DataFrame) -> pl.Series:
    return comparison.was_seen(sample, trained.fingerprints, trained.sketches)


def _seen_in_own_sample(trained: Evidence) -> pl.Series:
    """Sketches are not needed, since dedupe has kept a run's held-out text free of near copies of its training text."""
    return comparison.was_seen(trained.sample, trained.fingerprints, sketches=None)


def _on_each_group(pair: TokenizerPair, sample: pl.DataFrame, names: list[str]) -> dict[str, TextComparison]:
    """A comparison for each group of the sample, by its name. A group is the lines of one subset or evaluation file."""
    comparisons = {}
    for (group_number,), lines in sample.group_by("group", maintain_order=True):
        comparisons[names[group_number]] = comparison.on_text(pair, lines)
    return comparisons
