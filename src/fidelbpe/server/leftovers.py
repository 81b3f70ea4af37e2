"""The runs and tasks that Prefect would show as Running for ever, once the process behind them has stopped."""

from prefect import get_client
from prefect.client.schemas.filters import (
    FlowFilter,
    FlowFilterName,
    FlowRunFilter,
    FlowRunFilterDeploymentId,
    FlowRunFilterState,
    FlowRunFilterStateType,
    TaskRunFilter,
    TaskRunFilterState,
    TaskRunFilterStateType,
)
from prefect.client.schemas.objects import StateType
from prefect.states import Crashed

from fidelbpe.server import connecting, deployments

_OUR_FLOWS = FlowFilter(name=FlowFilterName(any_=deployments.FLOW_NAMES))
_CUT_SHORT = [StateType.CRASHED, StateType.CANCELLED, StateType.FAILED]
_UNFINISHED = [StateType.PENDING, StateType.RUNNING]


def end_runs() -> None:
    """Mark the running runs of our deployments Crashed, with their tasks."""
    if not connecting.is_healthy():
        return
    running_deployments = FlowRunFilter(
        state=_in_states([StateType.RUNNING, StateType.CANCELLING]),
        deployment_id=FlowRunFilterDeploymentId(is_null_=False),  # Not the run of a command such as `train`.
    )
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_filter=_OUR_FLOWS, flow_run_filter=running_deployments):
            client.set_flow_run_state(run.id, Crashed(message="`fidelbpe serve` was stopped."), force=True)
    end_tasks()


def end_tasks() -> None:
    """Mark the unfinished tasks of our runs Crashed, where the run itself was cut short."""
    if not connecting.is_healthy():
        return
    cut_short = FlowRunFilter(state=_in_states(_CUT_SHORT))
    unfinished = TaskRunFilter(state=TaskRunFilterState(type=TaskRunFilterStateType(any_=_UNFINISHED)))
    with get_client(sync_client=True) as client:
        # The server answers with a page at a time, and those that are marked drop out of the next.
        while tasks := client.read_task_runs(
            flow_filter=_OUR_FLOWS, flow_run_filter=cut_short, task_run_filter=unfinished
        ):
            for task in tasks:
                client.set_task_run_state(task.id, Crashed(message="Its run was stopped."), force=True)


def _in_states(states: list[StateType]) -> FlowRunFilterState:
    return FlowRunFilterState(type=FlowRunFilterStateType(any_=states))
