from dataclasses import dataclass

from fidelbpe.config.releasing import Publish
from fidelbpe.release import catalog, publishing
from fidelbpe.release.candidate import Candidate
from fidelbpe.storage import manifests
from fidelbpe.storage.checkpoints import Result
from fidelbpe.storage.urls import basename, join
from fidelbpe.tasks.stage_task import effect


@dataclass(frozen=True)
class Published(Result):
    is_new: bool


def _already_published(candidate: Candidate) -> Published | None:
    return Published(is_new=False) if candidate.is_done() else None


@effect("publish", is_done=_already_published)
def publish(candidate: Candidate) -> Published:
    """Pass the gates, write the release and make it the latest."""
    publishing.publish(candidate)
    return Published(is_new=True)


def _already_there(release: str, home: str) -> Result | None:
    version = basename(release)
    return Result() if manifests.latest(home) == version and manifests.is_whole(join(home, version)) else None


@effect("publish", is_done=_already_there)
def upload(release: str, home: str) -> Result:
    """Copy the release to another store's `releases/NAME`."""
    catalog.mirror(release, home)
    return Result()


@effect("publish", is_done=lambda **_: None)
def upload_to_hub(release: str, settings: Publish) -> Result:
    """Commit the release to the Hub, unless it is there."""
    from fidelbpe.release import hub
    from fidelbpe.tokenizer import forms

    hub.publish(str(settings.hub), basename(release), catalog.read(release), settings.private, forms.FILE_NAMES)
    return Result()
