"""`fidelbpe serve`: a server, the deployments of prefect.yaml, and a runner for them, in one process."""

import asyncio
import os
import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from prefect import get_client
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import StateType
from prefect.runner import Runner
from prefect.settings import PREFECT_API_URL, PREFECT_HOME, PREFECT_UI_URL
from prefect.states import Crashed

from fidelbpe.server import deployments, reports, starting
from fidelbpe.server.automation import register_automation
from fidelbpe.storage import credentials

_POLL_SECONDS = 2


def serve(port: int, weekly: dict[str, Any], say: Callable[[str], None]) -> None:
    """Run until Ctrl-C or SIGTERM. `weekly` has the parameters of the scheduled runs."""
    # A script that starts this in the background has set SIGINT to be ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), _server(port, say) as address, reports.served(port + 1):
        register_automation()
        asyncio.run(_execute_runs(weekly, lambda: say(_instructions(address))))
    say("Stopped.")


@contextmanager
def _server(port: int, say: Callable[[str], None]) -> Iterator[str]:
    if PREFECT_API_URL.value():
        starting.check_configured()
        yield PREFECT_UI_URL.value()
        return
    log_file = PREFECT_HOME.value() / "fidelbpe-server.log"
    say(f"Starting a Prefect server. Its log is {log_file}.")
    with starting.started(port, os.environ, log_file) as address:
        try:
            yield address
        finally:
            _end_running_runs()


def _end_running_runs() -> None:
    """They stop with this process, and the server won't be there to notice their silence."""
    ours = FlowFilter.model_validate({"name": {"any_": deployments.FLOW_NAMES}})
    running = {"state": {"type": {"any_": [StateType.RUNNING]}}, "deployment_id": {"is_null_": False}}
    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            return
        for run in client.read_flow_runs(flow_filter=ours, flow_run_filter=FlowRunFilter.model_validate(running)):
            client.set_flow_run_state(run.id, Crashed(message="`fidelbpe serve` was stopped."))


async def _execute_runs(weekly: dict[str, Any], on_ready: Callable[[], None]) -> None:
    runner = Runner(name="fidelbpe", query_seconds=_POLL_SECONDS, pause_on_shutdown=False)
    await deployments.register(runner, weekly)
    on_ready()
    await runner.start()


def _instructions(address: str) -> str:
    program = Path(sys.executable).with_name("prefect")
    return (
        f"\nPrefect UI: {credentials.parted(address)}\n"
        f"Relative paths start from {os.getcwd()}. Start a run from another terminal:\n\n"
        f"  PREFECT_API_URL={credentials.parted(PREFECT_API_URL.value())} {shlex.quote(str(program))} "
        "deployment run train-tokenizer/manual --watch\n\n"
        "By default, train-tokenizer/weekly runs on Sundays at 03:00, Addis Ababa time. Ctrl-C stops everything."
    )
