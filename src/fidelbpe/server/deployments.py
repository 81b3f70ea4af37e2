"""The deployments that `fidelbpe serve` registers. prefect.yaml has the same ones for a work pool."""

from typing import Any

from prefect import get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.deployments.runner import EntrypointType
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Cron

from fidelbpe.flows.train import train_tokenizer

DEPLOYMENTS: dict[str, dict[str, Any]] = {
    "manual": {"description": "Train and publish a tokenizer now."},
    "weekly": {
        "description": "Retrain every Sunday. Unchanged data publishes nothing.",
        "concurrency_limit": 1,
        "schedules": [Cron("0 3 * * 0", timezone="Africa/Addis_Ababa", slug="weekly")],
    },
}
FLOW_NAMES = [train_tokenizer.name]


async def register(runner: Runner, weekly: dict[str, Any]) -> None:
    """`weekly` has parameters for the scheduled runs, which win over those that were set in the UI."""
    for name, options in DEPLOYMENTS.items():
        kept = await _users_choices(name)
        deployment = await train_tokenizer.ato_deployment(
            name,
            entrypoint_type=EntrypointType.MODULE_PATH,
            **options | kept | {"parameters": kept.get("parameters", {}) | (weekly if name == "weekly" else {})},
        )
        await runner.aadd_deployment(deployment)


async def _users_choices(name: str) -> dict[str, Any]:
    """What has been set, scheduled or paused since the last start, which registering again would undo."""
    async with get_client() as client:
        try:
            known = await client.read_deployment_by_name(f"{train_tokenizer.name}/{name}")
        except ObjectNotFound:
            return {}
    kept = {"schedule", "active", "slug", "parameters"}
    schedules = [DeploymentScheduleCreate(**schedule.model_dump(include=kept)) for schedule in known.schedules]
    return {"schedules": schedules, "paused": known.paused, "parameters": known.parameters}
