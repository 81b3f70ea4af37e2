"""One run of a flow: the store, the runner and the ledger that its tasks go through."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from prefect.exceptions import PrefectException

from fidelbpe import storage
from fidelbpe.config.settings import Config
from fidelbpe.storage import credentials, digests, folders, leases
from fidelbpe.storage.checkpoints import Checkpoint, Ref
from fidelbpe.storage.urls import join
from fidelbpe.tasks import runners
from fidelbpe.tasks.cache_policy import Workspace
from fidelbpe.tasks.ledger import Ledger
from fidelbpe.tasks.runners import Future
from fidelbpe.tokenizer import Tokenizer
from fidelbpe.tokenizer.stored import StoredModel

# As Prefect's own flow run is, it is found by the tasks that are submitted inside it.
_current: ContextVar["Run"] = ContextVar("run")


@dataclass(frozen=True)
class Run:
    store: str
    lease: leases.Lease
    runner: runners.Runner
    ledger: Ledger

    def submit(self, task: Any, arguments: dict[str, Any], label: str, wait_for: Sequence[Future[Any]]) -> Future[Any]:
        workspace = Workspace(self.store, self.lease, label, credentials.keyring)
        future = self.runner.submit(task, {"workspace": workspace, **arguments}, wait_for)
        self.ledger.follow(task.stage, task.name, label, future, _futures_in([*arguments.values(), *wait_for]))
        return future

    def keep(self, files: Mapping[str, bytes]) -> dict[str, Ref]:
        """Put files from outside, such as another tokenizer, where every worker can read them."""
        listed = {name: digests.sha256(data) for name, data in files.items()}
        checkpoint = Checkpoint(self.store, f"outside-{digests.fingerprint(listed)[:32]}")
        if files:
            self.lease.claim(checkpoint.key)
        if not storage.match_digests(checkpoint.folder, listed):
            for name, data in files.items():
                checkpoint.put(name, data)
        return {name: Ref(join(checkpoint.folder, name), digest) for name, digest in listed.items()}

    def keep_model(self, tokenizer: Tokenizer) -> StoredModel:
        [(filename, file)] = self.keep({tokenizer.backend.filename: tokenizer.backend.data}).items()
        return StoredModel(filename, file)


def current() -> Run:
    return _current.get()


@contextmanager
def started(config: Config) -> Iterator[Run]:
    """Tasks can be submitted inside this."""
    store = storage.absolute(config.out)
    folders.check_store(store)
    with leases.held(store) as lease, ExitStack() as stack:
        ledger = Ledger(join(store, "records", config.name, "last-run.json"))
        run = Run(store, lease, runners.start(config, stack), ledger)
        token = _current.set(run)
        try:
            yield run
        except BaseException as error:
            cause = ledger.first_failure() if isinstance(error, PrefectException) else None
            ledger.cancel_waiting()
            if not isinstance(error, Exception):
                stack.pop_all()  # An interrupt doesn't wait for the tasks that are running.
                raise
            ledger.close()
            raise cause or error from None
        else:
            ledger.close()
        finally:
            _current.reset(token)


def _futures_in(values: Sequence[Any]) -> Iterator[Future[Any]]:
    for value in values:
        if isinstance(value, list):
            yield from _futures_in(value)
        elif hasattr(value, "add_done_callback"):
            yield value
