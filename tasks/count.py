import tokenizers

from fidelbpe.bpe import counts, extension
from fidelbpe.bpe.training import Rule
from fidelbpe.corpus import shards
from fidelbpe.jsonfile import Json
from fidelbpe.store import Job, Writer
from fidelbpe.tasks.checkpointing import checkpointed


@checkpointed("count", version=1)
def count(job: Job, out: Writer) -> Json:
    """Count the pieces of one pack of training text, under a recipe's rule or a base tokenizer's."""
    texts = shards.read(job.inputs["documents"], "text")["text"]
    if "base" in job.inputs:
        base = tokenizers.Tokenizer.from_buffer(job.inputs["base"][0].read())
        tables = {"words": extension.split_chunks(counts.count_chunks(texts).table(), base, job.settings["script"])}
    else:
        rule = Rule(**job.settings["rule"])
        tables, texts = {}, rule.prepared(texts)
        if rule.needs_words:
            tables["words"] = rule.words(counts.count_chunks(texts))
        if rule.needs_lines:
            tables["phrases"] = rule.phrases(counts.sample_lines(texts, job.settings["line_rate"], rule.seed))
    for name, table in tables.items():
        out.put_table(f"{name}.parquet", table)
    return {name: len(table) for name, table in tables.items()}
