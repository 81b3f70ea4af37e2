"""The stages evaluate and publish."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from fidelbpe import storage
from fidelbpe.config.settings import Config
from fidelbpe.corpus.sources import unique
from fidelbpe.evaluation import samples
from fidelbpe.evaluation.metrics import Measured
from fidelbpe.evaluation.samples import Layout, Sample
from fidelbpe.flows.corpus import Corpus
from fidelbpe.flows.learning import Entrant
from fidelbpe.release import housekeeping
from fidelbpe.release.candidate import METRICS_FILE, Candidate, assemble
from fidelbpe.storage import manifests, versioned
from fidelbpe.storage.urls import join
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks.evaluate import evaluate, sample
from fidelbpe.tasks.ledger import StageAccount
from fidelbpe.tasks.publish import publish, upload, upload_to_hub
from fidelbpe.tasks.run import Run
from fidelbpe.tasks.runners import Future
from fidelbpe.tokenizer.stored import Bundle


class Outcome(TypedDict):
    """What the flow returns, and what `fidelbpe train --json` prints."""

    name: str
    release: str
    version: str
    published: bool
    latest: bool
    uploaded: list[str]
    metrics: Json
    releases: dict[str, str]
    stages: dict[str, StageAccount]


@dataclass(frozen=True)
class Measuring:
    layout: Layout
    sample: Future[Sample]
    figures: Future[Measured]


@dataclass(frozen=True)
class Finalist:
    candidate: Candidate
    made_by: Sequence[Future[object]]


def measure(entrants: Sequence[Entrant], text: Corpus, config: Config) -> Measuring:
    layout = samples.layout([stream.record() for stream in (*text.sources, *text.evaluation)])
    packs = [pack for stream in text.sources for pack in stream.split]
    drawn = sample.submit(layout.groups, config.evaluate.sample_mb, config.seed, label=config.name, wait_for=packs)
    reference = len(text.sources) if config.evaluate.reference else None
    models = [entrant.model for entrant in entrants]
    return Measuring(
        layout, drawn, evaluate.submit(models, drawn, list(layout.views.values()), reference, label=config.name)
    )


def finalist(
    config: Config, text: Corpus, entrants: Sequence[Entrant], measuring: Measuring, bundle: Future[Bundle]
) -> Finalist:
    """Waits for the tasks. The first entrant is the one to publish."""
    names = unique([entrant.name for entrant in entrants])
    made = assemble(
        config,
        [stream.record() for stream in text.sources],
        text.judged.result().seen,
        {name: (entrant.role, entrant.stored()) for name, entrant in zip(names, entrants, strict=True)},
        measuring.layout,
        measuring.sample.result(),
        measuring.figures.result(),
        bundle.result(),
    )
    return Finalist(made, [measuring.figures, bundle])


def release(finalists: Sequence[Finalist], run: Run) -> Outcome:
    """Publish each, and say what came of the last."""
    releases = {}
    for finalist in finalists:
        one, config = finalist.candidate, finalist.candidate.config
        published = publish.submit(one, label=config.name, wait_for=finalist.made_by)
        is_new, version = published.result().is_new, one.version() or ""
        folder = releases[config.name] = join(one.home, version)
        housekeeping.record_needs(run.store, config.name, version, run.lease.claimed())
        # After a rollback the latest release is an older one, and the destinations follow it.
        latest = join(one.home, manifests.latest(one.home) or version)
        homes = [join(storage.absolute(target), config.name) for target in config.publish.to]
        uploads = {home: upload.submit(latest, home, label=home, wait_for=[published]) for home in homes}
        if hub := config.publish.hub:
            uploads[hub] = upload_to_hub.submit(latest, config.publish, label=hub, wait_for=[published])
        for sent in uploads.values():
            sent.result()
    return Outcome(
        name=config.name,
        release=folder,
        version=version,
        published=is_new,
        latest=latest == folder,
        uploaded=list(uploads) if latest == folder else [],
        metrics=(versioned.read(join(folder, METRICS_FILE)) if is_new else None) or one.metrics,
        releases=releases,
        stages=run.ledger.stages(),
    )
