"""The account of a run: how far each task has got, what was reused, and why the rest was not."""

import contextvars
import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypedDict

from prefect.exceptions import PrefectException

from fidelbpe.errors import StorageError
from fidelbpe.storage import versioned
from fidelbpe.storage.checkpoints import Receipt
from fidelbpe.tasks import progress
from fidelbpe.tasks.runners import Future

log = logging.getLogger(__name__)
_SHOWN_REASONS = 3


class StageAccount(TypedDict):
    cached: bool
    seconds: float
    tasks: int
    cached_tasks: int


@dataclass
class _Entry:
    stage: str
    task: str
    label: str
    future: Future[Any]
    is_started: bool = False
    is_settled: bool = False
    receipt: Receipt | None = None
    failure: BaseException | None = None


class Ledger:
    def __init__(self, last_run: str) -> None:
        """`last_run` is the file in which each run leaves what its tasks were made from."""
        self._location = last_run
        self._before: dict[str, dict[str, str]] = (versioned.read_if_sound(last_run) or {}).get("jobs", {})
        self._entries: list[_Entry] = []
        self._started, self._settled = Counter[str](), Counter[str]()
        self._reasons: defaultdict[str, set[str]] = defaultdict(set)
        self._lock = threading.RLock()

    def follow(self, stage: str, task: str, label: str, future: Future[Any], upstream: Iterable[Future[Any]]) -> None:
        """Show the task as started once those upstream are done, and enter its receipt when it is."""
        entry, waiting = _Entry(stage, task, label, future), iter(upstream)
        self._entries.append(entry)
        # The context lets another thread write to the flow run's log.
        context = contextvars.copy_context()

        def start_if_ready(_: object = None) -> None:
            if pending := next((one for one in waiting if not _plain(one).done()), None):
                pending.add_done_callback(start_if_ready)
            else:
                context.run(self._start, entry)
                future.add_done_callback(lambda _: context.copy().run(self._settle, entry))

        start_if_ready()

    def stages(self) -> dict[str, StageAccount]:
        """Stages overlap, so their seconds may add up to more than the run's."""
        receipts: defaultdict[str, list[Receipt]] = defaultdict(list)
        for entry in self._finished():
            receipts[entry.stage] += [entry.receipt] if entry.receipt else []
        return {
            stage: StageAccount(
                cached=all(receipt.reused for receipt in some),
                seconds=round(_busy_seconds(some), 3),
                tasks=len(some),
                cached_tasks=sum(receipt.reused for receipt in some),
            )
            for stage, some in receipts.items()
        }

    def first_failure(self) -> BaseException | None:
        """Under Prefect, a task that comes after a failed one says only that it could not start."""
        failures = (entry.failure for entry in self._finished())
        return next((error for error in failures if error and not isinstance(error, PrefectException)), None)

    def cancel_waiting(self) -> None:
        for entry in reversed(self._entries):
            if not _plain(entry.future).done():
                entry.is_settled = True
                _plain(entry.future).cancel()

    def close(self) -> None:
        """Leave this run's record, for the next one to explain itself by."""
        made = {f"{entry.task} {entry.label}": entry.receipt.made_from for entry in self._finished() if entry.receipt}
        with suppress(StorageError):
            if made:
                versioned.write(self._location, {"jobs": self._before | made}, durable=False)

    def _finished(self) -> list[_Entry]:
        finished = [entry for entry in self._entries if _plain(entry.future).done()]
        for entry in finished:
            self._settle(entry)
        return finished

    def _start(self, entry: _Entry) -> None:
        with self._lock:
            if not (entry.is_started or entry.is_settled):
                entry.is_started = True
                self._started[entry.task] += 1
                progress.report(entry.task, self._settled[entry.task], self._started[entry.task])

    def _settle(self, entry: _Entry) -> None:
        with self._lock:
            if entry.is_settled:
                return
            self._start(entry)
            entry.is_settled = True
            try:
                entry.receipt = entry.future.result().receipt
            except Exception as error:
                entry.failure = error
            self._settled[entry.task] += 1
            progress.report(entry.task, self._settled[entry.task], self._started[entry.task])
            if entry.receipt and not entry.receipt.reused and self._before and entry.stage != "publish":
                self._explain(entry.task, entry.label, entry.receipt.made_from)

    def _explain(self, task: str, label: str, now: dict[str, str]) -> None:
        reason, given = _why_not_reused(label, self._before.get(f"{task} {label}"), now), self._reasons[task]
        if reason not in given and len(given) < _SHOWN_REASONS:
            given.add(reason)
            log.info("%s was not reused: %s", task, reason)


def _plain(future: Future[Any]) -> Any:
    """The future of the standard library or of Dask, which can be asked whether it is done."""
    return getattr(future, "wrapped_future", future)


def _why_not_reused(label: str, before: dict[str, str] | None, now: dict[str, str]) -> str:
    if before is None:
        return f"{label} is new"
    changed = [name for name in now | before if now.get(name) != before.get(name)]
    if "code" in changed:
        return "its code changed"
    if settings := [f"{name} went from {before.get(name)} to {now.get(name)}" for name in changed if name != "input"]:
        return ", ".join(settings)
    return f"the input of {label} changed" if changed else "its checkpoint was missing or damaged"


def _busy_seconds(receipts: list[Receipt]) -> float:
    """The time in which at least one of the tasks was running."""
    seconds, reached = 0.0, 0.0
    for receipt in sorted(receipts, key=lambda receipt: receipt.started):
        seconds += max(receipt.ended - max(receipt.started, reached), 0)
        reached = max(reached, receipt.ended)
    return seconds
