from collections import Counter
from collections.abc import Iterable, Iterator

import polars as pl

from fidelbpe import storage
from fidelbpe.config import Input
from fidelbpe.corpus import reading, shards
from fidelbpe.corpus.listing import InputFile
from fidelbpe.errors import InputError
from fidelbpe.jsonfile import Json
from fidelbpe.store import Job, Writer
from fidelbpe.tasks.checkpointing import checkpointed

_LOGGED_BAD_RECORDS = 100


@checkpointed("ingest", version=1)
def ingest(job: Job, out: Writer) -> Json:
    """Read one file into shards of documents."""
    [ref], settings, account = job.inputs["file"], job.settings, reading.Account()
    parts: dict[str, int] = {}
    documents, dropped = 0, Counter[str]()
    with storage.on_disk(ref.url) as path:
        file = InputFile(str(path), job.label, settings["format"], settings["compression"])
        batches = map(pl.DataFrame, reading.read(file, Input(**settings["input"]), account))
        for shard in _regrouped(batches, settings["shard_bytes"]):
            name = f"documents-{len(parts):05}.parquet"
            out.put_table(name, shards.identified(shard, ref.sha256, documents))
            parts[name] = shards.text_bytes(shard)
            documents += len(shard)
        if storage.digest(file.url) != ref.sha256:
            raise InputError(f"{file.name} changed while it was being read. Run again once it is complete.")
    for number, rejects in enumerate(shards.unread(account, ref.sha256)):
        out.put_table(f"{number:05}-{shards.REJECTS}", rejects)
        dropped.update(shards.count_reasons(rejects))
    return {
        "documents": documents,
        "bytes": sum(parts.values()),
        "parts": parts,
        "dropped": dict(sorted(dropped.items())),
        "bad": account.bad[:_LOGGED_BAD_RECORDS],
        "bad_count": len(account.bad),
        "fields": list(account.choice.taken) if account.choice else [],
        "left_out": account.choice.left_out if account.choice else [],
        "notes": account.notes,
    }


def _regrouped(batches: Iterable[pl.DataFrame], shard_bytes: int) -> Iterator[pl.DataFrame]:
    """A document goes to the shard in which its first byte falls."""
    held: list[pl.DataFrame] = []
    current, offset = 0, 0
    for batch in batches:
        sizes = pl.col("text").str.len_bytes().cast(pl.Int64)
        placed = batch.with_columns(shard=(sizes.cum_sum() - sizes + offset) // shard_bytes)
        offset += shards.text_bytes(batch)
        for (number,), part in placed.partition_by("shard", as_dict=True, include_key=False).items():
            if held and number != current:
                yield pl.concat(held)
                held = []
            held.append(part)
            current = number
    if held:
        yield pl.concat(held)
