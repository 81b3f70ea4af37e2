"""`fidelbpe serve`: a Prefect server, the deployments, and a runner that executes their runs."""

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
from prefect.client.schemas.filters import (
    FlowFilter,
    FlowFilterName,
    FlowRunFilter,
    FlowRunFilterDeploymentId,
    FlowRunFilterState,
    FlowRunFilterStateType,
)
from prefect.client.schemas.objects import StateType
from prefect.runner import Runner
from prefect.settings import PREFECT_API_URL, PREFECT_HOME, PREFECT_UI_URL
from prefect.states import Crashed

from fidelbpe.server import connecting, deployments, processes, reports
from fidelbpe.server.automation import register_automation
from fidelbpe.storage import credentials

_POLL_SECONDS = 2


def serve(port: int, weekly: dict[str, Any], say: Callable[[str], None]) -> None:
    """Run until Ctrl-C or SIGTERM. `weekly` has the parameters of the scheduled runs, and `say` prints a message."""
    # Make both signals raise KeyboardInterrupt. SIGINT usually does, but a script's background jobs ignore it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    reports_port = port + 1
    with suppress(KeyboardInterrupt), _prefect_server(port, say) as ui_address, reports.served(reports_port):
        register_automation()
        asyncio.run(_execute_runs(weekly, ui_address, say))
    say("Stopped.")


@contextmanager
def _prefect_server(port: int, say: Callable[[str], None]) -> Iterator[str]:
    """The configured server, or else one on that port with the user's own database. Yields the address of its UI."""
    if PREFECT_API_URL.value():
        connecting.check_configured()
        yield PREFECT_UI_URL.value()
        return

    log_file = PREFECT_HOME.value() / "fidelbpe-server.log"
    say(f"Starting a Prefect server. Its log is {log_file}.")
    with processes.lasting(port, log_file) as server, connecting.to_our_own(server):
        try:
            yield server.address
        finally:
            _mark_running_runs_crashed()


def _mark_running_runs_crashed() -> None:
    """Our deployments' runs stop with this process, and the server won't be there to notice their silence."""
    our_flows = FlowFilter(name=FlowFilterName(any_=deployments.FLOW_NAMES))
    running_deployments = FlowRunFilter(
        state=FlowRunFilterState(type=FlowRunFilterStateType(any_=[StateType.RUNNING])),
        deployment_id=FlowRunFilterDeploymentId(is_null_=False),  # Not the run of a command such as `train`.
    )
    if not connecting.is_healthy():
        return
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_filter=our_flows, flow_run_filter=running_deployments):
            client.set_flow_run_state(run.id, Crashed(message="`fidelbpe serve` was stopped."))


async def _execute_runs(weekly_parameters: dict[str, Any], ui_address: str, say: Callable[[str], None]) -> None:
    runner = Runner(name="fidelbpe", query_seconds=_POLL_SECONDS, pause_on_shutdown=False)
    await deployments.register(runner, weekly_parameters)
    say(_instructions(ui_address))
    await runner.start()


def _instructions(ui_address: str) -> str:
    api_address = credentials.stripped(PREFECT_API_URL.value())
    # The other terminal may not have this environment's programs on its PATH.
    prefect = shlex.quote(str(Path(sys.executable).with_name("prefect")))
    return (
        f"\nPrefect UI: {credentials.stripped(ui_address)}\n"
        f"Relative paths start from {os.getcwd()}. Start a run from another terminal:\n\n"
        f"  PREFECT_API_URL={api_address} {prefect} deployment run train-tokenizer/manual --watch\n\n"
        "By default, train-tokenizer/weekly runs on Sundays at 03:00, Addis Ababa time. Ctrl-C stops everything."
    )
