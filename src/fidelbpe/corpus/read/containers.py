"""The limits on files that hold other files: archives, and the formats that are a zip inside."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from fidelbpe.corpus.read import decoding
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.records import LocalFile
from fidelbpe.errors import FidelError

MAX_NESTING = 2
# A file may unpack to this many times its size, and a small one to a fixed size whatever the ratio.
MAX_EXPANSION = 200
ALWAYS_ALLOWED_BYTES = 256_000_000
# An archive can hold many small members, whose allowances would add up. So a member's is this many times smaller.
_MEMBERS_PER_ALLOWANCE = 100


def check_nesting(archive: LocalFile) -> None:
    if archive.depth >= MAX_NESTING:
        raise Unreadable(f"archives are nested deeper than the limit of {MAX_NESTING}.")


def check_expansion(file: LocalFile, unpacked_bytes: int) -> None:
    always_allowed = ALWAYS_ALLOWED_BYTES
    is_in_archive = file.depth > 0
    if is_in_archive:
        always_allowed //= _MEMBERS_PER_ALLOWANCE
    allowed = max(always_allowed, MAX_EXPANSION * file.path.stat().st_size)
    if unpacked_bytes > allowed:
        raise Unreadable(
            f"it unpacks to over the limit of {MAX_EXPANSION} times its size. If you trust it, unpack it yourself."
        )


@contextmanager
def opened_zip(file: LocalFile, *, described_as: str) -> Iterator[IO[bytes]]:
    """The zip's bytes, once its stated sizes are within the limit. `zipfile` holds each member to its stated size."""
    with (
        decoding.decompressed(file.path, file.compression, magic=b"PK") as path,
        path.open("rb") as stream,
        explaining_damage(described_as),
    ):
        members = zipfile.ZipFile(stream).infolist()
        check_expansion(file, sum(member.file_size for member in members))
        stream.seek(0)
        yield stream


@contextmanager
def explaining_damage(described_as: str) -> Iterator[None]:
    try:
        yield
    except FidelError:
        raise
    except Exception as error:  # The libraries for these formats share no narrower type.
        raise Unreadable(f"it is not a whole {described_as} that can be opened without a password ({error}).") from None
