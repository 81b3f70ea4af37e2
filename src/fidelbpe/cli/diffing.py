"""The command `diff`."""

import json
from argparse import Namespace

from fidelbpe.cli import terminal
from fidelbpe.release import diffing
from fidelbpe.text.markdown import Table

_SHOWN = 12


def diff(args: Namespace) -> None:
    found = diffing.diff(args.old, args.new)
    if args.json:
        print(json.dumps(found, ensure_ascii=False))
        return
    added, removed, moved = found["added"], found["removed"], found["moved"]
    screen, kept = terminal.console(stderr=False), len(found["id_map"]) - len(moved)
    counts = (
        f"{kept:,} tokens keep their ids, {len(moved):,} moved, {len(added):,} were added and {len(removed):,} removed."
    )
    terminal.say(screen, counts, "bold")
    if moved or removed:
        terminal.say(screen, "A model trained with the old one can't use the new one. --json gives the map of ids.")
    settings, inputs = found["settings"] or {}, found["inputs"] or {}
    tables = [
        Table("Added", ("Id", "Token"), [(str(one["id"]), f"[{one['token']}]") for one in added]),
        Table("Removed", ("Id", "Token"), [(str(one["id"]), f"[{one['token']}]") for one in removed]),
        Table(
            "Moved",
            ("From", "To", "Token"),
            [(str(one["old_id"]), str(one["new_id"]), f"[{one['token']}]") for one in moved],
        ),
        Table("Inputs", ("File", "Was"), [(name, kind) for kind, names in inputs.items() for name in names]),
    ]
    changes = [
        (key, *(json.dumps(value, ensure_ascii=False) for value in both.values())) for key, both in settings.items()
    ]
    tables = [*map(_first_rows, tables), Table("Settings", ("Key", "Old", "New"), changes)]
    terminal.show(screen, [table for table in tables if table.rows])
    if found["inputs"] is None:
        terminal.say(screen, "The inputs can't be compared, since they are not recorded for both.", "dim")


def _first_rows(table: Table) -> Table:
    if len(table.rows) <= _SHOWN:
        return table
    return Table(f"{table.title}, the first {_SHOWN} of {len(table.rows):,}", table.header, table.rows[:_SHOWN])
