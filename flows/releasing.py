"""The stages evaluate, compress and publish."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from fidelbpe.bpe import chat
from fidelbpe.config.settings import Config
from fidelbpe.corpus.find.sources import unique
from fidelbpe.evaluation import samples
from fidelbpe.evaluation.metrics import Measured
from fidelbpe.evaluation.samples import Layout, Sample
from fidelbpe.extension import stock_loading
from fidelbpe.extension.bases import Base
from fidelbpe.flows.corpus import Corpus
from fidelbpe.flows.learning import Entrant
from fidelbpe.release import housekeeping, places, rollback, served
from fidelbpe.release.candidate import Candidate, assemble
from fidelbpe.release.publishing import Decision, Decisions
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks.compress import compress
from fidelbpe.tasks.evaluate import evaluate, sample
from fidelbpe.tasks.ledger import StageAccount
from fidelbpe.tasks.publish import publish, upload
from fidelbpe.tasks.run import Run, current
from fidelbpe.tasks.runners import Future
from fidelbpe.tokenizer.stored import Bundle


class Outcome(TypedDict):
    """What the flow returns, and what `fidelbpe train --json` prints."""

    name: str
    release: str  # The latest release, which is the one to use.
    version: str  # The release that this run's tokenizer is, or else the one that stays in its place.
    published: bool
    latest: bool  # Whether `version` is the latest.
    latest_version: str
    reason: str | None  # Why this run's tokenizer is not the latest.
    uploaded: list[str]
    metrics: Json
    releases: dict[str, str]
    stages: dict[str, StageAccount]


@dataclass(frozen=True)
class Drawn:
    layout: Layout
    sample: Future[Sample]


@dataclass(frozen=True)
class Finalist:
    candidate: Candidate
    made_by: Sequence[Future[object]]

    def as_sibling(self) -> Entrant:
        return Entrant(self.candidate.config.name, "sibling", self.candidate.model)


def draw_sample(text: Corpus, config: Config) -> Drawn:
    layout = samples.layout(text.portions, [stream.record() for stream in text.evaluation])
    packs = [pack for portion in text.portions for pack in text.packs_of(portion)]
    return Drawn(
        layout, sample.submit(layout.groups, config.evaluate.sample_mb, config.seed, label=config.name, wait_for=packs)
    )


def measure(entrants: Sequence[Entrant], text: Corpus, drawn: Drawn, config: Config) -> Future[Measured]:
    models, reference = (
        [entrant.model for entrant in entrants],
        len(text.portions) if config.evaluate.reference else None,
    )
    return evaluate.submit(models, drawn.sample, list(drawn.layout.views.values()), reference, label=config.name)


def write_forms(tokenizer: Entrant, drawn: Drawn, config: Config, base: Base | None) -> Future[Bundle]:
    template = None if base else chat.template_of(config.train)
    inherited, is_checked = current().keep(base.files if base else {}), bool(base) and stock_loading.is_installed()
    return compress.submit(
        tokenizer.model, drawn.sample, inherited, config.compress, template, is_checked, label=config.name
    )


def finalist(
    config: Config,
    text: Corpus,
    entrants: Sequence[Entrant],
    drawn: Drawn,
    figures: Future[Measured],
    bundle: Future[Bundle],
) -> Finalist:
    """Waits for the tasks. The first entrant is the one to publish."""
    names = unique([entrant.name for entrant in entrants])
    made = assemble(
        config,
        text.records(),
        text.judged.result().seen,
        {name: (entrant.role, entrant.stored()) for name, entrant in zip(names, entrants, strict=True)},
        drawn.layout,
        drawn.sample.result(),
        figures.result(),
        bundle.result(),
    )
    return Finalist(made, [figures, bundle])


def release(finalists: Sequence[Finalist], run: Run) -> Outcome:
    """Publish them all or none, send them on, and say what came of the last."""
    candidates, made_by = [one.candidate for one in finalists], [future for one in finalists for future in one.made_by]
    published = publish.submit(candidates, label=candidates[-1].config.name, wait_for=made_by)
    decisions = dict(zip((one.config.name for one in candidates), published.result().each, strict=True))
    for candidate, decision in zip(candidates, decisions.values(), strict=True):
        if decision.is_new or not decision.reason:
            housekeeping.record_needs(run.store, candidate.config.name, decision.version, run.lease.claimed())
        uploaded = _send(candidate, decision, published)
    return Outcome(
        name=candidate.config.name,
        release=decision.latest_address,
        version=decision.version,
        published=decision.is_new,
        latest=decision.version == decision.latest_version,
        latest_version=decision.latest_version,
        reason=decision.reason,
        uploaded=uploaded,
        metrics=_metrics(candidate, decision),
        releases={name: one.latest_address for name, one in decisions.items()},
        stages=run.ledger.stages(),
    )


def _metrics(candidate: Candidate, decision: Decision) -> Json:
    """A run that judged nothing shows how its release was judged at the time."""
    if decision.metrics:
        return json.loads(decision.metrics)
    then = served.Release(places.store(candidate.out, candidate.config.name), decision.version).metrics
    return candidate.metrics | {key: then[key] for key in ("version", "previous", "gates_passed") if key in then}


def _send(candidate: Candidate, decision: Decision, published: Future[Decisions]) -> list[str]:
    """Bring the destinations into line with the store. Returns those that then serve its latest release."""
    name, settings = candidate.config.name, candidate.config.publish
    store = places.store(candidate.out, name)
    rollback.remember_destinations(candidate.out, name, settings)
    latest, withdrawn, _ = store.pointer()
    uploads = {
        place.label: upload.submit(store.address(latest), withdrawn, place, label=place.label, wait_for=[published])
        for place in places.destinations(settings, name)
        if latest and served.may_replace(place, store, has_passed_the_gates=not decision.reason)
    }
    return [label for label, sent in uploads.items() if sent.result()]
