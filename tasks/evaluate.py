from fidelbpe import jsonfile, loading
from fidelbpe.evaluation import metrics, samples
from fidelbpe.jsonfile import Json
from fidelbpe.store import Job, Writer
from fidelbpe.tasks.checkpointing import checkpointed


@checkpointed("evaluate", version=1)
def evaluate(job: Job, out: Writer) -> Json:
    """Measure the tokenizers on a sample of each source's held-out text, and on the evaluation files."""
    settings, groups, documents = job.settings, [], {}
    for number, is_file in enumerate(settings["is_file"]):
        tables = (ref.table("text") for ref in job.inputs[f"text {number}"])
        if is_file:
            group, documents[number] = samples.leading((table["text"] for table in tables), settings["max_bytes"])
        else:
            group = samples.drawn(tables, settings["max_bytes"], settings["seed"])
        groups.append(group)
    sample = samples.grouped(groups)
    tokenizers = [
        loading.from_files({filename: ref.read()}, filename)
        for filename, ref in zip(settings["models"], job.inputs["models"], strict=True)
    ]
    parallel = metrics.parallel_groups(documents, settings["reference"])
    results = metrics.compare(tokenizers, sample, settings["views"], parallel)
    out.put_table("sample.parquet", sample)
    out.put("metrics.json", jsonfile.dumps(results))
    return {}
