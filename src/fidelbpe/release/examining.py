"""Measuring a candidate against the releases that are being served. The gates then judge what is found here."""

from collections.abc import Sequence

from fidelbpe.evaluation import comparison, gates
from fidelbpe.evaluation.comparison import FairText
from fidelbpe.evaluation.gates import BetterRelease, ChangedIds, Comparison, DamagedIncumbent, Examination, Incumbent
from fidelbpe.evaluation.metrics import TextComparison, are_equal_in_size
from fidelbpe.release import catalog, fair_texts, provenance, served
from fidelbpe.release.candidate import Candidate, losses
from fidelbpe.release.places import Place
from fidelbpe.release.served import Release
from fidelbpe.text.bytelevel import readable
from fidelbpe.tokenizer import Tokenizer, forms


def examine(candidate: Candidate, releases: Sequence[Release], places: Sequence[Place]) -> Examination:
    """`releases` are those that are being served, and `places` are the store and the destinations."""
    return Examination(
        scoreboard=candidate.metrics.tokenizers,
        incumbents=[_incumbent(candidate, release, places) for release in releases],
        broken_forms=candidate.bundle.broken,
        lost_probes=lost_probes(candidate.tokenizer),
        is_lossy_by_design=bool(losses(candidate.config)),
        is_growing=candidate.growth is not None,
    )


def lost_probes(tokenizer: Tokenizer) -> list[str]:
    """A *probe* is a text that is hard to get back unchanged. These are the ones that the tokenizer changes."""
    return [probe for probe in forms.PROBES if tokenizer.decode(tokenizer.encode(probe)) != probe]


def changed_ids(candidate: Tokenizer, earlier: Tokenizer) -> ChangedIds | None:
    """The earlier tokenizer's ids that mean another token in the candidate. None if every id keeps its token."""
    old = earlier.backend
    new = candidate.backend
    changed = [token_id for token_id in range(old.size) if old.spelling(token_id) != new.spelling(token_id)]
    if not changed:
        return None
    first_token = readable(old.token(changed[0]))
    return ChangedIds(count=len(changed), out_of=old.size, first_id=changed[0], first_token=first_token)


def _incumbent(candidate: Candidate, release: Release, places: Sequence[Place]) -> Incumbent | DamagedIncumbent:
    """How the candidate compares with an *incumbent*, a release that it would replace."""
    ours = candidate.tokenizer
    earlier = release.tokenizer
    if earlier is None:
        # Its files can't be read, but its version ends in the start of its identity, as v2-816f2c64 does.
        is_this_candidate = release.version.endswith(catalog.short_identity(candidate.identity))
        return DamagedIncumbent(release.version, release.address, is_this_candidate=is_this_candidate)

    is_same = ours.backend.data == earlier.backend.data
    cannot_be_worse = is_same or candidate.grew_from(release.version)
    return Incumbent(
        version=release.version,
        comparison=_compare(candidate, release, earlier),
        is_same_tokenizer=is_same,
        cannot_be_worse=cannot_be_worse,
        came_meanwhile=candidate.growth is not None and release.version not in candidate.growth.served,
        changed_ids=changed_ids(ours, earlier),
        is_lossless=not lost_probes(earlier),
        is_our_lossy_twin=_is_lossy_twin(candidate, release, earlier),
        is_overtaken=_is_overtaken(candidate, release, store=places[0]),
        better_releases=_better_releases(candidate, release, places, needs_comparing=not cannot_be_worse),
    )


def _is_overtaken(candidate: Candidate, release: Release, *, store: Place) -> bool:
    """Whether it is the store's latest, and the candidate grew from another that a destination serves instead."""
    growth = candidate.growth
    return growth is not None and growth.base not in (None, release.version) and release.place == store


def _is_lossy_twin(candidate: Candidate, release: Release, earlier: Tokenizer) -> bool:
    """Whether the release saves tokens on most lines by what it loses, but is no larger and has the same text."""
    ours = candidate.tokenizer
    if not _loses_more(earlier, than=ours):
        return False
    # One with no ids for bytes has that many more for words, which saves it tokens even where it loses nothing.
    has_all_bytes = earlier.backend.has_all_bytes
    if has_all_bytes and comparison.given_back(FairText(candidate.lines, "both"), earlier):
        return False

    has_no_other_files = provenance.digests_of(candidate.inputs) <= provenance.digests_of(release.inputs)
    has_same_text = has_no_other_files and fair_texts.has_all_its_text(candidate, release)
    our_size = _ordinary_tokens(ours)
    their_size = _ordinary_tokens(earlier)
    return has_same_text and (their_size <= our_size or are_equal_in_size(our_size, their_size))


def _loses_more(tokenizer: Tokenizer, *, than: Tokenizer) -> bool:
    lacks_bytes = than.backend.has_all_bytes and not tokenizer.backend.has_all_bytes
    return lacks_bytes or set(lost_probes(than)) < set(lost_probes(tokenizer))


def _ordinary_tokens(tokenizer: Tokenizer) -> int:
    return tokenizer.vocab_size - len(tokenizer.backend.specials)


def _better_releases(
    candidate: Candidate, latest: Release, places: Sequence[Place], *, needs_comparing: bool
) -> list[BetterRelease]:
    """The older releases that beat the latest, each by its `lead`, as the latest's manifest lists them.

    The candidate must face them too, or many small losses, each within the margin, could add up to a large one.
    """
    if latest.manifest is None:
        return []
    withdrawn = served.withdrawn_at(places)
    better_releases = []
    for version, lead in latest.manifest.better.items():
        if version in withdrawn or not gates.must_be_faced(lead, candidate.config.gates):
            continue
        compared = _compare_with_version(candidate, version, places) if needs_comparing else None
        better_releases.append(BetterRelease(version, lead, compared))
    return better_releases


def _compare_with_version(candidate: Candidate, version: str, places: Sequence[Place]) -> Comparison | None:
    """None if no place has that release in a state to be read."""
    for place in places:
        release = Release(place, version)
        if version in place.versions() and release.tokenizer:
            return _compare(candidate, release, release.tokenizer)
    return None


def _compare(candidate: Candidate, release: Release, earlier: Tokenizer) -> Comparison:
    """Measure both tokenizers on this run's text, and on the release's."""
    saves_by_losing = earlier.backend.has_all_bytes and _loses_more(earlier, than=candidate.tokenizer)

    def on_each(texts: dict[str, FairText]) -> dict[str, TextComparison]:
        comparisons = {}
        for name, text in texts.items():
            if saves_by_losing:
                text = comparison.given_back(text, earlier) or text
            comparisons[name] = comparison.compare(text, candidate=candidate.tokenizer, earlier=earlier)
        return comparisons

    texts = fair_texts.find(candidate, release)
    return Comparison(on_each(texts.ours), on_their_texts=on_each(texts.theirs), covers_their_text=texts.covers_theirs)
