"""Where tasks run: on threads or on Dask, under Prefect or with no server."""

import logging
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import ExitStack
from typing import Any, Protocol, TypeVar

import polars as pl
from prefect.context import FlowRunContext
from prefect.task_runners import ThreadPoolTaskRunner

from fidelbpe.config.settings import Config
from fidelbpe.errors import TransientError, missing_extra

R = TypeVar("R", covariant=True)
# With no server, a thread waits for each task that is out on the cluster.
_MOST_TASKS_ON_DASK = 512


class Future(Protocol[R]):
    """What Prefect's futures and the standard library's have in common."""

    def result(self) -> R: ...

    def add_done_callback(self, fn: Callable[[Any], Any]) -> None: ...


class Runner(Protocol):
    def submit(self, task: Any, parameters: dict[str, Any], wait_for: Any) -> Future[Any]: ...


def start(config: Config, stack: ExitStack) -> Runner:
    """One of Prefect's task runners inside a flow run, and the adapter outside one. The stack stops it."""
    # Polars counts the cores that this process may use, which in a container are not all that there are.
    workers = config.workers or pl.thread_pool_size()
    cluster = stack.enter_context(_dask_client(config.scheduler, workers)) if config.runner == "dask" else None
    if not FlowRunContext.get():
        threads = stack.enter_context(futures.ThreadPoolExecutor(_MOST_TASKS_ON_DASK if cluster else workers))
        return _WithoutServer(threads, cluster)
    if not cluster:
        return stack.enter_context(ThreadPoolTaskRunner[Any](max_workers=workers))
    from prefect_dask import DaskTaskRunner

    return stack.enter_context(DaskTaskRunner(address=cluster.scheduler.address))


class _WithoutServer:
    """Does what Prefect would: waits for the futures among the arguments, and runs the task unless it is cached."""

    def __init__(self, threads: futures.Executor, cluster: Any) -> None:
        self._threads, self._cluster = threads, cluster

    def submit(self, task: Any, parameters: dict[str, Any], wait_for: Sequence[Future[Any]]) -> Future[Any]:
        return self._threads.submit(self._run, task, parameters, wait_for)

    def _run(self, task: Any, parameters: dict[str, Any], wait_for: Sequence[Future[Any]]) -> Any:
        _resolved(wait_for)
        parameters = {name: _resolved(value) for name, value in parameters.items()}
        if self._cluster:
            return self._cluster.submit(_recall_or_execute, task, parameters, pure=False).result()
        return _recall_or_execute(task, parameters)


def _recall_or_execute(task: Any, parameters: dict[str, Any]) -> Any:
    call = task.call_with(**parameters)
    return call.recall() or call.execute()


def _resolved(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_resolved, value))
    return value.result() if isinstance(value, futures.Future) else value


def _dask_client(scheduler: str | None, workers: int) -> Any:
    """A client of the scheduler, or of a new cluster on this machine."""
    try:
        import dask.config
        from distributed import Client
    except ImportError:
        raise missing_extra("dask", "runner: dask") from None
    local = {
        "n_workers": workers,
        "threads_per_worker": 1,
        "memory_limit": 0,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    if not scheduler:
        # Dask's profiler samples every thread's frames, which can deadlock Python 3.11.
        with dask.config.set({"distributed.worker.profile.enabled": False}):
            client = Client(**local)
        # As the cluster closes, a worker would log a traceback for each message that it had yet to send.
        client.run(logging.getLogger("distributed.batched").setLevel, logging.WARNING)
        return client
    try:
        return Client(scheduler, timeout=20)
    except OSError:
        raise TransientError(f"Can't reach the Dask scheduler at {scheduler}.") from None
