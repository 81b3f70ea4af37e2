"""One run: it makes jobs, hands them to an engine, and keeps account of what was reused and why not."""

import json
import logging
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from prefect import Task

from fidelbpe import jsonfile, progress, storage
from fidelbpe.config import Config
from fidelbpe.errors import GateError, InputError, StorageError
from fidelbpe.flows.engines import Engine
from fidelbpe.jsonfile import Json
from fidelbpe.release import records
from fidelbpe.store import Checkpoint, Job, Ref, Writer
from fidelbpe.tasks.checkpointing import Work

log = logging.getLogger(__name__)
_SHOWN_REASONS = 3
Spec = tuple[str, Json, dict[str, list[Ref]]]  # label, settings, inputs


class Run:
    def __init__(self, config: Config, engine: Engine, lease: records.Lease) -> None:
        self.out = storage.absolute(config.out)
        self.lease = lease
        self.stages: dict[str, Json] = {}
        self._engine = engine
        self._record = records.folder(self.out, config.name, "last-run.json")
        self._known: Json = (jsonfile.read_if_sound(self._record) or {}).get("jobs", {})
        self._jobs: Json = {}

    def map(self, task: Task, specs: Iterable[Spec]) -> list[Checkpoint]:
        """Run a checkpointed task once for each spec, side by side."""
        jobs = [Job(self.out, task.name, int(task.version or 1), *spec) for spec in specs]
        distinct = list({job.key: job for job in reversed(jobs)}.values())[::-1]
        self.lease.claim(job.key for job in distinct)
        reused = self.execute(task, distinct)
        reasons = Counter(self._why_not_reused(job) for job, hit in zip(distinct, reused, strict=True) if not hit)
        if reasons and self._known:
            log.info(
                "%s was not reused: %s",
                task.name,
                "; ".join(why for why, _ in reasons.most_common(_SHOWN_REASONS)),
            )
        self._jobs |= {f"{job.task} {job.label}": _describe(job) for job in jobs}
        return [_finished(job) for job in jobs]

    def one(self, task: Task, label: str, settings: Json, inputs: dict[str, list[Ref]]) -> Checkpoint:
        return self.map(task, [(label, settings, inputs)])[0]

    def execute(self, task: Task, jobs: Sequence[Work]) -> list[bool]:
        [stage], start = task.tags, time.perf_counter()
        reused: list[bool] = []
        progress.report(task.name, 0, len(jobs))
        for hit in self._engine(task, jobs):
            reused.append(hit)
            progress.report(task.name, len(reused), len(jobs))
        account = self.stages.setdefault(stage, {"cached": True, "seconds": 0.0, "tasks": 0, "cached_tasks": 0})
        account["seconds"] = round(account["seconds"] + time.perf_counter() - start, 3)
        account["tasks"] += len(reused)
        account["cached_tasks"] += sum(reused)
        account["cached"] = account["cached_tasks"] == account["tasks"]
        return reused

    def keep(self, files: dict[str, bytes]) -> dict[str, Ref]:
        """Put files from outside, such as another tokenizer, where every worker can read them."""
        job = Job(self.out, "outside", 1, "", {name: jsonfile.sha256(data) for name, data in files.items()}, {})
        self.lease.claim([job.key])
        if not job.is_done():
            out = Writer(job)
            for name, data in files.items():
                out.put(name, data)
            out.finish({})
        return _finished(job).files

    def remember(self) -> None:
        """Record this run's jobs, for the next one to explain itself by."""
        jsonfile.write(self._record, {"jobs": self._known | self._jobs})

    def _why_not_reused(self, job: Job) -> str:
        before, now = self._known.get(f"{job.task} {job.label}"), _describe(job)
        if before is None:
            return f"{job.label} is new"
        changed = [name for name in now | before if now.get(name) != before.get(name)]
        settings = [f"{name} went from {before.get(name)} to {now.get(name)}" for name in changed if name != "input"]
        if settings:
            return ", ".join(settings)
        return f"the input of {job.label} changed" if changed else "its checkpoint was missing or damaged"


@contextmanager
def started(config: Config, engine: Engine) -> Iterator[Run]:
    if path := storage.local_path(config.out):
        nearest = next(folder for folder in (path, *path.parents) if os.path.exists(folder))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"{nearest} is not a folder that can be written to. Name another store with --out.")
    with records.Lease(storage.absolute(config.out)) as lease:
        run = Run(config, engine, lease)
        try:
            yield run
        except GateError:
            run.remember()
            raise
        run.remember()


def _describe(job: Job) -> Json:
    """The job's settings under dotted names, its version, and one digest for its inputs."""

    def flat(settings: Json, prefix: str) -> Iterator[tuple[str, str]]:
        for name, value in settings.items():
            yield from (
                flat(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, json.dumps(value))]
            )

    digests = [[ref.sha256 for ref in refs] for refs in job.inputs.values()]
    return dict(flat(job.settings | {"the task's version": job.version}, "")) | {
        "input": jsonfile.fingerprint(digests)[:16]
    }


def _finished(job: Job) -> Checkpoint:
    if checkpoint := job.checkpoint():
        return checkpoint
    raise StorageError(
        f"The checkpoint of {job.task} {job.label} is not in the store. With Dask, `out` must be a folder or "
        "URL that every worker shares."
    )
