"""One file of any format as batches of documents, with an account of what was left out."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from fidelbpe import storage
from fidelbpe.config.input import Input
from fidelbpe.corpus.find import listing
from fidelbpe.corpus.find.listing import InputFile
from fidelbpe.corpus.read import formats, sniffing
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.records import Account, Batches, LocalFile
from fidelbpe.errors import InputError
from fidelbpe.storage import compression

log = logging.getLogger(__name__)
MAX_BAD_SHARE, MAX_BAD_RECORDS = 0.05, 10


def read(file: InputFile, settings: Input, account: Account) -> Batches:
    """The documents that are not blank, each with its line."""
    try:
        with storage.on_disk(file.url) as path:
            for batch in _read_local(path, file.format, file.compression, settings, account):
                text = batch["text"]
                is_blank = pc.or_(pc.utf8_is_space(text), pc.equal(text, "")).fill_null(True)
                if is_blank.true_count:
                    account.empty.append(pl.Series(batch["line"].filter(is_blank)))
                    batch = batch.filter(pc.invert(is_blank))
                yield batch
        _check_bad_records(account)
    except Unreadable as error:
        raise InputError(f"{file.name}: {error}") from None


def _read_local(
    path: Path, kind: str, method: str | None, settings: Input, account: Account, depth: int = 0
) -> Batches:
    def read_inner(inner: Path, name: str, inner_account: Account) -> Batches:
        plain, inner_method = compression.split_suffix(name)
        inner_kind = formats.format_of(plain, is_named_directly=True) or "txt"
        return _read_local(
            inner, inner_kind, inner_method, settings.model_copy(update={"format": "auto"}), inner_account, depth + 1
        )

    file = LocalFile(path, kind, method, settings, listing.is_corpus_member, read_inner, depth)
    if settings.format == "auto":
        file = replace(file, format=sniffing.format_inside(file, account))
    return formats.reader_of(file.format)(file, account)


def texts(files: Iterable[InputFile], settings: Input) -> Iterator[pa.Array]:
    """The documents alone, for callers that keep no audit."""
    for file in files:
        account = Account()
        yield from (batch["text"] for batch in read(file, settings, account))
        for line, reason in account.bad:
            log.warning("%s:%d: skipped, %s", file.name, line, reason)


def _check_bad_records(account: Account) -> None:
    if len(account.bad) > max(MAX_BAD_RECORDS, MAX_BAD_SHARE * account.records):
        line, reason = account.bad[0]
        raise Unreadable(
            f"{len(account.bad):,} of its {account.records:,} records are bad, which is over "
            f"{MAX_BAD_SHARE:.0%}. The first is at line {line}: {reason}."
        )
