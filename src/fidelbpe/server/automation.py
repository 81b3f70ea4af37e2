"""The automation that notices a run whose machine has died."""

from datetime import timedelta

from prefect import get_client
from prefect.client.schemas.objects import StateType
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.events.schemas.events import ResourceSpecification

from fidelbpe.server.deployments import FLOW_NAMES

AUTOMATION = "fidelbpe: mark dead runs Crashed"
_SILENCE = timedelta(seconds=90)


def register_automation() -> None:
    """A run whose machine died stays Running and holds its concurrency slot, until this notices its silence."""
    final_states = ("Completed", "Failed", "Cancelled", "Crashed")
    automation = AutomationCore(
        name=AUTOMATION,
        trigger=EventTrigger(
            after={"prefect.flow-run.heartbeat"},
            expect={"prefect.flow-run.heartbeat", *(f"prefect.flow-run.{state}" for state in final_states)},
            match=ResourceSpecification({"prefect.resource.id": "prefect.flow-run.*"}),
            match_related=ResourceSpecification({"prefect.resource.role": "flow", "prefect.resource.name": FLOW_NAMES}),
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
        known = client.read_automations_by_name(AUTOMATION)
        if not known:
            client.create_automation(automation)
        elif not all(name in known[0].model_dump_json() for name in FLOW_NAMES):
            client.update_automation(known[0].id, automation)  # An earlier fidelbpe had fewer flows.
