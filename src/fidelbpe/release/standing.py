"""Where a candidate stands among the releases of its name: which one it already is, or which it would be."""

from fidelbpe.release import catalog, served
from fidelbpe.release.candidate import Candidate
from fidelbpe.release.decision import Standing
from fidelbpe.release.places import Folder, Place
from fidelbpe.release.served import Release
from fidelbpe.storage import manifests
from fidelbpe.storage.manifests import Pointer


def standing_of(
    candidate: Candidate, *, store: Folder, pointer: Pointer, destinations: list[Place], releases: list[Release]
) -> Standing:
    """`pointer` is the store's, and `releases` are those that are being served."""
    all_places = [store, *destinations]
    withdrawn = served.withdrawn_at(all_places)
    taken = list(withdrawn)
    for place in all_places:
        taken += place.versions()
    reusable = [version for version in taken if version not in withdrawn and _is_newest(version, among=releases)]

    withdrawn_version = served.withdrawn_version(candidate.model.file.sha256, all_places)
    stored_version = _stored_version(candidate, store, reusable)
    return Standing(
        version=withdrawn_version or stored_version or _new_version(candidate, store, taken=taken, reusable=reusable),
        is_stored=stored_version is not None,
        pointer=pointer,
        served=[release.version for release in releases],
        is_withdrawn=withdrawn_version is not None,
    )


def _is_newest(version: str, *, among: list[Release]) -> bool:
    """Going back to an older tokenizer makes a new release, whose manifest can list the ones that beat it since."""
    for release in among:
        if release.version != version and manifests.number(release.version) >= manifests.number(version):
            return False
    return True


def _stored_version(candidate: Candidate, store: Folder, reusable: list[str]) -> str | None:
    """The version of an undamaged release in the store that the candidate already is, if there is one."""
    for version, manifest in catalog.versions(store.label).items():
        if version in reusable and manifest.identity == candidate.identity and store.has_whole(version):
            return version
    return None


def _new_version(candidate: Candidate, store: Folder, *, taken: list[str], reusable: list[str]) -> str:
    """The next version after all those in the store and at the destinations, which other stores may publish to."""
    in_store = store.versions()
    for version in reusable:
        # If another store has published this very candidate, it keeps the version that it got there.
        is_this_candidate = version.endswith(catalog.short_identity(candidate.identity))
        if is_this_candidate and version not in in_store:
            return version
    return catalog.next_version(taken, candidate.identity)
