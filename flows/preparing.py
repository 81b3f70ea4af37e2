"""The corpus stages alone, written out as one file."""

from collections.abc import Iterable, Iterator

import polars as pl

from fidelbpe import storage
from fidelbpe.config import Config
from fidelbpe.corpus import shards, writing
from fidelbpe.errors import InputError
from fidelbpe.flows import corpus as corpus_stages
from fidelbpe.flows import engines, pipeline
from fidelbpe.flows.corpus import Stream
from fidelbpe.flows.run import started
from fidelbpe.jsonfile import Json
from fidelbpe.urls import redact


def prepare(config: Config, until: str, output: str, rejects: str | None) -> Json:
    writing.check(output, (".jsonl", ".parquet", ".txt"))
    if rejects:
        writing.check(rejects, (".jsonl", ".parquet"))
        if storage.absolute(rejects) == storage.absolute(output):
            raise InputError("--output and --rejects name the same file. Give each its own.")
    planned = pipeline.plan(config)
    inputs = {file.url for stream in (*planned.corpus.sources, *planned.corpus.evaluation) for file in stream.files}
    if clash := next((place for place in (output, rejects) if place and storage.absolute(place) in inputs), None):
        raise InputError(f"{redact(clash)} is one of the inputs. Write the result somewhere else.")
    with engines.without_server(config) as engine, started(config, engine) as run:
        sources = corpus_stages.prepare(run, planned.config, planned.corpus, until).sources
        documents = writing.write(output, (table for source in sources for table in _documents(source)))
        if rejects:
            writing.write(rejects, (table for source in sources for table in _rejects(source)))
    audits = [source.audit() for source in sources]
    return {"output": redact(output), "documents": documents, "corpus": audits, "stages": run.stages}


def _documents(stream: Stream) -> Iterator[pl.DataFrame]:
    if stream.split:
        tables = (shards.in_order(done[shards.TRAIN].table(), done[shards.HELD_OUT].table()) for done in stream.split)
    else:
        refs = [done[shards.DOCUMENTS] for done in stream.normalized] or [ref for _, ref in stream.raw_shards()]
        tables = (ref.table() for ref in refs)
    return _labelled(stream, tables)


def _rejects(stream: Stream) -> Iterator[pl.DataFrame]:
    stages = (*stream.ingested, *stream.normalized, *stream.split)
    refs = (ref for done in stages for name, ref in done.files.items() if name.endswith(shards.REJECTS))
    return _labelled(stream, (ref.table() for ref in refs))


def _labelled(stream: Stream, tables: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    pairs = zip(stream.digests, stream.files, strict=True)
    names = {digest[: shards.DIGEST_LENGTH]: file.name for digest, file in reversed(list(pairs))}
    digest, place = pl.col("id").str.head(shards.DIGEST_LENGTH), pl.col("id").str.slice(shards.DIGEST_LENGTH)
    for table in tables:
        yield table.select(
            (digest.replace(names) + place).alias("id"),
            pl.lit(stream.name).alias("source"),
            pl.lit(stream.source.lang, pl.String).alias("lang"),
            pl.exclude("id"),
        )
