"""The four compression formats, for corpora and for tokenizers."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from typing import Any, BinaryIO, NamedTuple

import xz

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SUFFIXES = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zstd": ".zst"}
DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, xz.XZError)
# `zstd --long=31` uses a window of 2**31 bytes, which a reader refuses unless it is told to allow it.
_ZSTD_MAX_WINDOW_LOG = 31


class SplitName(NamedTuple):
    plain_name: str  # In lower case, without the suffix of the compression.
    method: str | None


def split_suffix(name: str) -> SplitName:
    """Part a file's name from its compression: "A.TXT.GZ" is ("a.txt", "gzip")."""
    name = re.sub(r"\.tgz$", ".tar.gz", name.lower())
    for method, suffix in SUFFIXES.items():
        if name.endswith(suffix):
            return SplitName(name.removesuffix(suffix), method)
    return SplitName(name, None)


def compress(data: bytes, method: str, level: int) -> bytes:
    """The same data always gives the same bytes, since no name or date goes in."""
    if method == "gzip":
        # The header that `gzip.compress` writes differs between versions of Python.
        buffer = io.BytesIO()
        with gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=level, mtime=0) as file:
            file.write(data)
        return buffer.getvalue()
    if method == "bz2":
        return bz2.compress(data, compresslevel=level)
    if method == "xz":
        return lzma.compress(data, preset=level)
    return zstd.compress(
        data,
        options={
            zstd.CompressionParameter.compression_level: level,
            zstd.CompressionParameter.checksum_flag: 1,
        },
    )


def opened(file: BinaryIO, method: str | None) -> Any:
    """A stream of the content. Opening or reading a damaged or truncated one raises one of DAMAGE."""
    if not method:
        return file
    if method == "gzip":
        return gzip.open(file)
    if method == "zstd":
        return zstd.open(file, options={zstd.DecompressionParameter.window_log_max: _ZSTD_MAX_WINDOW_LOG})
    # A file may hold several streams in a row. Python's own bz2 and lzma stop silently at a later one that is
    # damaged or that follows padding, so other libraries read these two formats.
    if method == "xz":
        return xz.open(file)
    import pyarrow

    return pyarrow.CompressedInputStream(file, "bz2")
