"""A file as a stream of text, within the limits on a record."""

import codecs
import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import webencodings

from fidelbpe.errors import InputError
from fidelbpe.storage import compression

MAX_RECORD_CHARACTERS = 128_000_000
MAX_DEPTH = 100
BLOCK_BYTES = 1 << 20
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")


class Unreadable(InputError):
    """What is wrong with a file. The reader puts the file's name in front."""


def too_long(line: int) -> Unreadable:
    return Unreadable(f"the record at line {line} is over the limit of {MAX_RECORD_CHARACTERS:,} characters. Split it.")


def too_deep(line: int) -> Unreadable:
    return Unreadable(f"the record at line {line} is nested deeper than the limit of {MAX_DEPTH} levels.")


def byte_blocks(path: Path, method: str | None) -> Iterator[bytes]:
    with path.open("rb") as file:
        try:
            stream = compression.opened(file, method)
            while block := stream.read(BLOCK_BYTES):
                yield block
        except compression.DAMAGE as error:
            if method is None:
                raise
            raise Unreadable(f"the {method} data is damaged or cut short ({error}). Get the file again.") from None


class Stream:
    """Blocks of bytes or of text, for a library that wants a file to `read` from."""

    def __init__(self, blocks: Iterator[Any]) -> None:
        self._blocks, self._block, self._at = filter(None, blocks), b"", 0

    def read(self, size: int) -> Any:
        if self._at >= len(self._block):
            self._block, self._at = next(self._blocks, self._block[:0]), 0
        part = self._block[self._at : self._at + size]
        self._at += size
        return part


@contextmanager
def unpacked(path: Path, method: str | None, mark: bytes) -> Iterator[Path]:
    """For a format that is not read from start to end. Anything that doesn't begin with its `mark` is left short."""
    if method is None:
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as folder:
        with Path(folder, "plain").open("wb") as plain:
            for block in byte_blocks(path, method):
                if not plain.tell() and not block.startswith(mark):
                    break
                plain.write(block)
        yield Path(folder, "plain")


def text_blocks(path: Path, method: str | None, encoding: str) -> Iterator[str]:
    """Decoded blocks in which every line ends in a plain line feed."""
    codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
    newlines, line = io.IncrementalNewlineDecoder(None, translate=True), 1
    try:
        for number, block in enumerate(webencodings.iter_decode(byte_blocks(path, method), codec, "strict")[0]):
            if number == 0 and len(_CONTROL.findall(block[:4096])) > max(4, len(block[:4096]) // 10):
                raise UnicodeError
            line += block.count("\n")
            yield newlines.decode(block)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].decode(error.encoding, "ignore").count("\n")
        raise Unreadable(
            f"it is not {encoding} text at line {line}. If it is text in another encoding, name that with "
            "--set input.encoding=NAME; if it is a binary file, move it away."
        ) from None
    yield newlines.decode("", final=True)


def whole(blocks: Iterable[str]) -> str:
    """The text of a file that is one record."""
    parts, size = [], 0
    for block in blocks:
        parts.append(block)
        if (size := size + len(block)) > MAX_RECORD_CHARACTERS:
            raise too_long(1)
    return "".join(parts)


def whole_lines(blocks: Iterable[str]) -> Iterator[str]:
    """Runs of lines, without the last one's end. Only a line feed parts them: U+2028 and the like are text."""
    pending: list[str] = []
    finished = 0
    for block in blocks:
        first_end = block.find("\n")
        if sum(map(len, pending)) + (first_end if first_end >= 0 else len(block)) > MAX_RECORD_CHARACTERS:
            raise too_long(finished + 1)
        lines, has_end, rest = block.rpartition("\n")
        if has_end:
            yield "".join([*pending, lines])
            pending, finished = [], finished + block.count("\n")
        pending.append(rest)
    if any(pending):
        yield "".join(pending)


def numbered_lines(blocks: Iterable[str]) -> Iterator[tuple[int, str]]:
    return enumerate((line for lines in whole_lines(blocks) for line in lines.split("\n")), 1)
