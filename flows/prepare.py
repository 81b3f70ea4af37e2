"""The stages that every flow starts with: ingest, normalize and dedupe. `fidelbpe prepare` runs them alone."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl
from prefect import unmapped
from prefect.futures import PrefectFuture

from fidelbpe import storage
from fidelbpe.config.cleaning import Normalize
from fidelbpe.config.settings import Config
from fidelbpe.corpus import audit, shards, writing
from fidelbpe.corpus.audit import SourceAudit
from fidelbpe.corpus.clean import normalization
from fidelbpe.corpus.dedupe import matching, recurring_lines
from fidelbpe.corpus.find import listing, sources
from fidelbpe.corpus.find.listing import InputFile
from fidelbpe.corpus.find.sources import SourceFiles
from fidelbpe.corpus.prepared import Corpus, SourceResults, subsets_of
from fidelbpe.corpus.quotes import Duplicate
from fidelbpe.corpus.shards import Cleaned, Deduplicated, Ingested, Shard
from fidelbpe.release import training_config
from fidelbpe.storage.checkpoints import Ref
from fidelbpe.storage.urls import basename
from fidelbpe.tasks import dedupe, dedupe_lines
from fidelbpe.tasks.ingest import ingest
from fidelbpe.tasks.normalize import normalize
from fidelbpe.tasks.runtime.ledger import StageAccount
from fidelbpe.tasks.runtime.run import Run, run_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SourceTasks:
    """A source or an evaluation file, with the tasks that have been submitted for it."""

    found: SourceFiles
    labels: Sequence[str]  # One for each task in `ingested`, such as "news.txt and 3 more".
    ingested: Sequence[PrefectFuture[Ingested]]
    cleaned: Sequence[PrefectFuture[Cleaned]] = ()
    deduplicated: Sequence[PrefectFuture[Deduplicated]] = ()
    duplicates: Mapping[str, Duplicate] = field(default_factory=dict)

    def results(self) -> SourceResults:
        """Waits for the tasks."""
        return SourceResults(
            self.found,
            ingested=[future.result() for future in self.ingested],
            cleaned=[future.result() for future in self.cleaned],
            deduplicated=[future.result() for future in self.deduplicated],
            duplicates=self.duplicates,
        )


@dataclass(frozen=True)
class _Batch:
    """The clean shards of one source that go through dedupe together."""

    source: int  # Its number among the inputs, or dedupe.EVALUATION_FILE.
    label: str
    shards: list[PrefectFuture[Cleaned]]
    signed: PrefectFuture[dedupe.Signed]


def prepare_corpus(run: Run, inputs: Sequence[SourceFiles], config: Config) -> Corpus:
    raw = ingest_files(run, inputs, config)
    clean = normalize_shards(run, raw, config)
    return deduplicate(run, clean, config)


def ingest_files(run: Run, inputs: Sequence[SourceFiles], config: Config) -> list[SourceTasks]:
    """Submit a task for each file, or for each batch of small ones, as soon as its files have been hashed.

    The hashing must come first, since a file's digest is part of the key of its task's checkpoint.
    """
    cleaned_later = tuple(key for key in ("html", "markdown", "quality") if getattr(config.normalize, key))
    submitted = []
    with ThreadPoolExecutor() as hashing:
        for found in inputs:
            settings = found.source.input or config.input
            hashed_files = listing.with_digests(found.files, hashing)
            labels = []
            ingested = []
            for files in listing.batches(hashed_files, len(found.files), config.shard_mb):
                label = _label_of(files)
                future = ingest.submit(
                    run.workspace(label),
                    files,
                    settings=settings,
                    cleaned_later=cleaned_later,
                    shard_mb=config.shard_mb,
                )
                labels.append(label)
                ingested.append(future)
            submitted.append(SourceTasks(found, labels, ingested))
    return submitted


def _label_of(files: Sequence[InputFile]) -> str:
    first = basename(files[0].name)
    return first if len(files) == 1 else f"{first} and {len(files) - 1} more"


def normalize_shards(run: Run, raw: Sequence[SourceTasks], config: Config) -> list[SourceTasks]:
    """A file's shards are submitted as soon as it has been read."""
    submitted = []
    for tasks in raw:
        source = tasks.found.source
        settings = _settings_of(tasks, config)
        if config.dedupe.lines and not tasks.found.is_evaluation:
            settings = normalization.before_lines_are_counted(settings)
        cleaned: list[PrefectFuture[Cleaned]] = []
        for label, ingested in zip(tasks.labels, tasks.ingested, strict=True):
            raw_shards = ingested.result().shards
            workspaces = run.workspaces(f"{label} {number + 1}" for number in range(len(raw_shards)))
            upstream: list[PrefectFuture[Any]] = [ingested]
            # `map` submits a task for each workspace and its shard. An `unmapped` value goes whole to every task.
            cleaned += normalize.map(
                workspaces, raw_shards, lang=unmapped(source.lang), settings=unmapped(settings), wait_for=upstream
            )
        audit.review_reading(tasks.results())  # Logs what was skipped, and stops the run if no file had text.
        submitted.append(replace(tasks, cleaned=cleaned))
    return _strip_recurring_lines(run, submitted, config) if config.dedupe.lines else submitted


def _settings_of(tasks: SourceTasks, config: Config) -> Normalize:
    found = tasks.found
    return normalization.settings_for(
        config.normalize, homophones=found.source.homophones, is_evaluation=found.is_evaluation
    )


def deduplicate(run: Run, clean: Sequence[SourceTasks], config: Config) -> Corpus:
    """Drop the copies across all sources, and hold some documents out. Evaluation files come first in `clean`."""
    batches = _sign_batches(run, clean, config)
    matched = _match_near_copies(run, batches, config) if config.dedupe.remove == "near" else []
    judged = dedupe.judge.submit(
        run.workspace("corpus"),
        [batch.signed for batch in batches],
        matched,
        sources=[batch.source for batch in batches],
        settings=config.dedupe,
        seed=config.seed,
    )

    judgement = judged.result()
    splits = {}  # By the batch's number.
    for number, batch in enumerate(batches):
        # An evaluation file is there only so that its copies are dropped from the sources.
        if batch.source != dedupe.EVALUATION_FILE:
            splits[number] = dedupe.split.submit(
                run.workspace(batch.label),
                batch.shards,
                batch.signed,
                judgement.verdicts[number],
                judgement.quoted_rows(number),
                wait_for=[judged],
            )

    finished = []
    for source, tasks in enumerate(clean):
        own_splits = {number: future for number, future in splits.items() if batches[number].source == source}
        examples = [example for example in judgement.examples if example.dropped.batch in own_splits]
        duplicates = {example.reason: _quoted(example, splits) for example in examples}
        finished.append(replace(tasks, deduplicated=list(own_splits.values()), duplicates=duplicates))
    return _as_corpus(finished, judgement)


def _quoted(example: dedupe.Example, splits: Mapping[int, PrefectFuture[Deduplicated]]) -> Duplicate:
    dropped = splits[example.dropped.batch].result().quotes[example.dropped.row]
    kept = splits[example.kept.batch].result().quotes[example.kept.row]
    return Duplicate(dropped, kept).where_they_differ()


def _strip_recurring_lines(run: Run, clean: Sequence[SourceTasks], config: Config) -> list[SourceTasks]:
    """The same sources, with shards that have lost their recurring lines. Evaluation files stay as they are."""
    evaluation_files = [tasks for tasks in clean if tasks.found.is_evaluation]
    source_tasks = [tasks for tasks in clean if not tasks.found.is_evaluation]
    cleaned = [future for tasks in source_tasks for future in tasks.cleaned]
    labels = [f"{tasks.found.name} {number + 1}" for tasks in source_tasks for number in range(len(tasks.cleaned))]
    text_bytes = sum(future.result().shard.bytes for future in cleaned)
    partitions = recurring_lines.partitions_for(text_bytes)

    counted = dedupe_lines.count.map(run.workspaces(labels), cleaned, partitions=unmapped(partitions))
    partition_labels = [f"part {number + 1}" for number in range(partitions)]
    totals = dedupe_lines.add_up.map(run.workspaces(partition_labels), _regrouped(counted), wait_for=counted)
    upstream: list[PrefectFuture[Any]] = list(totals)

    finished = []
    labels_and_totals = zip(labels, _regrouped(totals), strict=True)
    for tasks in source_tasks:
        stripped = []
        for first in tasks.cleaned:
            label, own_totals = next(labels_and_totals)
            future = dedupe_lines.strip.submit(
                run.workspace(label),
                first,
                own_totals,
                least_spread=config.dedupe.least_spread,
                lang=tasks.found.source.lang,
                settings=_settings_of(tasks, config),
                wait_for=upstream,
            )
            stripped.append(future)
        finished.append(replace(tasks, cleaned=stripped))
    return evaluation_files + finished


def _regrouped(results: Sequence[PrefectFuture[dedupe_lines.LineCounts]]) -> list[list[Ref]]:
    """The first table of every result, then the second of every result, and so on."""
    tables_of_results = [future.result().tables for future in results]
    return [list(tables) for tables in zip(*tables_of_results, strict=True)]


def _sign_batches(run: Run, clean: Sequence[SourceTasks], config: Config) -> list[_Batch]:
    """Group each source's shards into batches of about `shard_mb`, and submit a task to fingerprint each batch."""
    evaluation_shards: list[PrefectFuture[Cleaned]] = []
    for tasks in clean:
        if tasks.found.is_evaluation:
            evaluation_shards += tasks.cleaned

    batches = []
    with_minhash = config.dedupe.remove == "near"
    for source_number, tasks in enumerate(clean):
        results = tasks.results()
        audit.review_cleaning(results)  # Stops the run if the filters dropped every document.
        source = dedupe.EVALUATION_FILE if tasks.found.is_evaluation else source_number
        groups = shards.group_into_batches(results.kept_shards(), config.shard_mb)
        for batch_number, shard_numbers in enumerate(groups, start=1):
            label = f"{results.name} {batch_number}"
            members = [tasks.cleaned[number] for number in shard_numbers]
            signed = dedupe.sign.submit(
                run.workspace(label), members, evaluation=evaluation_shards, with_minhash=with_minhash
            )
            batches.append(_Batch(source, label, members, signed))
    return batches


def _match_near_copies(run: Run, batches: Sequence[_Batch], config: Config) -> list[PrefectFuture[dedupe.Matched]]:
    """A MinHash is cut into bands, and near copies are likely to agree in one. Each task searches some of the bands."""
    signed = [batch.signed for batch in batches]
    documents = sum(future.result().documents for future in signed)
    evaluation_batches = [batch for batch in batches if batch.source == dedupe.EVALUATION_FILE]
    matched = []
    for bands in matching.band_groups(documents):
        future = dedupe.match.submit(
            run.workspace(f"bands {bands[0] + 1}"),
            signed,
            bands=bands,
            evaluation_batches=len(evaluation_batches),
            threshold=config.dedupe.threshold,
        )
        matched.append(future)
    return matched


def _as_corpus(finished: Sequence[SourceTasks], judged: dedupe.Judged) -> Corpus:
    subsets = []
    evaluation_files = []
    written_by: dict[Shard, object] = {}  # The task behind each training shard, for Prefect's graph.
    for tasks in finished:
        if tasks.found.is_evaluation:
            evaluation_files.append(tasks.results())
        else:
            subsets += subsets_of(tasks.results())
        for future in tasks.deduplicated:
            for split in future.result().splits:
                written_by[split.training] = future
    return Corpus(subsets, evaluation_files, seen=judged.seen, text_digest=judged.text_digest, written_by=written_by)


@dataclass(frozen=True)
class Prepared:
    """The fields are the keys of `prepare --json`."""

    output: str
    documents: int
    corpus: list[SourceAudit]
    stages: dict[str, StageAccount]


def prepare_to_file(
    config: Config, *, config_file: str | None, until: str, output: str, rejects: str | None
) -> Prepared:
    """Write out what is left after the stage `until`. This needs no server."""
    config = training_config.completed(config, config_file)
    is_first_try = config_file is None and not storage.kind(output)
    config = sources.with_default_data(config, allow_sample=is_first_try)
    inputs = sources.find(config)
    input_urls = {file.url for found in inputs for file in found.files}
    writing.check_outputs(output, rejects=rejects, inputs=input_urls)
    with run_of(config) as run:
        results = _run_until(run, inputs, config, last_stage=until)
        documents = writing.write(output, writing.documents(results, general=config.input))
        if rejects:
            writing.write(rejects, writing.rejects(results))
        audits = audit.of_sources(results)
        stages = run.ledger.stages()
        return Prepared(output=output, documents=documents, corpus=audits, stages=stages)


def prepare_to_table(config: Config, *, config_file: str | None) -> pl.LazyFrame:
    """What `fidelbpe.prepare` returns."""
    config = training_config.completed(config, config_file)
    config = sources.with_default_data(config, allow_sample=False)
    with run_of(config) as run:
        results = prepare_corpus(run, sources.find(config), config).sources
    advice = audit.crawl_advice(audit.of_sources(results))
    if advice:
        log.warning("%s", advice)
    return writing.lazily(results, general=config.input)


def _run_until(run: Run, inputs: Sequence[SourceFiles], config: Config, *, last_stage: str) -> list[SourceResults]:
    """`last_stage` is "ingest", "normalize" or "dedupe"."""
    if last_stage == "dedupe":
        return prepare_corpus(run, inputs, config).sources

    submitted = ingest_files(run, inputs, config)
    review = audit.review_reading
    if last_stage == "normalize":
        submitted = normalize_shards(run, submitted, config)
        review = audit.review_cleaning
    results = [tasks.results() for tasks in submitted if not tasks.found.is_evaluation]
    # A stage's results are reviewed by the stage after it, which doesn't run here.
    for source in results:
        review(source)
    return results
