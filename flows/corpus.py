"""The first half of the pipeline: ingest, normalize, dedupe."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from fidelbpe import scripts, storage
from fidelbpe.config import Config, Normalize, Source
from fidelbpe.corpus import audit, duplicates, listing, shards
from fidelbpe.corpus.listing import InputFile
from fidelbpe.errors import InputError, StorageError, TransientError
from fidelbpe.flows.run import Run
from fidelbpe.jsonfile import Json
from fidelbpe.store import Checkpoint, Ref
from fidelbpe.tasks import dedupe
from fidelbpe.tasks.ingest import ingest
from fidelbpe.tasks.normalize import normalize
from fidelbpe.urls import basename

log = logging.getLogger(__name__)
_DOCUMENTS_PER_MATCH_TASK = 200_000
_MOST_LONE_FILES = 20


@dataclass
class Stream:
    """A source, or a set of evaluation files, with its checkpoints from each stage so far."""

    source: Source
    files: list[InputFile]
    passed_over: list[str]
    is_evaluation: bool
    digests: list[str] = field(default_factory=list)
    ingested: list[Checkpoint] = field(default_factory=list)
    normalized: list[Checkpoint] = field(default_factory=list)
    split: list[Checkpoint] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.source.name or ""

    def raw_shards(self) -> Iterator[tuple[str, Ref]]:
        for file, done in zip(self.files, self.ingested, strict=True):
            for number, part in enumerate(parts := done.facts["parts"]):
                yield _numbered(basename(file.name), number, len(parts)), done[part]

    def audit(self) -> Json:
        files = {file.name: done.facts for file, done in zip(self.files, self.ingested, strict=True)}
        found = audit.of_source(
            self.name, files, *([done.facts for done in stage] for stage in (self.normalized, self.split))
        )
        return found | {"lang": self.source.lang, "passed_over": list(map(basename, self.passed_over))}


@dataclass(frozen=True)
class Corpus:
    sources: list[Stream]
    evaluation: list[Stream]
    seen: Sequence[Ref] = ()  # Fingerprints of the documents and lines that training may meet.


def find(config: Config) -> Corpus:
    """List every input, so that a wrong path stops the run before any work."""
    scripts.pattern(config.normalize.script)
    sources, taken = [], set[str]()
    for source in listing.sources_of(config):
        found = listing.list_files(source.path, source.input or config.input)
        # A file that two sources name belongs to the first.
        if files := [file for file in found.files if file.url not in taken]:
            sources.append(Stream(source, files, found.passed_over, is_evaluation=False))
        taken.update(file.url for file in files)
    if not config.sources and sum(len(stream.files) == 1 for stream in sources) > _MOST_LONE_FILES:
        sources = _with_lone_files_joined(sources)
    named = listing.evaluation_files(config.evaluate.files, config.evaluate.reference, config.input)
    evaluation = [Stream(Source(path=file.url, name=name), [file], [], True) for name, file in named.items()]
    return Corpus(sources, evaluation)


def _with_lone_files_joined(sources: Sequence[Stream]) -> list[Stream]:
    """A shell has expanded a glob. As sources, the files would each be split, counted and measured apart."""
    lone = [stream for stream in sources if len(stream.files) == 1]
    files, passed_over = [stream.files[0] for stream in lone], [name for stream in lone for name in stream.passed_over]
    joined = Stream(Source(path=files[0].url, name="files"), files, passed_over, is_evaluation=False)
    return [joined, *(stream for stream in sources if len(stream.files) > 1)]


def prepare(run: Run, config: Config, corpus: Corpus, until: str = "dedupe") -> Corpus:
    streams = [*corpus.evaluation, *corpus.sources]
    _ingest(run, config, streams)
    if until != "ingest":
        _normalize(run, config, streams)
    seen = _dedupe(run, config, streams) if until == "dedupe" else []
    return Corpus(corpus.sources, corpus.evaluation, seen)


def _numbered(name: str, number: int, total: int) -> str:
    return name if total == 1 else f"{name} {number + 1}"


def _digest(file: InputFile) -> str:
    try:
        return storage.digest(file.url)
    except FileNotFoundError:
        raise InputError(f"{file.name} is gone, or is a link to nothing.") from None
    except StorageError as error:
        raise error if isinstance(error, TransientError) else InputError(str(error)) from None


def _ingest(run: Run, config: Config, streams: Sequence[Stream]) -> None:
    specs = []
    with ThreadPoolExecutor() as pool:
        for stream in streams:
            stream.digests = list(pool.map(_digest, stream.files))
            options = {
                "input": (stream.source.input or config.input).model_dump(),
                "shard_bytes": int(config.shard_mb * 1e6),
            }
            specs += [
                (
                    file.name,
                    {"format": file.format, "compression": file.compression, **options},
                    {"file": [Ref(file.url, digest)]},
                )
                for file, digest in zip(stream.files, stream.digests, strict=True)
            ]
    done = iter(run.map(ingest, specs))
    for stream in streams:
        stream.ingested = [next(done) for _ in stream.files]
        _log_reading(stream)


def _log_reading(stream: Stream) -> None:
    pairs = [(file.name, done.facts) for file, done in zip(stream.files, stream.ingested, strict=True)]
    choices: defaultdict[str, list[str]] = defaultdict(list)
    for name, facts in pairs:
        for line, reason in facts["bad"]:
            log.warning("%s:%d: skipped, %s", name, line, reason)
        if more := facts["bad_count"] - len(facts["bad"]):
            log.warning("%s: skipped %d more bad records, which `prepare --rejects FILE` lists", name, more)
        for note in [*facts["notes"], *([audit.choice_of_fields(facts)] if facts["fields"] else [])]:
            choices[note].append(name)
    if not any(facts["documents"] for _, facts in pairs):
        name, facts = pairs[0]
        place = name if len(pairs) == 1 else f"Source '{stream.name}'"
        fields = ", ".join(map(repr, facts["left_out"][:30]))
        advice = (
            f"No field looks like prose; name one of {fields} with --column."
            if fields
            else "It is empty, or has only blank or bad records."
        )
        raise InputError(f"{place} has no text. {advice}")
    for note, names in choices.items():
        log.info("%s: %s", names[0] if len(names) == 1 else f"{len(names)} files of {stream.name}", note)
    for name in stream.passed_over:
        log.info("Passed over %s", name)
    for name in (name for name, facts in pairs if not facts["documents"]):
        log.warning("%s has no text", name)


def _normalize(run: Run, config: Config, streams: Sequence[Stream]) -> None:
    def settings(stream: Stream) -> Json:
        own = {"homophones": stream.source.homophones or config.normalize.homophones}
        # Evaluation text is cleaned only to be matched against the corpus, so none of it is filtered.
        unfiltered = Normalize().model_dump(include={"min_length", "max_length", "min_script_share"})
        return config.normalize.model_dump() | own | (unfiltered if stream.is_evaluation else {})

    parts = [(stream, label, ref) for stream in streams for label, ref in stream.raw_shards()]
    specs = [(label, settings(stream), {"documents": [ref]}) for stream, label, ref in parts]
    for (stream, _, _), done in zip(parts, run.map(normalize, specs), strict=True):
        stream.normalized.append(done)
    for stream in streams:
        if not any(done.facts["documents"] for done in stream.normalized):
            reasons = ", ".join(f"{count:,} {why}" for why, count in stream.audit()["dropped"].items())
            raise InputError(f"Every document of '{stream.name}' was dropped ({reasons}). Loosen the filters.")


def _packs(stream: Stream, pack_bytes: float) -> Iterator[tuple[Stream, str, list[Ref]]]:
    """Small shards travel together, so that a folder of small files makes few tasks from here on."""
    packs: list[list[Ref]] = []
    size = 0
    for done in (done for done in stream.normalized if done.facts["documents"]):
        if not packs or size + done.facts["bytes"] > pack_bytes:
            packs.append([])
            size = 0
        packs[-1].append(done[shards.DOCUMENTS])
        size += done.facts["bytes"]
    return ((stream, f"{stream.name} {number}", refs) for number, refs in enumerate(packs, 1))


def _dedupe(run: Run, config: Config, streams: list[Stream]) -> list[Ref]:
    settings, is_near = config.dedupe, config.dedupe.remove == "near"
    packs = [pack for stream in streams for pack in _packs(stream, config.shard_mb * 1e6)]
    evaluation = [ref for stream, _, refs in packs if stream.is_evaluation for ref in refs]
    signed = run.map(
        dedupe.sign,
        [(label, {"minhash": is_near}, {"documents": refs, "evaluation": evaluation}) for _, label, refs in packs],
    )
    signatures = [done["signatures.parquet"] for done in signed]

    documents = sum(done.facts["documents"] for done in signed)
    tasks = min(documents // _DOCUMENTS_PER_MATCH_TASK + 1, duplicates.BANDS) if is_near else 0
    bands = [list(range(first, duplicates.BANDS, tasks)) for first in range(tasks)]
    matched = run.map(
        dedupe.match,
        [
            (
                f"bands {some[0] + 1}",
                {"bands": some, "threshold": settings.threshold},
                {"signatures": signatures},
            )
            for some in bands
        ],
    )

    numbers = {id(stream): number for number, stream in enumerate(streams)}
    sources = [-1 if stream.is_evaluation else numbers[id(stream)] for stream, _, _ in packs]
    judged = run.one(
        dedupe.judge,
        "corpus",
        settings.model_dump() | {"seed": config.seed, "sources": sources},
        {"signatures": signatures, "pairs": [done["pairs.parquet"] for done in matched]},
    )

    kept = [
        (*pack, judged[f"verdicts-{number:05}.bin"]) for number, pack in enumerate(packs) if not pack[0].is_evaluation
    ]
    specs = [
        (label, dict[str, int](), {"documents": refs, "verdicts": [verdicts]}) for _, label, refs, verdicts in kept
    ]
    for (stream, *_), done in zip(kept, run.map(dedupe.split, specs), strict=True):
        stream.split.append(done)
    return [judged["seen.parquet"], *(done[shards.SEEN_LINES] for stream in streams for done in stream.split)]
