from dataclasses import dataclass, field

from fidelbpe import jsonfile
from fidelbpe.release import catalog, exports, publishing
from fidelbpe.release.publishing import Candidate
from fidelbpe.store import Ref
from fidelbpe.tasks.checkpointing import as_task
from fidelbpe.urls import basename, join, redact


@dataclass(frozen=True)
class Upload:
    """A release on its way to a destination's `releases/NAME`."""

    release: str = field(repr=False)
    target: str = field(repr=False)
    inputs: dict[str, list[Ref]] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return f"upload-{jsonfile.fingerprint([self.release, self.target])[:32]}"

    @property
    def label(self) -> str:
        return redact(self.target)

    def is_done(self) -> bool:
        version = basename(self.release)
        return catalog.latest(self.target) == version and catalog.is_whole(join(self.target, version))

    def send(self) -> None:
        catalog.mirror(self.release, self.target)


@dataclass(frozen=True)
class HubUpload(Upload):
    private: bool = True

    def is_done(self) -> bool:
        return False  # Only the Hub knows, and `send` asks it.

    def send(self) -> None:
        from fidelbpe.release import hub

        hub.publish(self.target, basename(self.release), catalog.read(self.release), self.private, exports.OPTIONAL)


def _publish(job: Candidate) -> str:
    """Pass the gates, write the release and make it the latest."""
    publishing.publish(job)
    return job.key


def _upload(job: Upload) -> str:
    """Copy the release to another destination."""
    job.send()
    return job.key


publish = as_task(_publish, "publish", "publish")
upload = as_task(_upload, "upload", "publish")
