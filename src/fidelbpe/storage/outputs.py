"""The one rule for what a command may replace, and the one way in which it writes a folder.

fidelbpe replaces only what it wrote itself, or the one file that the user named as output, and never an input.
A folder is filled as a hidden *draft*, and so appears whole or not at all.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fidelbpe import storage
from fidelbpe.errors import InputError
from fidelbpe.storage import digests, versioned
from fidelbpe.storage.faults import explained
from fidelbpe.storage.urls import join
from fidelbpe.storage.versioned import Json

# The files in a folder that fidelbpe wrote, and so may replace.
LIST = ".fidelbpe.json"
_OUR_DRAFT = re.compile(rf"(?:\.[0-9a-f]{{32}})?{re.escape(storage.UNFINISHED)}")
_MADE_BY_A_NEW_DISK = "lost+found"


# What may be replaced


def is_same_file(location: str, other_location: str) -> bool:
    """Whether the two lead to one file, by whatever links. Neither needs to exist yet."""
    path = storage.local_path(location)
    other_path = storage.local_path(other_location)
    if path is None or other_path is None:
        return storage.resolve(location) == storage.resolve(other_location)
    if path.exists() and other_path.exists():
        return path.samefile(other_path)
    return path.resolve() == other_path.resolve()


def check_not_an_input(output: str, inputs: Iterable[str]) -> None:
    if storage.kind(output) is None:
        return
    for location in inputs:
        if is_same_file(output, location):
            raise InputError(f"{output} is one of the inputs. Write the result somewhere else.")


def our_files(folder: str) -> set[str]:
    """The files that the folder's list names, except those that someone has changed since."""
    listed = versioned.read_if_sound(join(folder, LIST)) or {}
    ours = set()
    for name in listed.get("files", ()):
        # An edited list must not make us remove a file outside the folder.
        is_inside = ".." not in name.split("/")
        if is_inside and _is_as_written(folder, name, listed):
            ours.add(name)
    return ours


def _is_as_written(folder: str, name: str, listed: Json) -> bool:
    if listed.get("is_half_written"):
        return True
    if "digests" in listed:
        return storage.match_digests(folder, {name: listed["digests"].get(name, "")})
    # fidelbpe 0.2.0 kept no digests, but wrote its list last.
    location = join(folder, name)
    return storage.kind(location) == "file" and storage.modified(location) <= storage.modified(join(folder, LIST))


def half_written_files(folder: str) -> set[str]:
    """What a run left in the folder if it was killed while it moved its files in."""
    listed = versioned.read_if_sound(join(folder, LIST)) or {}
    if listed.get("is_half_written"):
        return our_files(folder)
    return set()


def check_free(folder: str, *, ours: Collection[str]) -> None:
    """Refuse a folder for a whole model or dataset if it shows anything but our own earlier files."""
    if storage.kind(folder) == "file":
        raise InputError(f"{folder} is a file. Name a folder with --output.")
    for name in _other_entries(folder, ours):
        if not name.startswith(".") and name != _MADE_BY_A_NEW_DISK:
            raise InputError(f"{folder} has other files in it, such as {name}. Name a new folder with --output.")


def _other_entries(folder: str, ours: Collection[str]) -> list[str]:
    """The names in the folder that are none of ours."""
    our_entries = {name.split("/")[0] for name in ours}
    others = []
    for name in storage.names(folder):
        is_ours = name in our_entries or name == LIST or _OUR_DRAFT.fullmatch(name)
        if not is_ours:
            others.append(name)
    return others


# Writing


def write_files(folder: str, files: Mapping[str, bytes]) -> None:
    """Put the files in the folder, in place of those that an earlier call put there. Other files stay."""
    if storage.kind(folder) == "file":
        raise InputError(f"{folder} is a file. Name a folder.")
    ours = our_files(folder)
    file_digests = {}
    in_the_way = []
    for name in sorted(files):
        digest = digests.sha256(files[name])
        is_theirs = name not in ours and storage.kind(join(folder, name))
        if not is_theirs:
            file_digests[name] = digest
        elif storage.digest(join(folder, name)) != digest:  # One that is the same already stays, and stays theirs.
            in_the_way.append(name)
    if in_the_way:
        raise InputError(
            f"{folder} has files that fidelbpe did not write and would replace: {', '.join(in_the_way)}. "
            "Nothing was written. Name a new folder, or move them away."
        )

    with replacing(folder, ours=ours, stand_ins={}) as draft:
        for name in file_digests:
            storage.write(join(draft, name), files[name])
        versioned.write(join(draft, LIST), {"files": list(file_digests), "digests": file_digests})


@contextmanager
def replacing(folder: str, *, ours: Collection[str], stand_ins: Mapping[str, bytes]) -> Iterator[str]:
    """A draft folder to fill. If all goes well, its files take the place of `ours` in the folder.

    Where one rename can't do that, the files move one by one. Meanwhile the folder has the `stand_ins`, which are files
    that keep a reader from taking it for whole.
    """
    path = _renameable_path(folder, ours)
    if path:
        draft = str(path.with_name(f".{path.name}{storage.UNFINISHED}"))
    else:
        draft = join(folder, storage.UNFINISHED)
    storage.remove_folder(draft)  # A run that was killed may have left its draft.
    try:
        yield draft
        if path:
            with explained(folder):
                _swap_in(Path(draft), path)
        else:
            _move_in(draft, folder, ours=ours, stand_ins=stand_ins)
    finally:
        storage.remove_folder(draft)


def _renameable_path(folder: str, ours: Collection[str]) -> Path | None:
    """The folder's real path, if another folder can take its place there and nothing is lost."""
    path = storage.local_path(folder)
    if path is None:
        return None
    path = path.resolve()  # A link stays, and what it leads to is replaced.
    if not path.exists():
        return path
    is_fixed = path.is_mount() or not os.access(path.parent, os.W_OK)
    is_in_use = Path.cwd().is_relative_to(path)
    if is_fixed or is_in_use or _other_entries(folder, ours):
        return None
    return path


def _swap_in(draft: Path, path: Path) -> None:
    retired = path.with_name(f".{path.name}.old{storage.UNFINISHED}")
    shutil.rmtree(retired, ignore_errors=True)
    if path.exists():
        shutil.copymode(path, draft)
        path.rename(retired)
    draft.rename(path)
    shutil.rmtree(retired, ignore_errors=True)


def _move_in(draft: str, folder: str, *, ours: Collection[str], stand_ins: Mapping[str, bytes]) -> None:
    """All the old files go before any new one comes, so that the folder never has a mix of the two."""
    new_names = set(storage.sizes(draft))
    all_names = {*ours, *new_names, *stand_ins}
    # If this is killed, the next run knows from the list what it may replace.
    versioned.write(join(folder, LIST), {"files": sorted(all_names - {LIST}), "is_half_written": True})
    for name, data in stand_ins.items():
        storage.write(join(folder, name), data)
    for name in ours:
        if name not in stand_ins:
            storage.remove(join(folder, name))

    last_names = [*stand_ins, LIST]
    first_names = sorted(new_names.difference(last_names))
    for name in first_names + last_names:
        if name in new_names:
            storage.move(join(draft, name), join(folder, name))
        else:
            storage.remove(join(folder, name))
