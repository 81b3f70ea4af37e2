"""The stage trim: counting the tokens that a corpus uses, and choosing those to keep."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from prefect import task

from fidelbpe.bpe import encoder
from fidelbpe.corpus import shards
from fidelbpe.corpus.shards import Shard
from fidelbpe.extension import completing, trimming
from fidelbpe.storage.checkpoints import Ref, Result
from fidelbpe.tasks.runtime.caching import OPTIONS, Workspace, checkpointed


@dataclass(frozen=True)
class Usage(Result):
    counts: Ref  # A table of `id` and `count`.


@dataclass(frozen=True)
class Chosen(Result):
    ids: Ref


@task(name="trim-count", **OPTIONS)
@checkpointed
def count_tokens(workspace: Workspace, raw: Shard, clean: Shard, *, tokenizer: Ref) -> Usage:
    """Count the tokens of the documents that the filters keep. A model meets raw text, so both spellings count."""
    clean_documents = clean.file.table("id", "text")
    raw_documents = raw.file.table("id", "text").join(clean_documents, on="id", how="semi")
    texts = pl.concat([raw_documents["text"], clean_documents["text"]]).unique(maintain_order=True)
    ids, _ = encoder.encode(completing.opened(tokenizer.read()), texts)
    used_ids, counts = np.unique(ids, return_counts=True)
    return Usage(workspace.checkpoint.put_table("counts", pl.DataFrame({"id": used_ids, "count": counts})))


@task(name="trim-choose", **OPTIONS)
@checkpointed
def choose_tokens(
    workspace: Workspace,
    usages: list[Usage],
    *,
    tokenizer: Ref,
    scripts: list[str],
    required_ids: list[int],
    keep: int | None,
) -> Chosen:
    """Choose the tokens that the corpus uses, those that their merges need, the special ones and the letters."""
    totals = shards.read(usage.counts for usage in usages).group_by("id").sum()
    base = completing.opened(tokenizer.read())
    ids = trimming.choose(base, dict(totals.rows()), scripts=scripts, required_ids=required_ids, keep=keep)
    return Chosen(workspace.checkpoint.put_table("ids", pl.DataFrame({"id": ids})))
