"""One run of a flow: the store that its tasks work in, the runner that they go to, and the account of them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Self

from prefect.exceptions import PrefectException
from prefect.task_runners import TaskRunner

from fidelbpe import storage
from fidelbpe.config.settings import Config
from fidelbpe.storage import credentials, digests, folders, leases
from fidelbpe.storage.checkpoints import Checkpoint, Ref
from fidelbpe.storage.urls import join
from fidelbpe.tasks.runtime import progress, runners
from fidelbpe.tasks.runtime.caching import Workspace
from fidelbpe.tasks.runtime.ledger import Ledger, Submission


@dataclass(frozen=True)
class Run:
    store: str
    lease: leases.Lease  # It tells `fidelbpe gc` which checkpoints this run needs.
    ledger: Ledger

    def workspace(self, label: str) -> Workspace:
        """A task's first argument. The label tells this call from the task's others, in the UI and in the log."""
        return Workspace(self.store, label, self.lease, credentials.keyring)

    def workspaces(self, labels: Iterable[str]) -> list[Workspace]:
        return [self.workspace(label) for label in labels]

    def keep(self, files: Mapping[str, bytes]) -> dict[str, Ref]:
        """Put files from outside, such as another tokenizer, where every worker can read them."""
        file_digests = {name: digests.sha256(data) for name, data in files.items()}
        checkpoint = Checkpoint(self.store, f"outside-{digests.fingerprint(file_digests)[:32]}")
        self.lease.claim(checkpoint.key)
        if not storage.match_digests(checkpoint.folder, file_digests):
            for name, data in files.items():
                checkpoint.put(name, data)
        return {name: Ref(join(checkpoint.folder, name), digest) for name, digest in file_digests.items()}


@contextmanager
def run_of(config: Config) -> Iterator[Run]:
    """Tasks can be submitted inside this."""
    store = storage.absolute(config.out)
    folders.check_writable(store, flag="--out")
    with leases.held(store) as lease, ExitStack() as running:
        ledger = Ledger(join(store, "records", config.name, "last-run.json"))
        runner = runners.start(config, running)
        try:
            accounting = _Accounting(runner, ledger, is_remote=config.runner == "dask")
            with accounting, runners.submitting_to(accounting):
                yield Run(store, lease, ledger)
        except Exception as error:
            # Prefect's error says only that an earlier task failed. The user needs that task's own error.
            cause = ledger.first_failure() if isinstance(error, PrefectException) else None
            ledger.cancel_waiting()
            ledger.close()
            raise cause or error from None
        except BaseException:
            ledger.cancel_waiting()
            # On Ctrl-C, `pop_all` leaves the runner unstopped, since stopping it would wait for the running tasks.
            running.pop_all()
            raise
        ledger.close()


class _Accounting(TaskRunner[Any]):
    """Hands each task to the real runner, and enters it in the ledger."""

    def __init__(self, runner: TaskRunner[Any], ledger: Ledger, *, is_remote: bool) -> None:
        super().__init__()
        self._runner = runner
        self._ledger = ledger
        self._is_remote = is_remote

    def duplicate(self) -> Self:
        return type(self)(self._runner, self._ledger, is_remote=self._is_remote)

    def submit(self, task: Any, parameters: dict[str, Any], wait_for: Any = None, dependencies: Any = None) -> Any:
        future = self._runner.submit(task, parameters, wait_for, dependencies)
        stage, _, _step = task.name.partition("-")  # As in "dedupe-sign".
        self._ledger.enter(Submission(stage, task.name, parameters["workspace"].label, future))
        if self._is_remote:
            # A task says so itself when it starts, but that is not heard from another process.
            progress.announce(task.name)
        return future
