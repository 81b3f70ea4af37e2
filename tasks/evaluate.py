from fidelbpe.evaluation import metrics, samples
from fidelbpe.evaluation.samples import Group, Sample
from fidelbpe.storage import versioned
from fidelbpe.storage.checkpoints import Checkpoint
from fidelbpe.tasks.stage_task import checkpointed
from fidelbpe.tokenizer.stored import StoredModel


@checkpointed("evaluate")
def sample(checkpoint: Checkpoint, groups: list[Group], sample_mb: float, seed: int) -> Sample:
    """Draw the text to measure on: some of each source's held-out text, and the start of each evaluation file."""
    parts, file_documents = [], {}
    for number, group in enumerate(groups):
        tables = (ref.table("text") for ref in group.shards)
        if group.is_file:
            part, file_documents[number] = samples.leading((table["text"] for table in tables), sample_mb * 1e6)
        else:
            part = samples.drawn(tables, sample_mb * 1e6, seed)
        parts.append(part)
    return Sample(checkpoint.put_table("sample", samples.grouped(parts)), file_documents)


@checkpointed("evaluate")
def evaluate(
    checkpoint: Checkpoint, models: list[StoredModel], text: Sample, views: list[list[int]], reference: int | None
) -> metrics.Measured:
    """Measure the tokenizers on the sample. Each view is some of its groups, and so is `reference`."""
    parallel = metrics.parallel_groups(text.file_documents, reference)
    results = metrics.compare([model.open() for model in models], text.lines.table(), views, parallel)
    return metrics.Measured(checkpoint.put("metrics.json", versioned.dumps(results)))
