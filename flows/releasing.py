"""The end of the pipeline: evaluate, compress, publish."""

import json
from collections import defaultdict
from collections.abc import Sequence

from fidelbpe import jsonfile, storage
from fidelbpe.config import BYTE_LEVEL_RECIPES, Config
from fidelbpe.corpus import listing, shards
from fidelbpe.evaluation import metrics
from fidelbpe.evaluation.tables import SIZE_ROLE
from fidelbpe.flows.corpus import Corpus, Stream
from fidelbpe.flows.learning import Entrant
from fidelbpe.flows.run import Run
from fidelbpe.jsonfile import Json
from fidelbpe.release import catalog, records
from fidelbpe.release.publishing import METRICS_FILE, Candidate
from fidelbpe.store import Checkpoint, Ref
from fidelbpe.tasks.compress import compress
from fidelbpe.tasks.evaluate import evaluate
from fidelbpe.tasks.publish import HubUpload, Upload, publish, upload
from fidelbpe.urls import join, redact


def candidate(run: Run, config: Config, corpus: Corpus, entrants: Sequence[Entrant], base: dict[str, Ref]) -> Candidate:
    """Measure the entrants and export the first."""
    ours, names = entrants[0], listing.unique([entrant.name for entrant in entrants])
    groups = _groups(corpus)
    views = _views(corpus, list(groups))
    measured = _evaluate(run, config, corpus, entrants, groups, views)
    bundle = run.one(
        compress,
        config.name,
        {"compress": config.compress.model_dump(), "model": ours.filename, "base_files": list(base)},
        {"model": [ours.file], "sample": [measured["sample.parquet"]], "base": list(base.values())},
    )
    labels = [
        {"name": name, "role": one.role, "rare_tokens": one.rare_tokens}
        for name, one in zip(names, entrants, strict=True)
    ]
    figures = {
        "name": config.name,
        "recipe": "extend" if config.extend else config.recipe,
        "tokenizers": metrics.named(json.loads(measured["metrics.json"].read()), labels, list(views)),
        "corpus": [source.audit() for source in corpus.sources],
        "notes": [*ours.notes, *_caveats(config, corpus)],
        "left_out": bundle.facts["left_out"],
        "gate_failures": [f"{form} is broken: {why}" for form, why in bundle.facts["broken"].items()],
    }
    digests = [ref.sha256 for ref in (*bundle.files.values(), measured["metrics.json"])]
    shown = {name: (one.filename, one.file) for name, one in zip(names, entrants, strict=True) if one.role != SIZE_ROLE}
    identity = jsonfile.fingerprint([digests, config.publish.license])
    return Candidate(
        config,
        run.out,
        identity,
        bundle.files,
        figures,
        shown,
        measured["sample.parquet"],
        list(groups),
        corpus.seen,
    )


def release(run: Run, candidate: Candidate) -> Json:
    """Publish, and say what came of it."""
    config = candidate.config
    [was_there] = run.execute(publish, [candidate])
    version = candidate.version() or ""
    folder = join(candidate.home, version)
    records.write_needs(run.out, config.name, version, run.lease.keys)
    figures = candidate.metrics if was_there else jsonfile.read(join(folder, METRICS_FILE))
    # After a rollback the latest release is an older one, and the destinations follow it.
    latest = join(candidate.home, catalog.latest(candidate.home) or version)
    is_latest = latest == folder
    uploads = [Upload(latest, join(storage.absolute(target), config.name)) for target in config.publish.to]
    uploads += [HubUpload(latest, config.publish.hub, private=config.publish.private)] if config.publish.hub else []
    if uploads:
        run.execute(upload, uploads)
    return {
        "name": config.name,
        "release": redact(folder),
        "version": version,
        "published": not was_there,
        "latest": is_latest,
        "uploaded": [job.label for job in uploads if is_latest],
        "metrics": figures,
    }


def _has_held_out(source: Stream) -> bool:
    return any(done.facts["held_out"] for done in source.split)


def _groups(corpus: Corpus) -> dict[str, list[Ref]]:
    """The text to measure on, by name: one entry for each source, then one for each evaluation file."""
    names, refs = [], []
    for source in corpus.sources:
        kind, part = ("held-out", shards.HELD_OUT) if _has_held_out(source) else ("training text", shards.TRAIN)
        names.append(f"{source.name} {kind}")
        refs.append([done[part] for done in source.split])
    for stream in corpus.evaluation:
        names.append(stream.name)
        refs.append([ref for _, ref in stream.raw_shards()])
    return dict(zip(listing.unique(names), refs, strict=True))


def _views(corpus: Corpus, groups: list[str]) -> dict[str, list[int]]:
    """All held-out text together, each language that has several sources, and each group."""
    together: defaultdict[str, list[int]] = defaultdict(list)
    for number, stream in enumerate(corpus.sources):
        if _has_held_out(stream):
            together["all held-out"].append(number)
            if stream.source.lang:
                together[f"held-out in {stream.source.lang}"].append(number)
    pooled = {name: numbers for name, numbers in together.items() if len(numbers) > 1 and name not in groups}
    return pooled | {name: [number] for number, name in enumerate(groups)}


def _evaluate(
    run: Run,
    config: Config,
    corpus: Corpus,
    entrants: Sequence[Entrant],
    groups: dict[str, list[Ref]],
    views: dict[str, list[int]],
) -> Checkpoint:
    settings = {
        "models": [entrant.filename for entrant in entrants],
        "is_file": [stream.is_evaluation for stream in (*corpus.sources, *corpus.evaluation)],
        "views": list(views.values()),
        "reference": len(corpus.sources) if config.evaluate.reference else None,
        "max_bytes": config.evaluate.sample_mb * 1e6,
        "seed": config.seed,
    }
    texts = {f"text {number}": refs for number, refs in enumerate(groups.values())}
    return run.one(evaluate, config.name, settings, texts | {"models": [entrant.file for entrant in entrants]})


def _caveats(config: Config, corpus: Corpus) -> list[str]:
    notes = [
        f"Nothing of '{source.name}' is held out, so its figures come from training text and are too good."
        for source in corpus.sources
        if not _has_held_out(source) and any(done.facts["documents"] for done in source.split)
    ]
    if config.train.lowercase and not config.extend:
        notes.append("This tokenizer is lossy: it lowercases text.")
    if config.recipe not in BYTE_LEVEL_RECIPES and not config.extend:
        is_char = config.recipe == "char"
        lost = [
            "spacing" if is_char else "a literal ▁",
            *(["unseen characters"] if is_char or not config.train.byte_fallback else []),
        ]
        notes.append(f"This tokenizer is lossy: it loses {' and '.join(lost)}.")
    return notes
