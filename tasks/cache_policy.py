"""What makes a checkpoint's key, and when a checkpoint counts as Prefect's cached result.

A key is a digest of three things, and of no path, name, time or worker count:

- the task's code, with every module of ours that it can reach (see `code_digest`);
- the settings among its arguments;
- the content digests of the files that its arguments refer to.
"""

import dataclasses
import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, get_type_hints

from prefect.cache_policies import CachePolicy
from prefect.context import TaskRunContext
from prefect.filesystems import WritableFileSystem
from pydantic import BaseModel, TypeAdapter

from fidelbpe.config import parsing
from fidelbpe.errors import FidelError
from fidelbpe.storage import credentials, digests
from fidelbpe.storage.checkpoints import Checkpoint, Receipt, Result
from fidelbpe.storage.leases import Lease
from fidelbpe.tasks import code_digest


@dataclass(frozen=True)
class Workspace:
    """What a worker needs besides a task's arguments. None of it reaches a key or the Prefect server."""

    store: str
    lease: Lease
    label: str
    keyring: credentials.Keyring = field(repr=False)


@dataclass(frozen=True)
class Call:
    """One call of a task's function, whose first argument is the checkpoint to write to."""

    stage: str
    function: Callable[..., Result]
    workspace: Workspace
    arguments: dict[str, Any]

    @cached_property
    def key(self) -> str:
        made_from = [self.function.__name__, self._code, _content(self.arguments)]
        return f"{self.stage}-{digests.fingerprint(made_from)[:32]}"

    def recall(self) -> Result | None:
        """The result of an earlier call with this key, if all its files verify."""
        started = time.time()
        credentials.keyring.update(self.workspace.keyring)
        earlier = self._earlier_result()
        return earlier and self._with_receipt(earlier, True, started)

    def execute(self) -> Result:
        started = time.time()
        credentials.keyring.update(self.workspace.keyring)
        return self._with_receipt(self._new_result(), False, started)

    def _earlier_result(self) -> Result | None:
        self.workspace.lease.claim(self.key)
        stored = self._checkpoint().verified_result()
        return None if stored is None else _result_reader(self.function).validate_python(stored)

    def _new_result(self) -> Result:
        checkpoint = self._checkpoint()
        result = self.function(checkpoint, **self.arguments)
        checkpoint.finish(_result_reader(self.function).dump_python(result, mode="json", exclude={"receipt"}))
        return result

    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self.workspace.store, self.key, self.workspace.label)

    @property
    def _code(self) -> str:
        return code_digest.of(self.function.__module__)

    def _with_receipt(self, result: Result, reused: bool, started: float) -> Result:
        settings, inputs = dict[str, str](), []
        for name, value in self.arguments.items():
            content = _content(value)
            if '"sha256"' in json.dumps(content):
                inputs.append(content)
            else:
                section = type(value).__name__.lower() if isinstance(value, BaseModel) else name
                settings |= {
                    key: json.dumps(one, ensure_ascii=False) for key, one in parsing.dotted({section: content})
                }
        made_from = settings | {"code": self._code[:16], "input": digests.fingerprint(inputs)[:16]}
        return replace(result, receipt=Receipt(reused, started, time.time(), made_from))


@dataclass(frozen=True)
class Effect(Call):
    """A call that changes something outside the checkpoints. It counts as cached once `is_done` gives its result."""

    is_done: Callable[..., Result | None]

    @property
    def _code(self) -> str:
        return ""

    def _earlier_result(self) -> Result | None:
        return self.is_done(**self.arguments)

    def _new_result(self) -> Result:
        return self.function(**self.arguments)


class VerifiedCheckpoint(CachePolicy):
    """A task is Cached when its checkpoint is in the store and verifies, whoever wrote it.

    Prefect's own record of a result names its serializer, so one read from a shared disk could be a pickle.
    Here it never leaves the worker's memory, and is made from the checkpoint each time.
    """

    def compute_key(
        self, task_ctx: TaskRunContext, inputs: dict[str, Any], flow_parameters: dict[str, Any], **_: Any
    ) -> str:
        call: Call = task_ctx.task.call_with(**inputs)  # type: ignore[attr-defined]
        task_ctx.result_store.result_storage = _InMemory()
        # If the store is down or damaged, the task runs, meets the same error and reports it properly.
        with suppress(FidelError):
            if earlier := call.recall():
                task_ctx.result_store.write(obj=earlier, key=call.key)
        return call.key


class _InMemory(WritableFileSystem):
    records: dict[str, bytes] = {}  # noqa: RUF012  (pydantic copies it)

    def read_path(self, path: str, **_: Any) -> bytes:  # type: ignore[override]
        return self.records[path]

    def write_path(self, path: str, content: bytes, **_: Any) -> None:  # type: ignore[override]
        self.records[path] = content

    def _resolve_path(self, path: str) -> None:
        """Without this, Prefect takes a key for a path on disk."""


@cache
def _result_reader(function: Callable[..., Result]) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(function)["return"])


def _content(value: Any) -> Any:
    """An argument as JSON, without the fields that say where a file is or what it is called."""
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return {one.name: _content(getattr(value, one.name)) for one in dataclasses.fields(value) if one.compare}
    if isinstance(value, dict):
        return {name: _content(item) for name, item in value.items()}
    return list(map(_content, value)) if isinstance(value, list | tuple) else value
