"""The cache policy: a task ends as Cached when its checkpoint is in the store and verifies, whoever wrote it.

Prefect is told to store no result itself. Its records name their own serializer, so one read from a shared disk could
be a pickle. It would also trust a record whose files are damaged, and a run with no server could not share it.
"""

import functools
import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast, get_type_hints

from prefect.cache_policies import NO_CACHE
from prefect.runtime import task_run
from prefect.states import Completed
from pydantic import TypeAdapter

from fidelbpe.errors import FidelError, InputError
from fidelbpe.storage import credentials
from fidelbpe.storage.checkpoints import Checkpoint, Receipt, Result
from fidelbpe.storage.leases import Lease
from fidelbpe.tasks.runtime import keys, progress
from fidelbpe.text.bytelevel import readable

R = TypeVar("R", bound=Result)
E = TypeVar("E", bound="Effect")

# Every process that runs a task imports this module.
progress.quieten_prefect()


@dataclass(frozen=True)
class Workspace:
    """Every task's first argument: where it works. None of it reaches a key or the Prefect server."""

    store: str
    label: str  # It tells this call from the task's others, in the UI and in the log.
    lease: Lease
    keyring: credentials.Keyring = field(repr=False)
    key: str | None = None  # `checkpointed` sets it, once the task's inputs are known.

    @property
    def checkpoint(self) -> Checkpoint:
        assert self.key, "only a checkpointed task has a checkpoint"
        return Checkpoint(self.store, self.key)


@dataclass(frozen=True)
class Effect(Result):
    """The result of a task that changes something outside the checkpoints, such as a destination."""

    was_done_already: bool


def _run_name(parameters: dict[str, Any]) -> str:
    return f"{task_run.task_name} {readable(parameters['workspace'].label)}"


# For every `@task` of the pipeline. They have no tags: a tagged task asks the server for a concurrency slot, and
# waits two seconds whenever that finds SQLite busy.
OPTIONS: dict[str, Any] = {"task_run_name": _run_name, "cache_policy": NO_CACHE, "persist_result": False}


def checkpointed(function: Callable[..., R]) -> Callable[..., R]:
    """For a task that writes only to `workspace.checkpoint`. It runs unless that checkpoint is there already."""
    # This is computed where the task is submitted, and Dask sends it along. A worker computes its own below, from
    # the files that it has installed, and the two differ if it has another version of fidelbpe.
    submitters_code = keys.code_digest(function.__module__)

    @functools.wraps(function)
    def reuse_or_run(*args: Any, **kwargs: Any) -> R:
        started = time.time()
        workspace, inputs = _begin(function, args, kwargs)
        if keys.code_digest(function.__module__) != submitters_code:
            raise InputError("A Dask worker has other code than this fidelbpe. Install the same one, and restart it.")
        key = keys.key_of(function, inputs)
        workspace.lease.claim(key.name)  # Before it is read, so that `fidelbpe gc` can't remove it meanwhile.
        workspace = replace(workspace, key=key.name)
        # The function's return annotation says how its result turns into JSON and back.
        result_type: TypeAdapter[R] = TypeAdapter(get_type_hints(function)["return"])

        stored = workspace.checkpoint.verified_result()
        if stored is None:
            result = function(workspace, **inputs)
            # A receipt tells of one call (when it ran, whether it was cached), so it is not stored.
            as_json = result_type.dump_python(result, mode="json", exclude={"receipt"})
            workspace.checkpoint.finish(as_json)
        else:
            result = result_type.validate_python(stored)
        receipt = Receipt(is_cached=stored is not None, started=started, ended=time.time(), made_from=key.made_from)
        return _finish(result, receipt)

    return _worded_for_prefect(reuse_or_run)


def effect(function: Callable[..., E]) -> Callable[..., E]:
    """For a task that has no checkpoint. It always runs, and ends as Cached if it found nothing to do."""

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> E:
        started = time.time()
        _begin(function, args, kwargs)
        result = function(*args, **kwargs)
        receipt = Receipt(is_cached=result.was_done_already, started=started, ended=time.time(), made_from={})
        return _finish(result, receipt)

    return _worded_for_prefect(run)


def _worded_for_prefect(function: Callable[..., R]) -> Callable[..., R]:
    """The UI shows a failed task's error."""

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> R:
        try:
            return function(*args, **kwargs)
        except FidelError as error:
            error.is_in_a_run = bool(task_run.id)
            raise

    return run


def _begin(function: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Workspace, dict[str, Any]]:
    """Ready this process for a call. Returns its workspace, and its other arguments by name."""
    inputs = inspect.signature(function).bind(*args, **kwargs).arguments
    workspace: Workspace = inputs.pop("workspace")
    # A Dask worker has no credentials of its own.
    credentials.keyring.update(workspace.keyring)
    if task_run.task_name:  # With no server there is no task run, and the runner announces the task.
        progress.announce(task_run.task_name)
    return workspace, inputs


def _finish(result: R, receipt: Receipt) -> R:
    result = replace(result, receipt=receipt)
    is_a_prefect_task_run = bool(task_run.id)  # False with --no-server.
    if receipt.is_cached and is_a_prefect_task_run:
        # Prefect takes a returned state for the task's own, and gives its data to whoever asks for the result.
        return cast(R, Completed(name="Cached", data=result))
    return result
