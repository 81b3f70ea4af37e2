"""The stage evaluate: drawing a sample of text, and measuring tokenizers on it."""

import json

from prefect import task

from fidelbpe.evaluation import measuring, samples, token_counts
from fidelbpe.evaluation.measuring import StoredMeasurements
from fidelbpe.evaluation.samples import Group, Sample
from fidelbpe.evaluation.token_counts import CountedText, StoredCounts
from fidelbpe.tasks.runtime.caching import OPTIONS, Workspace, checkpointed
from fidelbpe.tokenizer.stored import StoredModel


@task(name="evaluate-sample", **OPTIONS)
@checkpointed
def draw_sample(workspace: Workspace, groups: list[Group], *, sample_mb: float, seed: int) -> Sample:
    """Draw the text to measure on: some of each subset's held-out text, and the start of each evaluation file."""
    max_bytes = sample_mb * 1e6
    lines_of_groups = []
    file_documents = {}  # How many documents each evaluation file has in all, by its group's number.
    for number, group in enumerate(groups):
        tables = (shard.file.table("id", "text") for shard in group.shards)
        if group.is_file:
            texts = (table["text"] for table in tables)
            # The start and not a random draw, so that files that translate each other stay line for line.
            lines, document_count = samples.take_start(texts, max_bytes=max_bytes)
            file_documents[number] = document_count
        else:
            lines = samples.draw(tables, max_bytes=max_bytes, seed=seed)
        lines_of_groups.append(lines)
    file = workspace.checkpoint.put_table("sample", samples.join_groups(lines_of_groups))
    return Sample(file, file_documents)


@task(name="evaluate-counts", **OPTIONS)
@checkpointed
def count_tokens(workspace: Workspace, model: StoredModel, text: CountedText, *, first_new_id: int) -> StoredCounts:
    """Count how often each token occurs in the training text."""
    backend = model.open().backend
    # The learner's own counts are of all the text, so they won't do beside another tokenizer's counts of a sample.
    if backend.counts is None or text.share < 1:
        backend.counts = token_counts.of(backend, text, first_new_id=first_new_id)
    file = workspace.checkpoint.put("counts.json", json.dumps(backend.counts).encode())
    rare_tokens = len(token_counts.rare_ids(backend)) if backend.counts else None
    return StoredCounts(file, rare_tokens=rare_tokens)


@task(name="evaluate", **OPTIONS)
@checkpointed
def evaluate(
    workspace: Workspace, models: list[StoredModel], sample: Sample, *, views: list[list[int]], reference: int | None
) -> StoredMeasurements:
    """Measure the tokenizers, ours first.

    A *group* is the sample's lines from one subset or one evaluation file. A *view* lists the numbers of the groups
    that are measured together. `reference` is the group of the file that the other evaluation files may translate.
    """
    tokenizers = [model.open() for model in models]
    translations = measuring.translations_of(reference, sample.file_documents)
    measurements = measuring.measure(tokenizers, sample.lines.table(), views=views, translations=translations)
    return measuring.store(workspace.checkpoint, measurements)
