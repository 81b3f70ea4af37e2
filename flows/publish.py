"""The stage publish, and what a training run comes to."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from prefect.futures import PrefectFuture

from fidelbpe.flows.candidate import Built
from fidelbpe.release import housekeeping, rollback
from fidelbpe.release.candidate import Candidate
from fidelbpe.release.decision import Held, Publish, Unchanged, Withdrawn
from fidelbpe.release.publishing import Publication
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks.publish import Published, publish, upload
from fidelbpe.tasks.runtime.ledger import StageAccount
from fidelbpe.tasks.runtime.run import Run


@dataclass(frozen=True)
class Outcome:
    """What came of a training run. The last of its tokenizers is the one that learned from every source."""

    publications: list[Publication]
    stages: dict[str, StageAccount]

    @property
    def publication(self) -> Publication:
        return self.publications[-1]

    @property
    def uploaded(self) -> list[str]:
        """The destinations that serve its latest release."""
        return [upload.destination.label for upload in self.publication.uploads]

    @property
    def releases(self) -> dict[str, str]:
        """The latest release of each name in the run."""
        return {publication.metrics.name: publication.folder for publication in self.publications}

    @property
    def version(self) -> str:
        """The version of this run's tokenizer. One that was held for gaining too little gets that of the latest."""
        return self.publication.metrics.version or self.latest_version

    @property
    def latest_version(self) -> str:
        """The version that users get now. It is an earlier run's if this tokenizer was held or rolled back."""
        decision = self.publication.decision
        if isinstance(decision, Held | Withdrawn):
            return decision.latest
        assert isinstance(decision, Publish | Unchanged), "a refusal ends the run"
        return decision.version

    def to_json(self) -> Json:
        """What the flow returns, and what `--json` prints."""
        decision = self.publication.decision
        return {
            "name": self.publication.metrics.name,
            "release": self.publication.folder,
            "report": self.publication.report,
            "version": self.version,
            "published": isinstance(decision, Publish),
            "latest": self.version == self.latest_version,
            "latest_version": self.latest_version,
            "reason": decision.reason if isinstance(decision, Held | Withdrawn) else None,
            "uploaded": self.uploaded,
            "metrics": self.publication.metrics.to_json(),
            "releases": self.releases,
            "stages": {stage: asdict(account) for stage, account in self.stages.items()},
        }


def publish_all(run: Run, built: Sequence[Built]) -> Outcome:
    """Publish all the candidates in the store or none, and then upload each to its destinations.

    The outcome is about the last candidate, which learned from every source. Any others are for single languages.
    """
    candidates = [item.candidate for item in built]
    last_tasks = [task for item in built for task in item.last_tasks]
    published = publish.submit(run.workspace(candidates[-1].name), candidates, wait_for=last_tasks)
    publications = published.result().publications

    for candidate, publication in zip(candidates, publications, strict=True):
        decision = publication.decision
        if isinstance(decision, Publish | Unchanged):
            # So that `fidelbpe gc` keeps this run's checkpoints for as long as it keeps the release's.
            keys = run.lease.claimed()
            housekeeping.record_needs(run.store, name=candidate.name, version=decision.version, keys=keys)
        _send_on(run, candidate, publication, published)
    return Outcome(publications, run.ledger.stages())


def _send_on(run: Run, candidate: Candidate, publication: Publication, published: PrefectFuture[Published]) -> None:
    """Upload the store's latest release to `publish.to` and the Hub."""
    rollback.remember_destinations(candidate.store, candidate.name, candidate.config.publish)
    futures = []
    for order in publication.uploads:
        futures.append(upload.submit(run.workspace(order.destination.label), order, wait_for=[published]))
    for future in futures:
        future.result()
