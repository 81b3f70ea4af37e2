"""The corpus stages alone, written out as one file. They run with no server."""

from typing import TypedDict

from fidelbpe.config.settings import Config
from fidelbpe.corpus import audit, remarks, writing
from fidelbpe.corpus.find import sources
from fidelbpe.flows import corpus
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks import run
from fidelbpe.tasks.ledger import StageAccount


class Prepared(TypedDict):
    output: str
    documents: int
    corpus: list[Json]
    stages: dict[str, StageAccount]


def prepare(config: Config, until: str, output: str, rejects: str | None) -> Prepared:
    """`until` is the last stage to run: ingest, normalize or dedupe."""
    inputs = sources.find(sources.with_data(config))
    writing.check(output, rejects, (file.url for found in inputs for file in found.files))
    with run.started(config) as this_run:
        streams = corpus.ingest_files(inputs, config)
        if until != "ingest":
            streams = corpus.normalize_shards(streams, config)
        if until == "dedupe":
            streams = corpus.deduplicate(streams, config).sources
        records = [stream.record() for stream in streams if not stream.found.is_evaluation]
        for record in records if until != "dedupe" else []:
            (remarks.after_cleaning if until == "normalize" else remarks.after_reading)(record)
        documents = writing.write(output, (table for record in records for table in writing.documents(record)))
        if rejects:
            writing.write(rejects, (table for record in records for table in writing.rejects(record)))
    audits = list(map(audit.of_source, records))
    return Prepared(output=output, documents=documents, corpus=audits, stages=this_run.ledger.stages())
