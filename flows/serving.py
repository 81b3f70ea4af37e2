"""`fidelbpe serve`: a server, the deployments of prefect.yaml, and a runner for them, in one process."""

import asyncio
import os
import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from prefect import get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import StateType
from prefect.deployments.runner import EntrypointType
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.events.schemas.events import ResourceSpecification
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.settings import PREFECT_API_URL, PREFECT_HOME, PREFECT_UI_URL
from prefect.states import Crashed

from fidelbpe.flows import server
from fidelbpe.flows.train import train_tokenizer
from fidelbpe.urls import redact

DEPLOYMENTS: dict[str, dict[str, Any]] = {
    "manual": {"description": "Train and publish a tokenizer now."},
    "weekly": {
        "description": "Retrain every Sunday. Unchanged data publishes nothing.",
        "concurrency_limit": 1,
        "schedules": [Cron("0 3 * * 0", timezone="Africa/Addis_Ababa", slug="weekly")],
    },
}
AUTOMATION = "fidelbpe: mark dead runs Crashed"
_SILENCE = timedelta(seconds=90)
_POLL_SECONDS = 2


def serve(port: int, weekly: dict[str, Any], say: Callable[[str], None]) -> None:
    """Run until Ctrl-C or SIGTERM. `weekly` has the parameters of the scheduled runs."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), _server(port, say) as address:
        register_automation()
        asyncio.run(_execute_runs(weekly, lambda: say(_instructions(address))))
    say("Stopped.")


def register_automation() -> None:
    """A run whose machine died stays Running and holds its concurrency slot, until this notices its silence."""
    final_states = ("Completed", "Failed", "Cancelled", "Crashed")
    automation = AutomationCore(
        name=AUTOMATION,
        trigger=EventTrigger(
            after={"prefect.flow-run.heartbeat"},
            expect={"prefect.flow-run.heartbeat", *(f"prefect.flow-run.{state}" for state in final_states)},
            match=ResourceSpecification({"prefect.resource.id": "prefect.flow-run.*"}),
            match_related=ResourceSpecification(
                {"prefect.resource.role": "flow", "prefect.resource.name": train_tokenizer.name}
            ),
            for_each={"prefect.resource.id"},
            posture=Posture.Proactive,
            threshold=1,
            within=_SILENCE,
        ),
        actions=[
            ChangeFlowRunState(
                name="Crashed", force=False, state=StateType.CRASHED, message="The run stopped sending heartbeats."
            )
        ],
    )
    with get_client(sync_client=True) as client:
        if not client.read_automations_by_name(AUTOMATION):
            client.create_automation(automation)


@contextmanager
def _server(port: int, say: Callable[[str], None]) -> Iterator[str]:
    if PREFECT_API_URL.value():
        server.check_configured()
        yield PREFECT_UI_URL.value()
        return
    log_file = PREFECT_HOME.value() / "fidelbpe-server.log"
    say(f"Starting a Prefect server. Its log is {log_file}.")
    with server.started(port, {}, log_file) as address:
        try:
            yield address
        finally:
            _end_running_runs()


def _end_running_runs() -> None:
    """They stop with this process, and the server won't be there to notice their silence."""
    ours = FlowFilter.model_validate({"name": {"any_": [train_tokenizer.name]}})
    running = {"state": {"type": {"any_": [StateType.RUNNING]}}, "deployment_id": {"is_null_": False}}
    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            return
        for run in client.read_flow_runs(flow_filter=ours, flow_run_filter=FlowRunFilter.model_validate(running)):
            client.set_flow_run_state(run.id, Crashed(message="`fidelbpe serve` was stopped."))


async def _execute_runs(weekly: dict[str, Any], on_ready: Callable[[], None]) -> None:
    runner = Runner(name="fidelbpe", query_seconds=_POLL_SECONDS, pause_on_shutdown=False)
    for name, options in DEPLOYMENTS.items():
        deployment = await train_tokenizer.ato_deployment(
            name,
            entrypoint_type=EntrypointType.MODULE_PATH,
            parameters=weekly if name == "weekly" else {},
            **options | await _users_timing(name),
        )
        await runner.aadd_deployment(deployment)
    on_ready()
    await runner.start()


async def _users_timing(name: str) -> dict[str, Any]:
    """What has been scheduled or paused since the last start, which registering again would undo."""
    async with get_client() as client:
        try:
            known = await client.read_deployment_by_name(f"{train_tokenizer.name}/{name}")
        except ObjectNotFound:
            return {}
    kept = {"schedule", "active", "slug", "parameters"}
    schedules = [DeploymentScheduleCreate(**schedule.model_dump(include=kept)) for schedule in known.schedules]
    return {"schedules": schedules, "paused": known.paused}


def _instructions(address: str) -> str:
    program = Path(sys.executable).with_name("prefect")
    return (
        f"\nPrefect UI: {redact(address)}\n"
        f"Relative paths start from {os.getcwd()}. Start a run from another terminal:\n\n"
        f"  PREFECT_API_URL={redact(PREFECT_API_URL.value())} {shlex.quote(str(program))} "
        "deployment run train-tokenizer/manual --watch\n\n"
        "By default, train-tokenizer/weekly runs on Sundays at 03:00, Addis Ababa time. Ctrl-C stops everything."
    )
