"""Freeing the checkpoints that no kept release and no running flow needs. Releases are never touched."""

import re
import time
from collections import defaultdict

from fidelbpe import storage
from fidelbpe.release import catalog, records
from fidelbpe.urls import join

_KEY = r"[a-z]+-[0-9a-f]{32}"


def collect(out: str, keep_last: int, dry_run: bool) -> dict[str, int]:
    """The size of each checkpoint freed. The latest release of a name is kept whatever its age."""
    root = join(out, "checkpoints")
    found: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for path, size in storage.sizes(root).items():
        key, _, name = path.partition("/")
        if name and re.fullmatch(_KEY, key):
            found[key][name] = size
    # Leases first: a run that ends meanwhile has recorded its release's needs before it drops its lease.
    needed = _leased(out) | _released(out, keep_last)
    freed = {}
    for key, files in sorted(found.items()):
        if key in needed or key in (needed := needed | _leased(out)):
            continue
        freed[key] = sum(files.values())
        if not dry_run:
            for name in sorted(files, key=lambda name: name != catalog.MANIFEST):
                storage.remove(join(root, key, name))
            storage.remove(join(root, key))
    for place, lease in records.leases(out).items():
        if lease["until"] < time.time() and not dry_run:
            storage.remove(place)
    return freed


def _leased(out: str) -> set[str]:
    return {key for lease in records.leases(out).values() if lease["until"] >= time.time() for key in lease["keys"]}


def _released(out: str, keep_last: int) -> set[str]:
    keys: set[str] = set()
    for name in catalog.names(out):
        home = catalog.home(out, name)
        for version in {*list(catalog.versions(home))[::-1][:keep_last], catalog.latest(home)}:
            keys.update(records.read_needs(out, name, version) if version else ())
    return keys
