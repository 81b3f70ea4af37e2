from fidelbpe.release import publishing
from fidelbpe.release.candidate import Candidate
from fidelbpe.release.places import Place
from fidelbpe.release.publishing import Decisions
from fidelbpe.storage.checkpoints import Result
from fidelbpe.tasks.stage_task import effect


@effect("publish", is_done=publishing.already_decided)
def publish(candidates: list[Candidate]) -> Decisions:
    """Pass the gates, write the releases and make them the latest."""
    return publishing.publish(candidates)


@effect("publish", is_done=lambda release, withdrawn, place: Result() if place.serves(release) else None)
def upload(release: str, withdrawn: list[str], place: Place) -> Result:
    """Make a release the latest at a destination."""
    place.serve(release, withdrawn)
    return Result()
