from dataclasses import dataclass, field

from fidelbpe import jsonfile
from fidelbpe.release import catalog, exports, publishing
from fidelbpe.release.publishing import Candidate
from fidelbpe.store import Ref
from fidelbpe.tasks.checkpointing import as_task
from fidelbpe.urls import basename, join, redact


@dataclass(frozen=True)
class Upload:
    """A release on its way to a destination's `releases/NAME`, or to the Hub if `private` is set either way."""

    release: str = field(repr=False)
    target: str = field(repr=False)
    private: bool | None = None
    inputs: dict[str, list[Ref]] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return f"upload-{jsonfile.fingerprint([self.release, self.target])[:32]}"

    @property
    def label(self) -> str:
        return redact(self.target)

    def is_done(self) -> bool:
        version = basename(self.release)
        is_latest = self.private is None and catalog.latest(self.target) == version
        return is_latest and catalog.is_whole(join(self.target, version))


def _publish(job: Candidate) -> str:
    """Pass the gates, write the release and make it the latest."""
    publishing.publish(job)
    return job.key


def _upload(job: Upload) -> str:
    """Copy the release to another destination."""
    if job.private is None:
        catalog.mirror(job.release, job.target)
    else:
        from fidelbpe.release import hub

        hub.publish(job.target, basename(job.release), catalog.read(job.release), job.private, exports.OPTIONAL)
    return job.key


publish = as_task(_publish, "publish", "publish")
upload = as_task(_upload, "upload", "publish")
