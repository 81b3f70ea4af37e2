"""Freeing the checkpoints that no kept release and no running flow needs. Releases are never touched."""

import re
from collections import defaultdict
from collections.abc import Iterable

from fidelbpe import storage
from fidelbpe.release import catalog
from fidelbpe.storage import leases, manifests, versioned
from fidelbpe.storage.checkpoints import KEY_PATTERN, MANIFEST, Checkpoint
from fidelbpe.storage.urls import join

_NEEDS_FILE = "checkpoints.json"


def record_needs(store: str, *, name: str, version: str, keys: Iterable[str]) -> None:
    """Say which checkpoints a release was made from."""
    versioned.write(catalog.records(store, name, version, _NEEDS_FILE), {"keys": sorted(keys)})


def collect(store: str, keep_last: int, *, dry_run: bool) -> dict[str, int]:
    """Remove the checkpoints that nothing needs, and return the bytes of each by its key.

    Needed are those of each name's latest release and its `keep_last` newest, and those that a running flow has leased.
    """
    checkpoints = _file_sizes_by_key(store)
    # Leases first: a run that ends meanwhile has recorded its release's needs before it drops its lease.
    needed = leases.leased_keys(store)
    needed |= _needed_by_releases(store, keep_last)

    freed = {}
    for key, file_sizes in sorted(checkpoints.items()):
        if key not in needed:
            # A flow may have claimed it since the last look.
            needed |= leases.leased_keys(store)
        if key in needed:
            continue
        freed[key] = sum(file_sizes.values())
        if not dry_run:
            _remove(Checkpoint(store, key), file_sizes)
    if not dry_run:
        leases.end_lapsed(store)
    return freed


def _file_sizes_by_key(store: str) -> dict[str, dict[str, int]]:
    sizes: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for path, size in storage.sizes(join(store, "checkpoints")).items():
        # A checkpoint's file is at KEY/NAME. Anything else in the folder is not ours to remove.
        key, _, name = path.partition("/")
        if name and re.fullmatch(KEY_PATTERN, key):
            sizes[key][name] = size
    return sizes


def _needed_by_releases(store: str, keep_last: int) -> set[str]:
    keys: set[str] = set()
    for name in catalog.names(store):
        for version in _kept_versions(catalog.home(store, name), keep_last):
            needs = versioned.read_if_sound(catalog.records(store, name, version, _NEEDS_FILE))
            if needs:
                keys.update(needs["keys"])
    return keys


def _kept_versions(home: str, keep_last: int) -> set[str]:
    newest_first = list(reversed(catalog.versions(home)))
    kept = set(newest_first[:keep_last])
    # After a rollback, the latest may be older than all of those.
    latest = manifests.latest(home)
    if latest:
        kept.add(latest)
    return kept


def _remove(checkpoint: Checkpoint, file_names: Iterable[str]) -> None:
    """The manifest goes first, so that what is half removed no longer counts as a checkpoint."""
    storage.remove(join(checkpoint.folder, MANIFEST))
    for name in file_names:
        if name != MANIFEST:
            storage.remove(join(checkpoint.folder, name))
    storage.remove(checkpoint.folder)
