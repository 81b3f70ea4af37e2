"""The decorators that make a function a task of the pipeline, under Prefect or with no server."""

import inspect
import itertools
import pkgutil
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from prefect import Task, unmapped

from fidelbpe.storage.checkpoints import Result
from fidelbpe.tasks import plain_errors, run
from fidelbpe.tasks.cache_policy import Call, Effect, VerifiedCheckpoint, Workspace
from fidelbpe.tasks.runners import Future
from fidelbpe.text.bytelevel import readable

R = TypeVar("R", bound=Result)
plain_errors.install()


def checkpointed(stage: str) -> Callable[[Callable[..., R]], "StageTask[R]"]:
    """For a function whose first argument is its checkpoint. Callers pass only the others."""
    return lambda function: StageTask(stage, function, None)


def effect(stage: str, is_done: Callable[..., Result | None]) -> Callable[[Callable[..., R]], "StageTask[R]"]:
    """For a function that publishes. `is_done` takes the same arguments, and gives the result if there is no need."""
    return lambda function: StageTask(stage, function, is_done)


class StageTask(Task[..., R], Generic[R]):
    """A Prefect task whose `submit` and `map` go to the current run's runner, which the config chooses."""

    def __init__(self, stage: str, function: Callable[..., R], is_done: Callable[..., Result | None] | None) -> None:
        self.stage, self._function, self._is_done = stage, function, is_done
        parameters = list(inspect.signature(function).parameters.values())
        self._signature = inspect.Signature(parameters if is_done else parameters[1:])

        def execute(workspace: Workspace, *arguments: Any, **named: Any) -> Any:
            return self.call_with(workspace, **self._signature.bind(*arguments, **named).arguments).execute()

        first = inspect.Parameter("workspace", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        execute.__signature__ = inspect.Signature([first, *self._signature.parameters.values()])  # type: ignore[attr-defined]
        own_name = function.__name__.replace("_", "-")
        name = own_name if own_name.startswith(stage) else f"{stage}-{own_name}"
        super().__init__(
            execute,
            name=name,
            description=inspect.getdoc(function),
            tags=[stage],
            task_run_name=lambda parameters: f"{name} {readable(parameters['workspace'].label)}",  # type: ignore[misc, arg-type]
            cache_policy=VerifiedCheckpoint(),
            persist_result=True,
            result_serializer="json",
            cache_result_in_memory=False,
        )

    def submit(self, *arguments: Any, label: str, wait_for: Iterable[Any] = (), **named: Any) -> Future[R]:  # type: ignore[override]
        """Any argument may be a future, or a list of them. `label` names this call in the UI and in the log."""
        return run.current().submit(self, self._signature.bind(*arguments, **named).arguments, label, list(wait_for))

    def map(self, *arguments: Any, labels: Iterable[str]) -> list[Future[R]]:  # type: ignore[override]
        """Submit once for each label, with the next item of each argument that is not `unmapped`."""
        columns = [itertools.repeat(one.value) if isinstance(one, unmapped) else one for one in arguments]
        return [self.submit(*row, label=label) for label, *row in zip(labels, *columns, strict=False)]

    def call_with(self, workspace: Workspace, **arguments: Any) -> Call:
        if self._is_done:
            return Effect(self.stage, self._function, workspace, arguments, self._is_done)
        return Call(self.stage, self._function, workspace, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        """A Dask worker imports its own copy."""
        return pkgutil.resolve_name, (f"{self._function.__module__}:{self._function.__name__}",)
