"""The tables that pass between the corpus stages: documents (`id`, `text`) and rejects (`id`, `reason`).

An id is FILE:LINE:NUMBER, where FILE is the start of the file's digest. Names of files, sources and languages
stay with the flow, so that moving or renaming a corpus recomputes nothing.
"""

from collections.abc import Iterable, Iterator

import polars as pl

from fidelbpe.corpus.reading import Account
from fidelbpe.store import Ref

DOCUMENTS, TRAIN, HELD_OUT, REJECTS = (
    "documents.parquet",
    "train.parquet",
    "heldout.parquet",
    "rejects.parquet",
)
SEEN_LINES = "seen-lines.parquet"
DIGEST_LENGTH = 16
_REJECTS_PER_PART = 500_000


def identified(batch: pl.DataFrame, digest: str, before: int) -> pl.DataFrame:
    number = pl.int_range(pl.len()) + before + 1
    return batch.select(id=pl.format(digest[:DIGEST_LENGTH] + ":{}:{}", "line", number), text="text")


def unread(account: Account, digest: str) -> Iterator[pl.DataFrame]:
    """The rejects in parts, since a file can have millions of blank lines."""
    identity = pl.format(digest[:DIGEST_LENGTH] + ":{}", "line")
    for part in account.empty.to_frame().iter_slices(_REJECTS_PER_PART):
        yield part.select(id=identity, reason=pl.lit("empty"))
    bad = pl.DataFrame(account.bad, {"line": pl.Int64, "reason": pl.String}, orient="row")
    yield bad.select(id=identity, reason="bad record: " + pl.col("reason"))


def count_reasons(rejects: pl.DataFrame) -> dict[str, int]:
    return dict(sorted(rejects["reason"].value_counts().rows()))


def text_bytes(documents: pl.DataFrame) -> int:
    return int(documents["text"].str.len_bytes().cast(pl.Int64).sum())


def in_order(train: pl.DataFrame, held_out: pl.DataFrame) -> pl.DataFrame:
    """Both parts of a pack as one table, in the order they were read, with a `split` column."""
    parts = [train.with_columns(split=pl.lit("train")), held_out.with_columns(split=pl.lit("heldout"))]
    return pl.concat(parts).sort("row").drop("row")


def read(refs: Iterable[Ref], *columns: str) -> pl.DataFrame:
    return pl.concat(ref.table(*columns) for ref in refs)
