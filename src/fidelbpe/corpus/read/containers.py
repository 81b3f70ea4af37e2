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
MAX_EXPANSION = 200
# A small file may expand more than that. One inside an archive may not, or a few could multiply.
ALWAYS_ALLOWED_BYTES = 256_000_000


def check_expansion(file: LocalFile, unpacked_bytes: int) -> None:
    allowed = ALWAYS_ALLOWED_BYTES if not file.depth else ALWAYS_ALLOWED_BYTES // 100
    if unpacked_bytes > max(allowed, MAX_EXPANSION * file.path.stat().st_size):
        raise Unreadable(
            f"it unpacks to over the limit of {MAX_EXPANSION} times its size. If you trust it, unpack it yourself."
        )


@contextmanager
def opened_zip(file: LocalFile, kind: str) -> Iterator[IO[bytes]]:
    """The zip, once its stated sizes are within the limit. `zipfile` holds each member to its stated size."""
    with decoding.unpacked(file.path, file.compression, b"PK") as path, path.open("rb") as stream:
        try:
            check_expansion(file, sum(member.file_size for member in zipfile.ZipFile(stream).infolist()))
            yield stream
        except FidelError:
            raise
        except Exception as error:  # The libraries for these formats share no narrower type.
            raise Unreadable(f"it is not a whole {kind} that can be opened without a password ({error}).") from None
