"""The flow `train-tokenizer`, from raw text to a published tokenizer."""

from typing import TYPE_CHECKING, Literal

from prefect import flow

from fidelbpe.bpe.recipes import RECIPES
from fidelbpe.flows import results, ui
from fidelbpe.flows.candidate import build_candidates
from fidelbpe.flows.prepare import deduplicate, ingest_files, normalize_shards
from fidelbpe.flows.publish import Outcome, publish_all
from fidelbpe.plan import Plan, make_plan
from fidelbpe.release import repeating
from fidelbpe.release.publishing import RefusalError
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks.runtime.run import run_of

# Prefect's UI offers a Literal's values in a menu. A type checker can't read a computed Literal, so it is told `str`.
if TYPE_CHECKING:
    RecipeName = str
else:
    RecipeName = Literal[tuple(RECIPES)]


@flow(name="train-tokenizer", flow_run_name=ui.run_name, persist_result=False)
def train_tokenizer(
    config: str | None = None,
    data: list[str] | None = None,
    name: str | None = None,
    out: str | None = None,
    vocab_size: int | None = None,
    recipe: RecipeName | None = None,
    settings: list[str] | None = None,
) -> Json:
    """Turn raw text into a published tokenizer. Stages whose inputs are unchanged show as Cached.

    With no parameters but `name`, `out` and gates, it repeats the settings of that name's latest release, if any.

    Args:
        config: A YAML or JSON config file. The other parameters override it.
        data: Files, folders, globs or URLs of text. Defaults to ./data, or on a first try to the packaged sample.
        name: The name to publish under. Defaults to "tokenizer".
        out: The folder or URL for checkpoints and releases. Defaults to "artifacts".
        vocab_size: The number of tokens. Defaults to 32000.
        recipe: How to train. Defaults to the recipe of the name's latest release, or else to "balanced".
        settings: Any other config keys, each as KEY=VALUE, such as dedupe.remove=exact.
    """
    named = {"data": data, "name": name, "out": out, "vocab_size": vocab_size, "recipe": recipe}
    with ui.reporting():
        resolved = repeating.config_of_run(config, named, settings)
        plan = make_plan(resolved, config_file=config)
        try:
            return train_as_planned(plan).to_json()
        except RefusalError as error:
            if repeating.asks_for_a_repeat(config, named, settings):
                error.end_with(repeating.offer_as_config(resolved))
            raise


def train_as_planned(plan: Plan) -> Outcome:
    """The pipeline. `fidelbpe train` makes its own plan, before it waits for a server, and joins the flow here."""
    config = plan.config
    with run_of(config) as run, results.showing_stages(run, topic=config.name):
        raw = ingest_files(run, plan.inputs, config)
        clean = normalize_shards(run, raw, config)
        corpus = deduplicate(run, clean, config)
        results.show_corpus(corpus, config, config_file=plan.config_file, topic=config.name)

        # Count, train, evaluate and compress.
        jobs = plan.jobs_for(corpus, run.keep)
        candidates = build_candidates(run, jobs)

        outcome = publish_all(run, candidates)
    results.show_outcome(outcome)
    return outcome
