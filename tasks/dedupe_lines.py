"""The part of the stage dedupe that removes recurring lines, in three steps: count, add up and strip.

The lines' keys are cut into *partitions*. Each shard sends its counts to every partition, and gets the totals for its
own keys back, so no task holds more than one shard or one partition.
"""

from collections import Counter
from dataclasses import dataclass, replace

import polars as pl
from prefect import task

from fidelbpe.config.cleaning import Normalize
from fidelbpe.corpus import shards
from fidelbpe.corpus.clean import filters, normalization
from fidelbpe.corpus.dedupe import recurring_lines
from fidelbpe.corpus.shards import Cleaned
from fidelbpe.storage.checkpoints import Ref, Result
from fidelbpe.tasks.runtime.caching import OPTIONS, Workspace, checkpointed
from fidelbpe.text import unicode_scripts


@dataclass(frozen=True)
class LineCounts(Result):
    tables: list[Ref]  # From `count`, one for each partition. From `add_up`, one for each shard.


@task(name="dedupe-lines-count", tags=["dedupe"], **OPTIONS)
@checkpointed
def count(workspace: Workspace, cleaned: Cleaned, *, partitions: int) -> LineCounts:
    """Count in how many of one shard's documents each line is."""
    texts = cleaned.shard.file.table()["text"]
    counts = recurring_lines.counted(recurring_lines.lines_of(texts))
    tables = []
    for partition in range(partitions):
        part = recurring_lines.in_partition(counts, partition=partition, partitions=partitions)
        tables.append(workspace.checkpoint.put_table(f"partition-{partition:05}", part))
    return LineCounts(tables)


@task(name="dedupe-lines-add-up", tags=["dedupe"], **OPTIONS)
@checkpointed
def add_up(workspace: Workspace, counts: list[Ref]) -> LineCounts:
    """Add up one partition's counts from every shard."""
    counts_of_shards = [file.table() for file in counts]
    totals_of_shards = recurring_lines.added_up(counts_of_shards)
    tables = []
    for number, totals in enumerate(totals_of_shards):
        tables.append(workspace.checkpoint.put_table(f"shard-{number:05}", totals))
    return LineCounts(tables)


@task(name="dedupe-lines-strip", tags=["dedupe"], **OPTIONS)
@checkpointed
def strip(
    workspace: Workspace, cleaned: Cleaned, totals: list[Ref], *, least_spread: int, settings: Normalize
) -> Cleaned:
    """Remove the recurring lines from one shard, and put what is left of each changed page to the filters again."""
    checkpoint = workspace.checkpoint
    documents = cleaned.shard.file.table()
    before = documents["text"]
    after = recurring_lines.removed(before, shards.read(totals), least_spread=least_spread)
    rules = dict(cleaned.rules)
    if (before != after).any():
        rules["recurring_lines"] = normalization.effect_of(before, after)

    stripped = documents.with_columns(text=after)
    changed = stripped.filter(before != after)
    judged = filters.judged(changed, settings, stated_langs=changed["lang"])
    rejects = filters.rejects(judged)
    kept = stripped.join(rejects, on="id", how="anti", maintain_order="left")
    dropped = Counter(cleaned.dropped) + Counter(shards.count_reasons(judged))
    return replace(
        cleaned,
        shard=shards.store(checkpoint, "documents", kept),
        rejects=checkpoint.put_table("rejects", pl.concat([cleaned.rejects.table(), rejects])),
        dropped=dict(dropped),
        drop_examples=shards.examples_of_drops(judged) | cleaned.drop_examples,
        rules=rules,
        scripts=unicode_scripts.letters_by_script(kept["text"]),
        would_change={key: count for key, count in cleaned.would_change.items() if key != "dedupe.lines"},
    )
