"""The account of a run's tasks: how many are done, how long each stage took, and why a checkpoint was not reused."""

import asyncio
import contextvars
import logging
import threading
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from prefect.exceptions import PrefectException
from prefect.futures import PrefectWrappedFuture

from fidelbpe.errors import StorageError
from fidelbpe.storage import versioned
from fidelbpe.storage.checkpoints import Receipt
from fidelbpe.tasks.runtime import progress

log = logging.getLogger(__name__)

_LOGGED_REASONS = 3


@dataclass(frozen=True)
class StageAccount:
    """The fields are the keys of `stages` in `--json`."""

    cached: bool
    seconds: float
    tasks: int
    cached_tasks: int

    def in_words(self) -> str:
        if self.cached:
            return "was cached"
        if self.cached_tasks:
            return f"took {self.seconds:.1f} s, with {self.cached_tasks:,} of its {self.tasks:,} tasks cached"
        return f"took {self.seconds:.1f} s"


@dataclass
class Submission:
    """One call of a task."""

    stage: str  # Such as "dedupe".
    task: str  # Such as "dedupe-sign".
    label: str  # Such as "news 2".
    future: PrefectWrappedFuture[Any, Any]
    is_settled: bool = False  # Whether it has ended and been entered, or was cancelled.
    receipt: Receipt | None = None  # None until it is settled, and if it failed.

    @property
    def name(self) -> str:
        return f"{self.task} {self.label}"


class Ledger:
    def __init__(self, last_run_file: str) -> None:
        """Each run leaves what its tasks were made from in `last_run_file`, for the next one to compare with."""
        self._last_run_file = last_run_file
        last_run = versioned.read_if_sound(last_run_file) or {}
        self._made_from_before: dict[str, dict[str, str]] = last_run.get("jobs", {})
        self._submissions: list[Submission] = []
        # These three are by the task's name.
        self._submitted = Counter[str]()
        self._settled = Counter[str]()
        self._logged_reasons: defaultdict[str, set[str]] = defaultdict(set)
        self._lock = threading.Lock()

    def enter(self, submission: Submission) -> None:
        with self._lock:
            self._submissions.append(submission)
            self._submitted[submission.task] += 1
            self._report_progress(submission.task)
        # The flow's context lets the thread that finishes the task write to the flow run's log.
        context = contextvars.copy_context()
        submission.future.add_done_callback(lambda _: context.run(self._settle_on_its_thread, submission))

    def stages(self) -> dict[str, StageAccount]:
        """Waits for every task. Stages overlap, so their seconds may add up to more than the run's."""
        receipts: defaultdict[str, list[Receipt]] = defaultdict(list)
        for submission in self._submissions:
            self._settle(submission)
            if submission.receipt:
                receipts[submission.stage].append(submission.receipt)
        return {stage: _account(stage_receipts) for stage, stage_receipts in receipts.items()}

    def first_failure(self) -> Exception | None:
        """The error of the first task that failed by itself.

        A task that comes after a failed one raises a PrefectException, which says only that it could not start.
        """
        for submission in self._submissions:
            try:
                submission.future.result()
            except PrefectException:
                continue
            except Exception as error:
                return error
        return None

    def cancel_waiting(self) -> None:
        # The last first, so that none starts in the place of one that was just cancelled.
        for submission in reversed(self._submissions):
            future = submission.future.wrapped_future
            if not future.done():
                submission.is_settled = True
                future.cancel()

    def close(self) -> None:
        """Record what each task was made from (its settings, inputs and code), so the next run can say what changed."""
        made_from = dict(self._made_from_before)
        for submission in self._submissions:
            if submission.receipt and submission.receipt.made_from:
                made_from[submission.name] = submission.receipt.made_from
        if made_from != self._made_from_before:
            # It serves only to explain the next run, so it is no reason to fail this one.
            with suppress(StorageError):
                versioned.write(self._last_run_file, {"jobs": made_from}, durable=False)

    def _settle_on_its_thread(self, submission: Submission) -> None:
        # On Ctrl-C, Polars raises this in the task's thread too. It is the main thread's to answer.
        with suppress(KeyboardInterrupt):
            self._settle(submission)

    def _settle(self, submission: Submission) -> None:
        """Wait for a task and enter its receipt. If it failed, the flow gets the error when it asks for the result."""
        if submission.is_settled:
            return
        receipt = None
        # Prefect raises asyncio's error for a cancelled task, and that is no Exception.
        with suppress(Exception, asyncio.CancelledError):
            receipt = submission.future.result().receipt
        with self._lock:
            if submission.is_settled:
                return  # Another thread settled it while this one waited.
            submission.is_settled = True
            submission.receipt = receipt
            self._settled[submission.task] += 1
            self._report_progress(submission.task)
            if receipt is None or receipt.is_cached:
                return
            # A task with no checkpoint, such as an upload, has an empty `made_from` and is never reused.
            if receipt.made_from:
                self._explain(submission, receipt.made_from)

    def _report_progress(self, task: str) -> None:
        progress.report(task, done=self._settled[task], total=self._submitted[task])

    def _explain(self, submission: Submission, made_from: dict[str, str]) -> None:
        """Log why a task ran and was not reused. Each task gives a few distinct reasons at most."""
        is_first_run = not self._made_from_before
        if is_first_run:
            return
        before = self._made_from_before.get(submission.name)
        reason = _why_not_reused(submission.label, before=before, now=made_from)
        logged = self._logged_reasons[submission.task]
        if reason not in logged and len(logged) < _LOGGED_REASONS:
            logged.add(reason)
            log.info("%s was not reused: %s", submission.task, reason)


def _why_not_reused(label: str, *, before: dict[str, str] | None, now: dict[str, str]) -> str:
    """`before` and `now` have the parts of the task's key: each setting and library, "input" and "code"."""
    if before is None:
        return f"{label} is new"
    changed = [name for name in now | before if now.get(name) != before.get(name)]
    if not changed:
        return "its checkpoint was missing or damaged"
    if "code" in changed:
        return "its code changed"
    if now.keys() != before.keys():
        # As when a tokenizer that was trained afresh is now grown, so that the settings can't be compared.
        return f"{label} is made in another way than last time"
    if changed == ["input"]:
        return f"the input of {label} changed"
    changes = [f"{name} went from {before[name]} to {now[name]}" for name in changed if name != "input"]
    return ", ".join(changes)


def _account(receipts: list[Receipt]) -> StageAccount:
    cached = [receipt for receipt in receipts if receipt.is_cached]
    return StageAccount(
        cached=len(cached) == len(receipts),
        seconds=round(_busy_seconds(receipts), 3),
        tasks=len(receipts),
        cached_tasks=len(cached),
    )


def _busy_seconds(receipts: list[Receipt]) -> float:
    """The time in which at least one of the tasks was running."""
    seconds = 0.0
    counted_until = 0.0
    for receipt in sorted(receipts, key=lambda receipt: receipt.started):
        if receipt.ended > counted_until:
            seconds += receipt.ended - max(receipt.started, counted_until)
            counted_until = receipt.ended
    return seconds
