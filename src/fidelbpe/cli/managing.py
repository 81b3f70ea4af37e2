"""The commands that look after a store: releases, rollback and gc."""

import json
from argparse import Namespace

from fidelbpe import storage
from fidelbpe.cli import terminal
from fidelbpe.corpus import audit
from fidelbpe.errors import InputError, suggestion
from fidelbpe.release import catalog, housekeeping
from fidelbpe.release.rollback import bring_destinations_into_line, roll_back
from fidelbpe.storage import manifests
from fidelbpe.text.markdown import Table

_COLUMNS = ("name", "version", "created", "recipe", "vocab_size", "status")


@terminal.reporting(with_bars=False)
def releases(args: Namespace) -> None:
    found = []
    for name in _names(args.out, args.name):
        home = catalog.home(args.out, name)
        pointer = manifests.pointer(home)
        catalog.warn_of_damage(home)
        statuses = dict.fromkeys(pointer.withdrawn, "withdrawn") | {str(pointer.version): "latest"}
        for version, manifest in catalog.versions(home).items():
            listed = manifest | {"status": statuses.get(version, "")}
            found.append({column: listed[column] for column in _COLUMNS})
    if args.json:
        print(json.dumps({"releases": found}, ensure_ascii=False))
    else:
        rows = [list(map(str, release.values())) for release in found]
        terminal.show(terminal.console(stderr=False), [Table(f"Releases in {args.out}", _COLUMNS, rows)])


@terminal.reporting(with_bars=False)
def rollback(args: Namespace) -> None:
    [name] = _names(args.out, args.name)
    out = storage.absolute(args.out)
    print(f"The latest {name} is now {roll_back(out, name, args.version)}.")
    catalog.warn_of_damage(catalog.home(out, name))
    for destination in bring_destinations_into_line(out, name):
        print(f"So it is at {destination}.")


@terminal.reporting(with_bars=False)
def gc(args: Namespace) -> None:
    if args.keep_last < 0:
        raise InputError("--keep-last can't be negative.")
    if not storage.kind(args.out):
        raise InputError(f"There is no store at {args.out}. Name it with --out.")
    for name in catalog.names(args.out):
        catalog.warn_of_damage(catalog.home(args.out, name))
    freed = housekeeping.collect(storage.absolute(args.out), args.keep_last, args.dry_run)
    for key, size in freed.items():
        print(f"{audit.size(size):>10}  {key}")
    print(f"{'Would free' if args.dry_run else 'Freed'} {len(freed):,} checkpoints, {audit.size(sum(freed.values()))}.")


def _names(out: str, wanted: str | None) -> list[str]:
    names = catalog.names(out)
    if not names:
        raise InputError(f"There are no releases in {out}. Name the store with --out.")
    if wanted and wanted not in names:
        raise InputError(f"There is no release named '{wanted}'. {suggestion(wanted, names)}")
    return [wanted] if wanted else names
