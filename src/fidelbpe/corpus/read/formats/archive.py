"""Zip and tar archives, whose members are read as a folder's files would be."""

import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, cast

import pyarrow.compute as pc

from fidelbpe.corpus.read import containers, kept_fields
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import BadRecord, Batches, LocalFile, ReadingLog

_SHOWN_NAMES = 5
_END_BLOCK = bytes(tarfile.BLOCKSIZE)


class _ArchiveMember(NamedTuple):
    name: str
    open: Callable[[], Any] | None  # None for a link to a file, or a device. Neither is ever opened.


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    containers.check_nesting(file)
    members = _zip_members(file) if layout.format == "zip" else _tar_members(file)
    passed_over = []
    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as folder, _explaining_damage():
        # Every member gets this one path, so no name in the archive says where anything is written.
        copy = Path(folder, "member")
        for member in members:
            if member.open is None or not file.is_corpus_member(member.name):
                passed_over.append(member.name)
                continue
            with member.open() as source, copy.open("wb") as target:
                shutil.copyfileobj(source, target)
            yield from _read_member(file, copy, member.name, reading_log)
    if passed_over:
        shown = ", ".join(passed_over[:_SHOWN_NAMES])
        reading_log.notes.append(f"passed over {len(passed_over):,} member(s): {shown}")


def _read_member(archive: LocalFile, copy: Path, name: str, reading_log: ReadingLog) -> Batches:
    """A member's lines are numbered on from those of the members before it."""
    member_log = ReadingLog()
    lines_before = reading_log.records
    last_line = 0
    try:
        for batch in archive.read_member(archive, copy, name, member_log):
            lines = batch["line"]
            if len(lines) > 0:
                last_line = max(last_line, pc.max(lines).as_py())
            lines_in_archive = pc.add(lines, lines_before)
            yield batch.set_column(batch.schema.get_field_index("line"), "line", lines_in_archive)
    except Unreadable as error:
        raise Unreadable(f"in {name}, {error}") from None

    # A record can take several lines, and the next member must start after them all.
    reading_log.records += max(member_log.records, last_line)
    for line, reason in member_log.bad:
        reading_log.bad.append(BadRecord(lines_before + line, f"{reason}, at line {line} of {name}"))
    reading_log.notes += [note for note in member_log.notes if note not in reading_log.notes]
    reading_log.warnings += [f"in {name}, {warning}" for warning in member_log.warnings]
    reading_log.misreadings += [f"in {name}, {misreading}" for misreading in member_log.misreadings]
    reading_log.files += member_log.files
    reading_log.omitted += member_log.omitted
    reading_log.kept_types = kept_fields.common_types([reading_log.kept_types, member_log.kept_types])
    for layout in member_log.layouts:
        reading_log.add_layout(layout)


@contextmanager
def _explaining_damage() -> Iterator[None]:
    """RuntimeError is what `zipfile` raises for a member that needs a password."""
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise Unreadable(f"it is not a whole archive that can be opened without a password ({error}).") from None


def _zip_members(file: LocalFile) -> Iterator[_ArchiveMember]:
    with containers.opened_zip(file, described_as="zip archive") as stream, zipfile.ZipFile(stream) as archive:
        in_name_order = sorted(archive.infolist(), key=attrgetter("filename"))
        for entry in in_name_order:
            if entry.is_dir():
                continue
            unix_mode = entry.external_attr >> 16  # A zip keeps it in the upper 16 bits.
            if stat.S_ISLNK(unix_mode):
                yield _ArchiveMember(entry.filename, open=None)
            else:
                open_entry = partial(archive.open, entry)
                yield _ArchiveMember(entry.filename, open=open_entry)


def _tar_members(file: LocalFile) -> Iterator[_ArchiveMember]:
    """A file may hold several tars in a row, as `cat` joins them. Reading to its end also checks its checksum."""
    stream = _TarStream(file)
    while stream.skip_to_next_tar():
        with tarfile.open(fileobj=cast(Any, stream), mode="r|", bufsize=tarfile.BLOCKSIZE) as archive:
            for entry in archive:
                containers.check_expansion(file, stream.position + entry.size)
                if entry.isfile():
                    open_entry = partial(archive.extractfile, entry)
                    yield _ArchiveMember(entry.name, open=open_entry)
                elif not entry.isdir():
                    yield _ArchiveMember(entry.name, open=None)
        # `tarfile` takes a damaged header, or none, for the end. The real end is a block of zeros.
        if stream.last_block != _END_BLOCK:
            raise tarfile.ReadError("a member's header is damaged, or the file is cut short")


class _TarStream:
    """Gives `tarfile` one block at a time, so that the last block that it saw is known."""

    def __init__(self, file: LocalFile) -> None:
        self._file = file
        self._stream = file.byte_stream()
        self.last_block = b""
        self.position = 0

    def read(self, size: int) -> bytes:
        self.last_block = self._stream.read(size)
        self.position += len(self.last_block)
        return self.last_block

    def skip_to_next_tar(self) -> bool:
        """Go past the zeros that pad an archive, and return whether there is more."""
        while self._stream.peek(1).startswith(b"\0"):
            if any(self.read(tarfile.BLOCKSIZE)):
                raise tarfile.ReadError("a member's header is damaged")
            containers.check_expansion(self._file, self.position)
        return bool(self._stream.peek(1))
