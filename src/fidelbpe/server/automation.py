"""The automation that notices a run whose machine has died.

Such a run would stay Running for good, and a weekly one would keep the next from starting.
"""

from datetime import timedelta

from prefect import get_client
from prefect.client.schemas.objects import StateType
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.events.schemas.events import ResourceSpecification

from fidelbpe.server.deployments import FLOW_NAMES

_NAME = "fidelbpe: mark dead runs Crashed"
# Three heartbeats, since `environment.DEFAULTS` has a run send one every 30 seconds.
_LONGEST_SILENCE = timedelta(seconds=90)
_HEARTBEAT = "prefect.flow-run.heartbeat"
_ENDINGS = {
    "prefect.flow-run.Completed",
    "prefect.flow-run.Failed",
    "prefect.flow-run.Cancelled",
    "prefect.flow-run.Crashed",
}


def register_automation(*, silence: timedelta = _LONGEST_SILENCE) -> None:
    """Have the server mark a run of our flows Crashed once it has been silent for that long."""
    mark_crashed = ChangeFlowRunState(
        name="Crashed",
        state=StateType.CRASHED,
        message="The run stopped sending heartbeats.",
        force=False,
    )
    automation = AutomationCore(name=_NAME, trigger=_trigger(silence), actions=[mark_crashed])

    with get_client(sync_client=True) as client:
        registered = client.read_automations_by_name(_NAME)
        if not registered:
            client.create_automation(automation)
        elif registered[0].trigger != automation.trigger:
            # Only if it differs: an update makes the server forget the runs that it was watching,
            # such as one that died with the machine on which `fidelbpe serve` is now starting again.
            client.update_automation(registered[0].id, automation)


def _trigger(silence: timedelta) -> EventTrigger:
    """It fires for a run whose heartbeat is followed, in that time, by neither another heartbeat nor the run's end."""
    any_flow_run = ResourceSpecification({"prefect.resource.id": "prefect.flow-run.*"})
    our_flows = ResourceSpecification({"prefect.resource.role": "flow", "prefect.resource.name": FLOW_NAMES})
    return EventTrigger(
        match=any_flow_run,
        match_related=our_flows,
        for_each={"prefect.resource.id"},
        after={_HEARTBEAT},
        expect={_HEARTBEAT, *_ENDINGS},
        # A proactive trigger fires when fewer than `threshold` of the expected events come.
        posture=Posture.Proactive,
        threshold=1,
        within=silence,
    )
