"""The flow `train-tokenizer`."""

from typing import TYPE_CHECKING, Literal

from prefect import flow

from fidelbpe.bpe.recipes import RECIPES
from fidelbpe.flows import corpus, learning, releasing, ui
from fidelbpe.flows.releasing import Outcome
from fidelbpe.release import planning, repeating
from fidelbpe.tasks import run

# The UI offers a Literal's values in a menu.
if TYPE_CHECKING:
    RecipeName = str
else:
    RecipeName = Literal[tuple(RECIPES)]

PARAMETERS = ("data", "name", "out", "vocab_size", "recipe")  # Those that are config keys.


@flow(name="train-tokenizer", persist_result=False)
def train_tokenizer(
    config: str | None = None,
    data: list[str] | None = None,
    name: str | None = None,
    out: str | None = None,
    vocab_size: int | None = None,
    recipe: RecipeName | None = None,
    settings: list[str] | None = None,
) -> Outcome:
    """Turn raw text into a published tokenizer. Stages whose inputs are unchanged show as Cached.

    With no parameters but `name` and `out`, it repeats the settings of that name's latest release, if there is one.

    Args:
        config: A YAML or JSON config file. The other parameters override it.
        data: Files, folders, globs or URLs of text. Defaults to ./data, or else the packaged sample.
        name: The name to publish under. Defaults to "tokenizer".
        out: The folder or URL for checkpoints and releases. Defaults to "artifacts".
        vocab_size: The number of tokens. Defaults to 32000.
        recipe: How to train. Defaults to "phrase".
        settings: Any other config keys, each as KEY=VALUE, like --set on the command line.
    """
    named = {"data": data, "name": name, "out": out, "vocab_size": vocab_size, "recipe": recipe}
    with ui.reporting():
        plan = planning.plan(repeating.config_of_run(config, named, settings))
        ui.name_run(plan.config.name)
        with run.started(plan.config) as this_run:
            raw = corpus.ingest_files(plan.inputs, plan.config)
            clean = corpus.normalize_shards(raw, plan.config)
            prepared = corpus.deduplicate(clean, plan.config)
            ui.show_corpus(plan.config.name, prepared, config)

            finalists: list[releasing.Finalist] = []
            # With `per_language`, one for each language. Then the one that learns from every source.
            for wanted, text in prepared.by_tokenizer(plan.config):
                base = plan.base_for(wanted)
                counts = learning.count_pieces(text, wanted, base)
                tokenizer = learning.train_candidate(counts, text, wanted, base)
                rivals = learning.train_rivals(counts, text, wanted, base, after=tokenizer)
                sample = releasing.draw_sample(text, wanted)
                bundle = releasing.write_forms(tokenizer, sample, wanted, base)
                rivals = learning.at_equal_size(rivals, tokenizer, wanted.vocab_size)
                siblings = [one.as_sibling() for one in finalists if wanted is plan.config]
                entrants = [tokenizer, *siblings, *rivals, *learning.outsiders(plan.rivals)]
                figures = releasing.measure(entrants, text, sample, wanted)
                finalists.append(releasing.finalist(wanted, text, entrants, sample, figures, bundle))
            outcome = releasing.release(finalists, this_run)
        ui.show_result(outcome)
    return outcome
