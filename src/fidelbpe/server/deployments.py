"""The deployments that `fidelbpe serve` registers. prefect.yaml has the same ones for a work pool."""

from typing import Any

from prefect import Flow, get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.deployments.runner import EntrypointType
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Cron

from fidelbpe.flows.adapt import adapt_model
from fidelbpe.flows.tokenize import tokenize_corpus
from fidelbpe.flows.train import train_tokenizer

DEPLOYMENTS: list[tuple[Flow[..., Any], str, dict[str, Any]]] = [
    (train_tokenizer, "manual", {"description": "Train and publish a tokenizer now."}),
    (
        train_tokenizer,
        "weekly",
        {
            "description": "Retrain every Sunday. Unchanged data publishes nothing.",
            "concurrency_limit": 1,
            "schedules": [Cron("0 3 * * 0", timezone="Africa/Addis_Ababa", slug="weekly")],
        },
    ),
    (adapt_model, "manual", {"description": "Write a copy of an open model with tokens for your language."}),
    (tokenize_corpus, "manual", {"description": "Write a corpus as token shards for pretraining."}),
]
FLOW_NAMES = list(dict.fromkeys(flow.name for flow, *_ in DEPLOYMENTS))


async def register(runner: Runner, weekly: dict[str, Any]) -> None:
    """`weekly` has parameters for the scheduled runs, which win over those that were set in the UI."""
    for flow, name, options in DEPLOYMENTS:
        kept = await _users_choices(f"{flow.name}/{name}")
        parameters = kept.get("parameters", {}) | (weekly if name == "weekly" else {})
        chosen = options | kept | {"parameters": parameters}
        await runner.aadd_deployment(
            await flow.ato_deployment(name, entrypoint_type=EntrypointType.MODULE_PATH, **chosen)
        )


async def _users_choices(name: str) -> dict[str, Any]:
    """What has been set, scheduled or paused since the last start, which registering again would undo."""
    async with get_client() as client:
        try:
            known = await client.read_deployment_by_name(name)
        except ObjectNotFound:
            return {}
    kept = {"schedule", "active", "slug", "parameters"}
    schedules = [DeploymentScheduleCreate(**schedule.model_dump(include=kept)) for schedule in known.schedules]
    return {"schedules": schedules, "paused": known.paused, "parameters": known.parameters}
