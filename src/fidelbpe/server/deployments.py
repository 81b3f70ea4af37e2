"""The deployments that `fidelbpe serve` registers. prefect.yaml has the same ones for a work pool."""

from typing import Any, NamedTuple

from prefect import Flow, get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.objects import DeploymentSchedule
from prefect.deployments.runner import EntrypointType
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Cron, Schedule

from fidelbpe.flows.adapt import adapt_model
from fidelbpe.flows.tokenize import tokenize_corpus
from fidelbpe.flows.train import train_tokenizer
from fidelbpe.flows.trim import trim_model


class _Deployment(NamedTuple):
    flow: Flow[..., Any]
    name: str
    description: str
    schedules: list[Schedule] | None = None
    concurrency_limit: int | None = None


class _UserChoices(NamedTuple):
    """What a user can change about a deployment, in the UI or with `prefect`."""

    parameters: dict[str, Any]
    schedules: list[Schedule] | list[DeploymentScheduleCreate] | None
    paused: bool | None


_WEEKLY = _Deployment(
    flow=train_tokenizer,
    name="weekly",
    description="Retrain every Sunday. Unchanged data publishes nothing.",
    schedules=[Cron("0 3 * * 0", timezone="Africa/Addis_Ababa", slug="weekly")],  # Sundays at 03:00.
    concurrency_limit=1,
)
_DEPLOYMENTS = [
    _Deployment(train_tokenizer, "manual", "Train and publish a tokenizer now."),
    _WEEKLY,
    _Deployment(adapt_model, "manual", "Write a copy of an open model with tokens for your language."),
    _Deployment(trim_model, "manual", "Write a smaller copy of an open model, with only the tokens that you need."),
    _Deployment(tokenize_corpus, "manual", "Write a corpus as token shards for pretraining."),
]
# Each name once, in the order above.
FLOW_NAMES = list(dict.fromkeys(deployment.flow.name for deployment in _DEPLOYMENTS))


async def register(runner: Runner, weekly_parameters: dict[str, Any]) -> None:
    """Register each deployment for the runner to execute. `weekly_parameters` win over those set in the UI."""
    for deployment in _DEPLOYMENTS:
        choices = await _choices_so_far(deployment)
        parameters = choices.parameters
        if deployment is _WEEKLY:
            parameters = parameters | weekly_parameters

        runner_deployment = await deployment.flow.ato_deployment(
            name=deployment.name,
            description=deployment.description,
            concurrency_limit=deployment.concurrency_limit,
            parameters=parameters,
            schedules=choices.schedules,
            paused=choices.paused,
            # A run finds its flow by the module's name, and not by the path of a file.
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        await runner.aadd_deployment(runner_deployment)


async def _choices_so_far(deployment: _Deployment) -> _UserChoices:
    """What was set, scheduled or paused since the last start, which registering would otherwise undo."""
    async with get_client() as client:
        try:
            registered = await client.read_deployment_by_name(f"{deployment.flow.name}/{deployment.name}")
        except ObjectNotFound:
            return _UserChoices(parameters={}, schedules=deployment.schedules, paused=None)
    schedules = [_copy_of(schedule) for schedule in registered.schedules]
    return _UserChoices(parameters=registered.parameters, schedules=schedules, paused=registered.paused)


def _copy_of(schedule: DeploymentSchedule) -> DeploymentScheduleCreate:
    """A schedule that was read from the server, in the form that registering takes."""
    fields = schedule.model_dump(include={"schedule", "active", "slug", "parameters"})
    return DeploymentScheduleCreate(**fields)
