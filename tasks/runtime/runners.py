"""Where tasks run: on threads or on Dask, under Prefect's own task runners or with no server."""

import logging
import uuid
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import polars as pl
from prefect import Task
from prefect.context import FlowRunContext
from prefect.futures import PrefectConcurrentFuture, PrefectFuture
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from fidelbpe.config.settings import Config
from fidelbpe.errors import TransientError, missing_extra
from fidelbpe.tasks.runtime import progress

# With no server, a thread waits for each task that is out on the cluster.
_MOST_TASKS_ON_DASK = 512
_SCHEDULER_TIMEOUT_SECONDS = 20


def has_server() -> bool:
    """Whether this code runs in a flow run that a Prefect server knows of."""
    context = FlowRunContext.get()
    return context is not None and context.flow_run is not None


def worker_count(config: Config) -> int:
    # Polars counts the cores that this process may use, which in a container are not all that there are.
    return config.workers or pl.thread_pool_size()


def start(config: Config, stack: ExitStack) -> TaskRunner[Any]:
    """The runner that the config asks for. The stack stops it."""
    workers = worker_count(config)
    cluster = None
    if config.runner == "dask":
        cluster = stack.enter_context(_dask_client(config.scheduler, workers))

    if not has_server():
        thread_count = _MOST_TASKS_ON_DASK if cluster else workers
        threads = stack.enter_context(ThreadPoolExecutor(thread_count))
        return _WithoutServer(threads, cluster)
    if cluster:
        from prefect_dask import DaskTaskRunner

        return stack.enter_context(DaskTaskRunner(address=cluster.scheduler.address))
    return stack.enter_context(ThreadPoolTaskRunner[Any](max_workers=workers))


@contextmanager
def submitting_to(runner: TaskRunner[Any]) -> Iterator[None]:
    """Inside this, a task's `submit` and `map` go to the runner.

    `@flow(task_runner=...)` won't do, since it fixes the runner before the config is read. So the runner is swapped in
    the flow run's context, where Prefect looks for it. With no server, a context is made that holds the runner alone.
    """
    current = FlowRunContext.get()
    if current:
        context = current.model_copy(update={"task_runner": runner})
    else:
        context = FlowRunContext.model_construct(task_runner=runner)
    with context:
        yield


class _WithoutServer(TaskRunner[Any]):
    """Does the part of Prefect's work that needs no server: waits for a task's inputs, and calls its function."""

    def __init__(self, threads: Executor, cluster: Any) -> None:
        super().__init__()
        self._threads = threads
        self._cluster = cluster

    def duplicate(self) -> Self:
        return type(self)(self._threads, self._cluster)

    def submit(self, task: Any, parameters: dict[str, Any], wait_for: Any = None, dependencies: Any = None) -> Any:
        future = self._threads.submit(self._run, task, parameters, wait_for)
        return PrefectConcurrentFuture(task_run_id=uuid.uuid4(), wrapped_future=future)

    def _run(self, task: Task[..., Any], parameters: dict[str, Any], wait_for: Any) -> Any:
        _resolved(wait_for)  # Only to wait for those tasks, and to fail if one did.
        arguments = {name: _resolved(value) for name, value in parameters.items()}
        progress.announce(task.name)
        if self._cluster:
            # Without `pure=False`, Dask would take two calls with equal arguments for one.
            on_cluster = self._cluster.submit(task.fn, **arguments, pure=False)
            return on_cluster.result()
        return task.fn(**arguments)


def _resolved(value: Any) -> Any:
    """The value, with the result of each future in the place of that future."""
    if isinstance(value, PrefectFuture):
        return value.result()
    if isinstance(value, list):
        return [_resolved(item) for item in value]
    return value


def _dask_client(scheduler: str | None, workers: int) -> Any:
    """A client of the scheduler, or of a new cluster on this machine."""
    try:
        import dask.config
        from distributed import Client
    except ImportError:
        raise missing_extra("dask", "runner: dask") from None

    if scheduler:
        try:
            return Client(scheduler, timeout=_SCHEDULER_TIMEOUT_SECONDS)
        except OSError:
            raise TransientError(f"Can't reach the Dask scheduler at {scheduler}.") from None

    # Dask's profiler samples every thread's frames, which can deadlock Python 3.11.
    with dask.config.set({"distributed.worker.profile.enabled": False}):
        client = Client(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=0,  # No limit, so that Dask doesn't kill a worker for holding a large training.
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        )
    # As the cluster closes, its scheduler and workers would log a traceback for each message yet to be sent.
    unsent_log = logging.getLogger("distributed.batched")
    unsent_log.setLevel(logging.WARNING)
    client.run(unsent_log.setLevel, logging.WARNING)
    return client
