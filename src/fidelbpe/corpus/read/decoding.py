"""A file as blocks of bytes, blocks of text or lines, within the limits on a record."""

import codecs
import io
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import webencodings

from fidelbpe.errors import InputError
from fidelbpe.storage import compression

MAX_RECORD_CHARACTERS = 128_000_000
MAX_DEPTH = 100
BLOCK_BYTES = 1 << 20

NumberedLine = tuple[int, str]  # Lines count from 1.


class Unreadable(InputError):
    """What is wrong with a file. `reading.read` puts the file's name in front."""


def too_long(line: int) -> Unreadable:
    return Unreadable(f"the record at line {line} is over the limit of {MAX_RECORD_CHARACTERS:,} characters. Split it.")


def too_deep(line: int) -> Unreadable:
    return Unreadable(f"the record at line {line} is nested deeper than the limit of {MAX_DEPTH} levels.")


def byte_blocks(path: Path, method: str | None) -> Iterator[bytes]:
    """The file's content, decompressed if it has a `method` of compression."""
    with path.open("rb") as file:
        try:
            content = compression.opened(file, method)
            yield from blocks_of(content)
        except compression.DAMAGE as error:
            if method is None:
                raise
            raise Unreadable(f"the {method} data is damaged or cut short ({error}). Get the file again.") from None


def blocks_of(stream: IO[bytes]) -> Iterator[bytes]:
    while block := stream.read(BLOCK_BYTES):
        yield block


def byte_stream(path: Path, method: str | None) -> io.BufferedReader:
    """`byte_blocks` as a file object, for a library that wants one."""
    return io.BufferedReader(_RawBlocks(byte_blocks(path, method)))


class _RawBlocks(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._block = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._block.readinto(buffer)
        if count == 0:
            self._block = io.BytesIO(next(self._blocks, b""))
            count = self._block.readinto(buffer)
        return count


@contextmanager
def decompressed(path: Path, method: str | None, *, magic: bytes = b"") -> Iterator[Path]:
    """The path of the file's plain content, for a format whose library seeks in it.

    Content that doesn't start with the format's `magic` is not worth the disk. Its copy stays empty, which the library
    then refuses.
    """
    if method is None:
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as folder:
        copy = Path(folder, "plain")
        with copy.open("wb") as target:
            for number, block in enumerate(byte_blocks(path, method)):
                if number == 0 and not block.startswith(magic):
                    break
                target.write(block)
        yield copy


def text_blocks(path: Path, method: str | None, encoding: str) -> Iterator[str]:
    """Decoded blocks in which every line ends in a plain line feed. A byte order mark overrides the encoding."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    line = 1
    try:
        for block in _decoded(byte_blocks(path, method), encoding):
            line += block.count("\n")
            yield newlines.decode(block)
    except UnicodeDecodeError as error:
        # `line` has been counted to the start of the block, and the bad byte is further in.
        text_before = error.object[: error.start].decode(error.encoding, "ignore")
        raise _not_text(encoding, line + text_before.count("\n")) from None
    except UnicodeError:
        raise _not_text(encoding, line) from None
    yield newlines.decode("", final=True)


def _decoded(blocks: Iterator[bytes], encoding: str) -> Iterator[str]:
    if encoding.startswith("utf-32"):
        return codecs.iterdecode(blocks, encoding)  # The web has no UTF-32, and takes its mark for that of UTF-16.
    decoded, _ = webencodings.iter_decode(blocks, webencodings.Encoding(encoding, codecs.lookup(encoding)), "strict")
    return decoded


def _not_text(encoding: str, line: int) -> Unreadable:
    return Unreadable(
        f"it is not {encoding} text at line {line}. If it is text in another encoding, add "
        "--set input.encoding=NAME; if it is a binary file, move it away."
    )


def whole_text(blocks: Iterable[str]) -> str:
    """The text of a file that is one record."""
    parts = []
    length = 0
    for block in blocks:
        parts.append(block)
        length += len(block)
        if length > MAX_RECORD_CHARACTERS:
            raise too_long(line=1)
    return "".join(parts)


def runs_of_lines(blocks: Iterable[str]) -> Iterator[str]:
    r"""The blocks, cut again so that each *run* has only whole lines: "a\nb\nc", "d\n" become "a\nb", "cd".

    A run lacks its last line feed. Only a line feed ends a line, and U+2028 and the like don't.
    """
    open_line: list[str] = []  # The parts of a line whose end has not come yet.
    line = 1
    for block in blocks:
        # The open line goes on to the block's first line feed, or through the whole block if it has none.
        first_end = block.find("\n")
        added_length = len(block) if first_end == -1 else first_end
        open_length = sum(len(part) for part in open_line)
        if open_length + added_length > MAX_RECORD_CHARACTERS:
            raise too_long(line)
        finished, line_feed, unfinished = block.rpartition("\n")
        if line_feed:
            yield "".join([*open_line, finished])
            open_line = []
            line += block.count("\n")
        open_line.append(unfinished)
    last_line = "".join(open_line)
    if last_line:
        yield last_line


def numbered_lines(blocks: Iterable[str]) -> Iterator[NumberedLine]:
    return enumerate(_lines(blocks), 1)


def _lines(blocks: Iterable[str]) -> Iterator[str]:
    for run in runs_of_lines(blocks):
        yield from run.split("\n")


def is_blank(numbered_line: NumberedLine) -> bool:
    _, line = numbered_line
    return not line.strip()
