from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from fidelbpe import storage
from fidelbpe.config.input import Input
from fidelbpe.corpus import shards
from fidelbpe.corpus.find.listing import InputFile
from fidelbpe.corpus.read import reading
from fidelbpe.corpus.read.records import Account
from fidelbpe.corpus.shards import FileReport, Ingested
from fidelbpe.errors import InputError
from fidelbpe.storage.checkpoints import Checkpoint, Ref
from fidelbpe.tasks.stage_task import checkpointed

_LOGGED_BAD_RECORDS = 100


@checkpointed("ingest")
def ingest(checkpoint: Checkpoint, files: list[InputFile], settings: Input, shard_mb: float) -> Ingested:
    """Read one file, or several small ones, into shards of documents."""
    accounts = [Account() for _ in files]
    batches = (batch for file, account in zip(files, accounts, strict=True) for batch in _read(file, settings, account))
    stored = [
        shards.stored(checkpoint, f"documents-{number:05}", shard)
        for number, shard in enumerate(shards.regrouped(batches, int(shard_mb * 1e6)))
    ]
    rejects, dropped = list[Ref](), Counter[str]()
    for table in shards.unread([file.sha256 for file in files], accounts):
        rejects.append(checkpoint.put_table(f"rejects-{len(rejects):05}", table))
        dropped.update(shards.count_reasons(table))
    return Ingested(list(map(_report, files, accounts)), stored, rejects, dict(sorted(dropped.items())))


def _read(file: InputFile, settings: Input, account: Account) -> Iterator[pl.DataFrame]:
    with storage.on_disk(file.url) as path:
        for batch in reading.read(replace(file, url=str(path)), settings, account):
            yield shards.identified(pl.DataFrame(batch), file.sha256, account.documents)
            account.documents += len(batch)
        if storage.digest(str(path)) != file.sha256:
            raise InputError(f"{file.name} changed while it was being read. Run again once it is complete.")


def _report(file: InputFile, account: Account) -> FileReport:
    bad = [(line, reason) for line, reason in account.bad[:_LOGGED_BAD_RECORDS]]
    return FileReport(
        file.sha256, account.documents, bad, len(account.bad), account.fields, account.left_out, account.notes
    )
