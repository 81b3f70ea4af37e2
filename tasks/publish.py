"""The stage publish: the gates and the store's releases, and then each destination."""

from dataclasses import dataclass

from prefect import task

from fidelbpe.release import publishing
from fidelbpe.release.candidate import Candidate
from fidelbpe.release.publishing import Publication, Upload
from fidelbpe.tasks.runtime.caching import OPTIONS, Effect, Workspace, effect


@dataclass(frozen=True)
class Published(Effect):
    publications: list[Publication]  # For each candidate.


@task(name="publish", **OPTIONS)
@effect
def publish(workspace: Workspace, candidates: list[Candidate]) -> Published:
    """Pass the gates, write each release with its card and its report, and make it the latest."""
    publications = publishing.publish(candidates)
    was_any_judged = any(publication.was_judged for publication in publications)
    return Published(was_done_already=not was_any_judged, publications=publications)


@task(name="publish-upload", **OPTIONS)
@effect
def upload(workspace: Workspace, order: Upload) -> Effect:
    """Make a release of the store the latest at a destination."""
    if order.destination.serves(order.release):
        return Effect(was_done_already=True)
    order.destination.serve(order.release, order.withdrawn, replacing=order.replacing)
    return Effect(was_done_already=False)
