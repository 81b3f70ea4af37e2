"""The stages that every flow starts with: ingest, normalize, dedupe."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from fidelbpe.config.settings import Config
from fidelbpe.corpus import audit, portions, remarks, shards
from fidelbpe.corpus.audit import SourceRecord
from fidelbpe.corpus.clean import normalization
from fidelbpe.corpus.dedupe import matching
from fidelbpe.corpus.find import listing
from fidelbpe.corpus.find.sources import SourceFiles
from fidelbpe.corpus.portions import Portion
from fidelbpe.corpus.shards import Cleaned, Ingested, Split
from fidelbpe.storage.urls import basename
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks import dedupe
from fidelbpe.tasks.ingest import ingest
from fidelbpe.tasks.normalize import normalize
from fidelbpe.tasks.runners import Future


@dataclass(frozen=True)
class Stream:
    """A source or an evaluation file, with the futures of its tasks so far."""

    found: SourceFiles
    labels: Sequence[str]  # Of the ingest tasks.
    ingested: Sequence[Future[Ingested]]
    cleaned: Sequence[Future[Cleaned]] = ()
    split: Sequence[Future[Split]] = ()

    def record(self) -> SourceRecord:
        """Waits for the tasks."""
        ingested, cleaned = [one.result() for one in self.ingested], [one.result() for one in self.cleaned]
        return SourceRecord(self.found, ingested, cleaned, [one.result() for one in self.split])


@dataclass(frozen=True)
class Corpus:
    sources: list[Stream]
    evaluation: list[Stream]
    judged: Future[dedupe.Judged]
    portions: list[Portion]  # What one tokenizer learns from.

    def records(self) -> list[SourceRecord]:
        return [self.sources[number].record() for number in dict.fromkeys(one.source for one in self.portions)]

    def audit(self) -> list[Json]:
        return list(map(audit.of_source, self.records()))

    def packs_of(self, portion: Portion) -> list[Future[Split]]:
        return [self.sources[portion.source].split[pack] for pack, _ in portion.parts]

    def by_tokenizer(self, config: Config) -> Iterator[tuple[Config, "Corpus"]]:
        for lang in dict.fromkeys(one.lang for one in self.portions if config.per_language and one.lang):
            yield config.for_language(lang), replace(self, portions=[one for one in self.portions if one.lang == lang])
        yield config, self


def prepare(inputs: Sequence[SourceFiles], config: Config) -> Corpus:
    return deduplicate(normalize_shards(ingest_files(inputs, config), config), config)


def ingest_files(inputs: Sequence[SourceFiles], config: Config) -> list[Stream]:
    streams = []
    with ThreadPoolExecutor() as hashing:
        for found in inputs:
            ingested, labels = [], []
            for files in listing.batches(
                hashing.map(listing.with_digest, found.files), len(found.files), config.shard_mb
            ):
                labels.append(basename(files[0].name) + (f" and {len(files) - 1} more" if files[1:] else ""))
                ingested.append(
                    ingest.submit(files, found.source.input or config.input, config.shard_mb, label=labels[-1])
                )
            streams.append(Stream(found, labels, ingested))
    return streams


def normalize_shards(streams: Sequence[Stream], config: Config) -> list[Stream]:
    """A file's shards are submitted as soon as it has been read."""
    result = []
    for stream in streams:
        source = stream.found.source
        settings = normalization.settings_for(source.homophones, stream.found.is_evaluation, config.normalize)
        cleaned = [
            normalize.submit(shard, source.lang, settings, label=f"{label} {number}", wait_for=[ingested])
            for label, ingested in zip(stream.labels, stream.ingested, strict=True)
            for number, shard in enumerate(ingested.result().shards, 1)
        ]
        remarks.after_reading(stream.record())
        result.append(replace(stream, cleaned=cleaned))
    return result


def deduplicate(streams: Sequence[Stream], config: Config) -> Corpus:
    """Drop the copies across all sources, and hold some documents out. Evaluation files come first in `streams`."""
    settings, is_near = config.dedupe, config.dedupe.remove == "near"
    evaluation = [future for stream in streams if stream.found.is_evaluation for future in stream.cleaned]
    packs, signed, documents = [], [], 0
    for number, stream in enumerate(streams):
        record = stream.record()
        remarks.after_cleaning(record)
        documents += sum(done.shard.documents for done in record.cleaned)
        for at, members in enumerate(shards.packs([done.shard for done in record.cleaned], config.shard_mb), 1):
            pack, label = [stream.cleaned[member] for member in members], f"{stream.found.name} {at}"
            packs.append((-1 if stream.found.is_evaluation else number, pack, label))
            signed.append(dedupe.sign.submit(pack, evaluation, is_near, label=label))

    matched = [
        dedupe.match.submit(
            signed, sum(source < 0 for source, *_ in packs), bands, settings.threshold, label=f"bands {bands[0] + 1}"
        )
        for bands in (matching.band_groups(documents) if is_near else [])
    ]
    judged = dedupe.judge.submit(
        signed, matched, [source for source, *_ in packs], settings, config.seed, label="corpus"
    )

    split: list[list[Future[Split]]] = [[] for _ in streams]
    for (source, pack, label), signatures, verdicts in zip(packs, signed, judged.result().verdicts, strict=True):
        if source >= 0:
            split[source].append(dedupe.split.submit(pack, signatures, verdicts, label=label, wait_for=[judged]))
    sources = [replace(stream, split=own) for stream, own in zip(streams, split, strict=True) if own]
    files = [stream for stream in streams if stream.found.is_evaluation]
    return Corpus(sources, files, judged, portions.of([stream.record() for stream in sources]))
