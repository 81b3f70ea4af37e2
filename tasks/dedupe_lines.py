"""The part of the stage dedupe that removes recurring lines, in three steps: count, add up and strip.

The lines' keys are cut into *partitions*. Each shard sends its counts to every partition, and gets the totals for its
own keys back, so no task holds more than one shard or one partition.
"""

from collections import Counter
from dataclasses import dataclass, replace

from prefect import task

from fidelbpe.config.cleaning import Normalize
from fidelbpe.corpus import quotes, shards
from fidelbpe.corpus.clean import cleaning, normalization
from fidelbpe.corpus.dedupe import recurring_lines
from fidelbpe.corpus.shards import Cleaned
from fidelbpe.storage.checkpoints import Ref, Result
from fidelbpe.tasks.runtime.caching import OPTIONS, Workspace, checkpointed


@dataclass(frozen=True)
class LineCounts(Result):
    tables: list[Ref]  # From `count`, one for each partition. From `add_up`, one for each shard.


@task(name="dedupe-lines-count", **OPTIONS)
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


@task(name="dedupe-lines-add-up", **OPTIONS)
@checkpointed
def add_up(workspace: Workspace, counts: list[Ref]) -> LineCounts:
    """Add up one partition's counts from every shard."""
    counts_of_shards = [file.table() for file in counts]
    totals_of_shards = recurring_lines.added_up(counts_of_shards)
    tables = []
    for number, totals in enumerate(totals_of_shards):
        tables.append(workspace.checkpoint.put_table(f"shard-{number:05}", totals))
    return LineCounts(tables)


@task(name="dedupe-lines-strip", **OPTIONS)
@checkpointed
def strip(
    workspace: Workspace,
    first: Cleaned,
    totals: list[Ref],
    *,
    least_spread: int,
    lang: str | None,
    settings: Normalize,
) -> Cleaned:
    """Remove the recurring lines from one shard. Only then are its pages labelled and filtered, by their own text."""
    checkpoint = workspace.checkpoint
    documents = first.shard.file.table()
    before = documents["text"]
    after = recurring_lines.removed(before, shards.read(totals), least_spread=least_spread)
    removal = {"recurring_lines": normalization.effect_of(before, after)} if (before != after).any() else {}
    second = cleaning.cleaned(documents.with_columns(text=after), checkpoint, lang=lang, settings=settings)

    return replace(
        second,
        rejects=checkpoint.put_table("all-rejects", shards.read([first.rejects, second.rejects])),
        dropped=dict(Counter(first.dropped) + Counter(second.dropped)),
        drop_examples=quotes.best_of([first.drop_examples, second.drop_examples]),
        rules=shards.sum_effects([first.rules, removal, second.rules]),
        would_change={key: count for key, count in second.would_change.items() if key != "dedupe.lines"},
    )
