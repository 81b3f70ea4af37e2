"""Zip and tar archives, whose members are read as a folder's files would be."""

import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

import pyarrow.compute as pc

from fidelbpe.corpus.read import containers
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.records import Account, Bad, Batches, LocalFile

_SHOWN_NAMES = 5
Members = Iterator[tuple[str, Callable[[], IO[bytes] | None]]]


def read(file: LocalFile, account: Account) -> Batches:
    if file.depth >= containers.MAX_NESTING:
        raise Unreadable(f"archives are nested deeper than the limit of {containers.MAX_NESTING}.")
    passed_over = []
    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as folder, _explained():
        # Every member gets this one path, so no name in the archive says where anything is written.
        copy = Path(folder, "member")
        for name, opened in _of_zip(file) if file.format == "zip" else _of_tar(file):
            if file.can_read(name) and (member := opened()):
                with member, copy.open("wb") as target:
                    shutil.copyfileobj(member, target)
                yield from _read_member(file, copy, name, account)
            else:
                passed_over.append(name)
    if passed_over:
        account.notes.append(f"passed over {len(passed_over):,} member(s): {', '.join(passed_over[:_SHOWN_NAMES])}")


def _read_member(archive: LocalFile, path: Path, name: str, account: Account) -> Batches:
    """Lines are numbered on from those of the members before."""
    inner, before, last = Account(), account.records, 0
    try:
        for batch in archive.read_inner(path, name, inner):
            last = max(last, pc.max(batch["line"]).as_py() or 0)
            yield batch.set_column(0, "line", pc.add(batch["line"], before))
    except Unreadable as error:
        raise Unreadable(f"in {name}, {error}") from None
    account.records += max(inner.records, last)
    account.bad += [Bad(before + line, f"{reason}, at line {line} of {name}") for line, reason in inner.bad]
    account.notes += [note for note in inner.notes if note not in account.notes]
    account.add_fields(inner.fields, inner.left_out)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise Unreadable(f"it is not a whole archive that can be opened without a password ({error}).") from None


def _of_zip(file: LocalFile) -> Members:
    with containers.opened_zip(file, "zip archive") as stream, zipfile.ZipFile(stream) as archive:
        for member in sorted(archive.infolist(), key=lambda member: member.filename):
            if not member.is_dir():
                is_link = member.external_attr >> 28 == 0xA
                yield member.filename, (lambda: None) if is_link else partial(archive.open, member)


def _of_tar(file: LocalFile) -> Members:
    size, stream = 0, file.byte_stream()
    with tarfile.open(fileobj=cast(Any, stream), mode="r|") as archive:
        for member in archive:
            containers.check_expansion(file, size := size + member.size + tarfile.BLOCKSIZE)
            if not member.isdir():
                yield member.name, partial(archive.extractfile, member) if member.isfile() else lambda: None
    while stream.read(tarfile.RECORDSIZE):  # A compressed file's checksum comes after the archive's end.
        containers.check_expansion(file, size := size + tarfile.RECORDSIZE)
