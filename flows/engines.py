"""Where tasks run: on threads or on Dask, under Prefect or with no server."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import Task
from prefect.client.schemas.objects import TaskRunResult
from prefect.task_runners import ThreadPoolTaskRunner

from fidelbpe.config import Config
from fidelbpe.errors import TransientError, missing_extra
from fidelbpe.tasks.checkpointing import Work
from fidelbpe.urls import basename, redact

# Runs a task on each job, and says of each in turn whether its checkpoint was reused.
Engine = Callable[[Task, Sequence[Work]], Iterator[bool]]


def worker_count(config: Config) -> int:
    return config.workers or os.cpu_count() or 1


@contextmanager
def under_prefect(config: Config) -> Iterator[Engine]:
    task_runs: dict[str, UUID] = {}

    def run(task: Task, jobs: Sequence[Work]) -> Iterator[bool]:
        task = task.with_options(result_storage=Path(records))
        futures = [runner.submit(task, {"job": job}, dependencies=_edges(job, task_runs)) for job in jobs]
        for job, future in zip(jobs, futures, strict=True):
            future.result()
            task_runs[job.key] = future.task_run_id
            yield future.state.name == "Cached"

    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as records, _task_runner(config) as runner:
        yield run


@contextmanager
def without_server(config: Config) -> Iterator[Engine]:
    def run(task: Task, jobs: Sequence[Work]) -> Iterator[bool]:
        futures = [executor.submit(_run_unless_done, task.fn, job) for job in jobs]
        try:
            yield from (future.result() for future in futures)
        finally:
            for future in futures:
                future.cancel()

    with _executor(config) as executor:
        yield run


def _run_unless_done(function: Callable[[Work], str], job: Work) -> bool:
    if job.is_done():
        return True
    function(job)
    return False


def _edges(job: Work, task_runs: dict[str, UUID]) -> Any:
    """The task runs whose files this job reads, for the graph in the UI."""
    read = {basename(ref.url.rpartition("/")[0]) for refs in job.inputs.values() for ref in refs}
    return {"job": {TaskRunResult(id=task_runs[key]) for key in read if key in task_runs}}


@contextmanager
def _task_runner(config: Config) -> Iterator[Any]:
    if config.runner == "threads":
        with ThreadPoolTaskRunner[Any](max_workers=worker_count(config)) as threads:
            yield threads
        return
    with _dask_client(config) as client:
        from prefect_dask import DaskTaskRunner

        with DaskTaskRunner(address=client.scheduler.address) as runner:
            yield runner


@contextmanager
def _executor(config: Config) -> Iterator[Executor]:
    if config.runner == "threads":
        with ThreadPoolExecutor(worker_count(config)) as threads:
            yield threads
    else:
        with _dask_client(config) as client:
            yield client.get_executor(pure=False)


@contextmanager
def _dask_client(config: Config) -> Iterator[Any]:
    """A client of the configured scheduler, or of a new cluster on this machine."""
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("dask", "runner: dask") from None
    local = {
        "n_workers": worker_count(config),
        "threads_per_worker": 1,
        "memory_limit": 0,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    try:
        client = Client(config.scheduler, timeout=20) if config.scheduler else Client(**local)
    except OSError:
        raise TransientError(f"Can't reach the Dask scheduler at {redact(str(config.scheduler))}.") from None
    with client:
        yield client
