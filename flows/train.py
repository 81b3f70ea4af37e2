"""The Prefect flow `train-tokenizer`."""

from contextvars import ContextVar

from prefect import flow
from prefect.runtime import flow_run

from fidelbpe import configuring
from fidelbpe.config import Recipe
from fidelbpe.flows import engines, pipeline, ui
from fidelbpe.flows.pipeline import Plan
from fidelbpe.jsonfile import Json
from fidelbpe.urls import basename, redact

# The command line hands over its whole config this way. Parameters are stored on the server, and these
# would include any credentials in its URLs.
_planned: ContextVar[Plan | None] = ContextVar("planned", default=None)


def _run_name() -> str:
    parameters = flow_run.parameters
    subject = parameters.get("name") or basename(parameters.get("config") or "tokenizer")
    return f"{subject} {flow_run.scheduled_start_time:%Y-%m-%d %H:%M}"


def _plan(config: str | None, **given: object) -> Plan:
    """Apart from the flow, because Dask pickles a flow with every global that it names."""
    overrides = {key: value for key, value in given.items() if value not in (None, "", [])}
    return _planned.get() or pipeline.plan(configuring.load(config, overrides))


@flow(name="train-tokenizer", flow_run_name=_run_name, persist_result=False)
def train_tokenizer(
    config: str | None = None,
    data: list[str] | None = None,
    name: str | None = None,
    out: str | None = None,
    vocab_size: int | None = None,
    recipe: Recipe | None = None,
) -> Json:
    """Turn raw text into a published tokenizer. Stages whose inputs are unchanged show as Cached.

    Args:
        config: A YAML or JSON config file. The other parameters override it.
        data: Files, folders, globs or URLs of text. Defaults to ./data, or else the packaged sample.
        name: The name to publish under. Defaults to "tokenizer".
        out: The folder or URL for checkpoints and releases. Defaults to "artifacts".
        vocab_size: The number of tokens. Defaults to 32000.
        recipe: How to train. Defaults to "phrase".
    """
    with ui.reporting():
        planned = _plan(config, data=data, name=name, out=out, vocab_size=vocab_size, recipe=recipe)
        outcome = pipeline.train(
            planned,
            engines.under_prefect(planned.config),
            lambda audit: ui.show_audit(planned.config.name, audit),
        )
        ui.show_result(outcome)
    return outcome


def run_planned(planned: Plan) -> Json:
    config, token = planned.config, _planned.set(planned)
    try:
        return train_tokenizer(
            None,
            list(map(redact, config.data)),
            config.name,
            redact(config.out),
            config.vocab_size,
            config.recipe,
        )
    finally:
        _planned.reset(token)
