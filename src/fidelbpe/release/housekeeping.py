"""Freeing the checkpoints that no kept release and no running flow needs. Releases are never touched."""

import re
from collections import defaultdict
from collections.abc import Iterable

from fidelbpe import storage
from fidelbpe.release import catalog
from fidelbpe.storage import leases, manifests, versioned
from fidelbpe.storage.checkpoints import KEY_PATTERN, MANIFEST
from fidelbpe.storage.urls import join

_NEEDS_FILE = "checkpoints.json"


def record_needs(out: str, name: str, version: str, keys: Iterable[str]) -> None:
    """Say which checkpoints a release was made from."""
    versioned.write(catalog.records(out, name, version, _NEEDS_FILE), {"keys": sorted(keys)})


def collect(out: str, keep_last: int, dry_run: bool) -> dict[str, int]:
    """The size of each checkpoint freed. The latest release of a name is kept whatever its age."""
    root = join(out, "checkpoints")
    found: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for path, size in storage.sizes(root).items():
        key, _, name = path.partition("/")
        if name and re.fullmatch(KEY_PATTERN, key):
            found[key][name] = size
    # Leases first: a run that ends meanwhile has recorded its release's needs before it drops its lease.
    needed = leases.leased_keys(out) | _released(out, keep_last)
    freed = {}
    for key, files in sorted(found.items()):
        if key in needed or key in (needed := needed | leases.leased_keys(out)):
            continue
        freed[key] = sum(files.values())
        if not dry_run:
            for name in sorted(files, key=lambda name: name != MANIFEST):
                storage.remove(join(root, key, name))
            storage.remove(join(root, key))
    if not dry_run:
        leases.end_lapsed(out)
    return freed


def _released(out: str, keep_last: int) -> set[str]:
    keys: set[str] = set()
    for name in catalog.names(out):
        home = catalog.home(out, name)
        for version in {*list(catalog.versions(home))[::-1][:keep_last], manifests.latest(home)}:
            needs = version and versioned.read_if_sound(catalog.records(out, name, version, _NEEDS_FILE))
            keys.update(needs["keys"] if needs else ())
    return keys
