"""The four compression formats, for corpora and for tokenizers."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from typing import Any, BinaryIO

import xz

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SUFFIXES = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zstd": ".zst"}
DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, xz.XZError)


def split_suffix(name: str) -> tuple[str, str | None]:
    """The name in lower case without its suffix, and the method: "A.TXT.GZ" is ("a.txt", "gzip")."""
    name = re.sub(r"\.tgz$", ".tar.gz", name.lower())
    for method, suffix in SUFFIXES.items():
        if name.endswith(suffix):
            return name.removesuffix(suffix), method
    return name, None


def compress(data: bytes, method: str, level: int) -> bytes:
    """The same bytes every time: no name or date goes in."""
    if method == "gzip":
        # `gzip.compress` writes another header in some versions of Python.
        buffer = io.BytesIO()
        with gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=level, mtime=0) as file:
            file.write(data)
        return buffer.getvalue()
    if method == "bz2":
        return bz2.compress(data, level)
    if method == "xz":
        return lzma.compress(data, preset=level)
    options = zstd.CompressionParameter
    return zstd.compress(data, options={options.compression_level: level, options.checksum_flag: 1})


def opened(file: BinaryIO, method: str | None) -> Any:
    """A stream of the content. Opening or reading a damaged or truncated one raises one of DAMAGE."""
    # Python's own bz2 and lzma stop without a word at a later stream that is damaged, or that follows padding.
    if method == "bz2":
        import pyarrow

        return pyarrow.CompressedInputStream(file, "bz2")
    if method == "xz":
        return xz.open(file)
    if method == "zstd":
        return zstd.open(file, options={zstd.DecompressionParameter.window_log_max: 31})
    return gzip.open(file) if method else file
