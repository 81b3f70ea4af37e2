"""What makes a function a Prefect task whose cached result is a verified checkpoint."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from prefect import Task, task
from prefect.context import TaskRunContext
from prefect.states import State

from fidelbpe.bytelevel import readable
from fidelbpe.errors import InputError, StorageError, TransientError
from fidelbpe.jsonfile import Json
from fidelbpe.store import Job, Ref, Writer
from fidelbpe.urls import basename

RETRY_DELAYS = [5.0, 20.0]


class Work(Protocol):
    @property
    def key(self) -> str: ...

    @property
    def label(self) -> str: ...

    @property
    def inputs(self) -> dict[str, list[Ref]]: ...

    def is_done(self) -> bool: ...


def _verified_key(context: TaskRunContext, parameters: dict[str, Any]) -> str:
    """Give Prefect a record for this key only if the work is done and its files verify.

    Prefect's own records sit in a folder private to the run. A record names its serializer, so one read from
    a shared store could be a pickle. This way it also finds the work of a run that had no server.
    """
    job: Work = parameters["job"]
    # If the store is down, the task runs, meets the same error and reports it properly.
    with suppress(StorageError, InputError):
        if job.is_done():
            context.result_store.write(obj=job.key, key=job.key)
    return job.key


def _is_passing_fault(task: Task, task_run: Any, state: State) -> bool:
    return isinstance(state.result(raise_on_failure=False), TransientError)


def as_task(run: Callable[[Any], str], name: str, stage: str, version: int = 1) -> Task:
    def run_name(parameters: dict[str, Any]) -> str:
        return f"{name} {readable(basename(parameters['job'].label))}"

    return task(
        name=name,
        version=str(version),
        tags=[stage],
        task_run_name=run_name,  # type: ignore[arg-type]
        cache_key_fn=_verified_key,
        persist_result=True,
        result_serializer="json",
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=_is_passing_fault,
    )(run)


def checkpointed(stage: str, version: int) -> Callable[[Callable[[Job, Writer], Json]], Task]:
    """For a function that writes its files and returns its facts. Raise `version` when its output changes."""

    def decorate(work: Callable[[Job, Writer], Json]) -> Task:
        def run(job: Job) -> str:
            out = Writer(job)
            out.finish(work(job, out))
            return job.key

        run.__doc__ = work.__doc__
        return as_task(run, work.__name__, stage, version)

    return decorate
