"""The commands that look after a store: releases, rollback and gc."""

import json
from argparse import Namespace
from dataclasses import asdict, astuple, dataclass, fields

from rich import filesize

from fidelbpe import storage
from fidelbpe.cli import terminal
from fidelbpe.errors import InputError, suggestion
from fidelbpe.release import catalog, housekeeping
from fidelbpe.release.rollback import roll_back
from fidelbpe.storage import manifests
from fidelbpe.storage.manifests import Pointer
from fidelbpe.text.markdown import Table


@dataclass(frozen=True)
class _ListedRelease:
    """The fields are the columns of `releases`, and the keys of its `--json`."""

    name: str
    version: str
    created: str
    recipe: str
    vocab_size: int
    status: str


@terminal.reporting(with_bars=False)
def releases(args: Namespace) -> None:
    listed = []
    for name in _names(args.out, wanted=args.name):
        home = catalog.home(args.out, name)
        pointer = manifests.pointer(home)
        catalog.warn_of_damage(home)
        for version, manifest in catalog.versions(home).items():
            release = _ListedRelease(
                name=manifest.name,
                version=manifest.version,
                created=manifest.created,
                recipe=manifest.recipe,
                vocab_size=manifest.vocab_size,
                status=_status(version, pointer),
            )
            listed.append(release)

    if args.json:
        documents = [asdict(release) for release in listed]
        print(json.dumps({"releases": documents}, ensure_ascii=False))
        return
    rows = []
    for release in listed:
        rows.append([str(value) for value in astuple(release)])
    header = [field.name for field in fields(_ListedRelease)]
    table = Table(f"Releases in {args.out}", header, rows)
    terminal.show(terminal.console(stderr=False), [table])


def _status(version: str, pointer: Pointer) -> str:
    if version == pointer.version:
        return "latest"
    if version in pointer.withdrawn:
        return "withdrawn"
    return ""


@terminal.reporting(with_bars=False)
def rollback(args: Namespace) -> None:
    [name] = _names(args.out, wanted=args.name)
    store = storage.absolute(args.out)
    for sentence in roll_back(store, name, wanted=args.version):
        print(sentence, flush=True)
    catalog.warn_of_damage(catalog.home(store, name))


@terminal.reporting(with_bars=False)
def gc(args: Namespace) -> None:
    if args.keep_last < 0:
        raise InputError("--keep-last can't be negative.")
    if not storage.kind(args.out):
        raise InputError(f"There is no store at {args.out}. Name it with --out.")
    for name in catalog.names(args.out):
        catalog.warn_of_damage(catalog.home(args.out, name))

    freed = housekeeping.collect(storage.absolute(args.out), args.keep_last, dry_run=args.dry_run)
    for key, size in freed.items():
        print(f"{filesize.decimal(size):>10}  {key}")
    verb = "Would free" if args.dry_run else "Freed"
    total = filesize.decimal(sum(freed.values()))
    print(f"{verb} {len(freed):,} checkpoints, {total}.")


def _names(store: str, *, wanted: str | None) -> list[str]:
    """The name that was asked for, or else all that the store has."""
    names = catalog.names(store)
    if not names:
        raise InputError(f"There are no releases in {store}. Name the store with --out.")
    if not wanted:
        return names
    if wanted not in names:
        raise InputError(f"There is no release named '{wanted}'. {suggestion(wanted, names)}")
    return [wanted]
