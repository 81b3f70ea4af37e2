"""One file of any format as batches of documents, with an account of what was left out."""

import logging
from collections.abc import Iterable, Iterator

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from fidelbpe import storage
from fidelbpe.config.input import Input
from fidelbpe.corpus import readers
from fidelbpe.corpus.decoding import Unreadable
from fidelbpe.corpus.listing import InputFile
from fidelbpe.corpus.records import Account, LocalFile
from fidelbpe.errors import InputError

log = logging.getLogger(__name__)
MAX_BAD_SHARE, MAX_BAD_RECORDS = 0.05, 10


def read(file: InputFile, settings: Input, account: Account) -> Iterator[pa.RecordBatch]:
    """The documents that are not blank, each with its line."""
    try:
        with storage.on_disk(file.url) as path:
            reader = readers.reader_of(file.format)
            for batch in reader(LocalFile(path, file.format, file.compression, settings), account):
                text = batch["text"]
                is_blank = pc.or_(pc.utf8_is_space(text), pc.equal(text, "")).fill_null(True)
                if is_blank.true_count:
                    account.empty.append(pl.Series(batch["line"].filter(is_blank)))
                    batch = batch.filter(pc.invert(is_blank))
                yield batch
        _check_bad_records(account)
    except Unreadable as error:
        raise InputError(f"{file.name}: {error}") from None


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
