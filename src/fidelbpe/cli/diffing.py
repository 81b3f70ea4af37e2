"""The command `diff`."""

import json
from argparse import Namespace

from fidelbpe.cli import terminal
from fidelbpe.release import diffing
from fidelbpe.release.diffing import Diff, MovedToken, NumberedToken, SettingChange
from fidelbpe.text.markdown import Table

_ROWS_SHOWN = 12


def diff(args: Namespace) -> None:
    differences = diffing.diff(args.old, args.new)
    if args.json:
        print(_as_json(differences))
        return

    screen = terminal.console(stderr=False)
    terminal.say(screen, _headline(differences), "bold")
    if differences["moved"] or differences["removed"]:
        terminal.say(screen, "A model trained with the old one can't use the new one. --json gives the map of ids.")
    terminal.show(screen, _tables(differences))
    if differences["inputs"] is None:
        terminal.say(screen, "The inputs can't be compared, since they are not recorded for both.", "dim")


def _headline(differences: Diff) -> str:
    added = len(differences["added"])
    removed = len(differences["removed"])
    moved = len(differences["moved"])
    in_both = len(differences["id_map"])
    kept = in_both - moved
    return f"{kept:,} tokens keep their ids, {moved:,} moved, {added:,} were added and {removed:,} removed."


def _tables(differences: Diff) -> list[Table]:
    long_tables = [
        _tokens_table("Added", differences["added"]),
        _tokens_table("Removed", differences["removed"]),
        _moves_table(differences["moved"]),
        _inputs_table(differences["inputs"] or {}),
    ]
    tables = [_shortened(table) for table in long_tables]
    tables.append(_settings_table(differences["settings"] or {}))
    return [table for table in tables if table.rows]


def _tokens_table(title: str, tokens: list[NumberedToken]) -> Table:
    rows = [(str(entry["id"]), f"[{entry['token']}]") for entry in tokens]
    return Table(title, ("Id", "Token"), rows)


def _moves_table(moves: list[MovedToken]) -> Table:
    rows = [(str(move["old_id"]), str(move["new_id"]), f"[{move['token']}]") for move in moves]
    return Table("Moved", ("From", "To", "Token"), rows)


def _inputs_table(files_by_change: dict[str, list[str]]) -> Table:
    rows = []
    for change, files in files_by_change.items():
        for file in files:
            rows.append((file, change))
    return Table("Inputs", ("File", "Was"), rows)


def _settings_table(changes: dict[str, SettingChange]) -> Table:
    rows = [(key, _as_json(change["old"]), _as_json(change["new"])) for key, change in changes.items()]
    return Table("Settings", ("Key", "Old", "New"), rows)


def _shortened(table: Table) -> Table:
    if len(table.rows) <= _ROWS_SHOWN:
        return table
    title = f"{table.title}, the first {_ROWS_SHOWN} of {len(table.rows):,}"
    return Table(title, table.header, table.rows[:_ROWS_SHOWN])


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
