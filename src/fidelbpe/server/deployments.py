"""The deployments that `fidelbpe serve` registers. prefect.yaml has the same ones for a work pool."""

from typing import Any, NamedTuple

from prefect import Flow, get_client
from prefect.client.schemas.responses import DeploymentResponse
from prefect.deployments.runner import EntrypointType
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Cron, Schedule
from prefect.variables import Variable

from fidelbpe.flows.adapt import adapt_model
from fidelbpe.flows.tokenize import tokenize_corpus
from fidelbpe.flows.train import train_tokenizer
from fidelbpe.flows.trim import trim_model

# The Prefect variable that says which config `serve --config` gave the weekly deployment, and which it had before.
_FLAG_VARIABLE = "fidelbpe_config_flag"
# A user can change these in the UI or with `prefect`, so they are set only when a deployment is first registered.
_USERS_FIELDS = {
    "description",
    "tags",
    "schedules",
    "concurrency_limit",
    "concurrency_options",
    "job_variables",
    "enforce_parameter_schema",
}


class _Deployment(NamedTuple):
    flow: Flow[..., Any]
    name: str
    description: str
    schedules: list[Schedule] | None = None
    concurrency_limit: int | None = None


_WEEKLY = _Deployment(
    flow=train_tokenizer,
    name="weekly",
    description="Retrain on a schedule, at first on Sundays at 03:00, Addis Ababa time.",
    # It has no slug, since the UI would show that in place of the time.
    schedules=[Cron("0 3 * * 0", timezone="Africa/Addis_Ababa")],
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


async def register(runner: Runner, config_flag: str | None) -> None:
    """Register each deployment for the runner to execute. `config_flag` is for the weekly one."""
    for deployment in _DEPLOYMENTS:
        registered = await _registered(deployment)
        parameters = registered.parameters if registered else {}
        if deployment is _WEEKLY:
            parameters = await _with_config(parameters, config_flag)

        runner_deployment = await deployment.flow.ato_deployment(
            name=deployment.name,
            description=deployment.description,
            concurrency_limit=deployment.concurrency_limit,
            parameters=parameters,
            schedules=None if registered else deployment.schedules,
            paused=registered.paused if registered else False,
            # A run finds its flow by the module's name, and not by the path of a file.
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        if registered:
            # Prefect updates only the fields that count as set.
            runner_deployment.model_fields_set.difference_update(_USERS_FIELDS)
        await runner.aadd_deployment(runner_deployment)
    if config_flag is None:
        await Variable.aunset(_FLAG_VARIABLE)


async def weekly_config() -> str | None:
    registered = await _registered(_WEEKLY)
    return registered.parameters.get("config") if registered else None


async def _registered(deployment: _Deployment) -> DeploymentResponse | None:
    async with get_client() as client:
        try:
            return await client.read_deployment_by_name(f"{deployment.flow.name}/{deployment.name}")
        except ObjectNotFound:
            return None


async def _with_config(parameters: dict[str, Any], flag: str | None) -> dict[str, Any]:
    """The parameters with this start's `--config` or else the user's own, and never that of an earlier start."""
    users_config = parameters.get("config")
    earlier = await Variable.aget(_FLAG_VARIABLE)
    if isinstance(earlier, dict) and earlier["flag"] == users_config:
        users_config = earlier["in_place_of"]
    if flag:
        await Variable.aset(_FLAG_VARIABLE, {"flag": flag, "in_place_of": users_config}, overwrite=True)

    others = {name: value for name, value in parameters.items() if name != "config"}
    config = flag or users_config
    return others | {"config": config} if config else others
