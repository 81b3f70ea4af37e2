"""The flow `adapt-model`."""

import importlib.util
import json
from typing import TypedDict

from prefect import flow
from prefect.context import FlowRunContext

from fidelbpe import storage
from fidelbpe.config import merging
from fidelbpe.config.settings import Config
from fidelbpe.corpus.find import sources
from fidelbpe.errors import missing_extra
from fidelbpe.evaluation import samples
from fidelbpe.extension import bases
from fidelbpe.flows import corpus, ui
from fidelbpe.flows.releasing import Outcome
from fidelbpe.flows.train import PARAMETERS, train_tokenizer
from fidelbpe.release import catalog
from fidelbpe.storage import credentials, folders
from fidelbpe.storage.checkpoints import Ref
from fidelbpe.storage.urls import without_folders
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks import run
from fidelbpe.tasks.evaluate import sample
from fidelbpe.tasks.ledger import StageAccount

_TRAINING_SAMPLE_MB = 6


class Adapted(TypedDict):
    output: str
    model: Json  # Its kind, how its new rows were started, and its bits per byte.
    tokenizer: Outcome
    stages: dict[str, StageAccount]


@flow(name="adapt-model", persist_result=False)
def adapt_model(
    base: str,
    add: int,
    output: str,
    data: list[str] | None = None,
    name: str | None = None,
    out: str | None = None,
    config: str | None = None,
    settings: list[str] | None = None,
) -> Adapted:
    """Extend an open model's tokenizer on your text, and write the model with rows for the new tokens.

    Args:
        base: The model: a folder or a Hub id.
        add: How many tokens to add.
        output: A new or empty folder for the adapted model.
        data: Files, folders, globs or URLs of text. Defaults to ./data.
        name: The name of the tokenizer's release. Defaults to BASE-adapted.
        out: The folder or URL for checkpoints and releases. Defaults to "artifacts".
        config: A YAML or JSON config file. The other parameters override it.
        settings: Any other config keys, each as KEY=VALUE, like --set on the command line.
    """
    named = {"extend.base": base, "extend.add": add, "data": data, "name": name, "out": out}
    with ui.reporting():
        chosen, base = checked(merging.of_parameters(config, named, settings), output), credentials.parted(base)
        ui.name_run(chosen.name)
        # PyTorch loads only now that it is known to be there.
        from fidelbpe.tasks.adapt import Model, initialize, is_for_the_model, write_model
        from fidelbpe.weights import checkpoint_files

        folder = checkpoint_files.find(base)
        paths = [str(folder.path / file) for file in (*folder.shards(), "config.json")]
        model = Model(str(folder.path), [Ref(path, storage.digest(path)) for path in paths])

    extend = train_tokenizer if FlowRunContext.get() else train_tokenizer.fn
    extension = extend(**merging.as_parameters(chosen, PARAMETERS))

    with ui.reporting(), run.started(chosen) as this_run:
        tokenizer = this_run.keep(
            {file: content for file, content in catalog.read(extension["release"]).items() if is_for_the_model(file)}
        )
        text = corpus.prepare(sources.find(chosen), chosen)
        held_out = sample.submit(
            samples.layout(text.portions, []).groups, chosen.evaluate.sample_mb, chosen.seed, label="held-out"
        )
        training = sample.submit(
            samples.training_groups(text.portions), _TRAINING_SAMPLE_MB, chosen.seed, label="training"
        )
        start = initialize.submit(model, tokenizer, training, held_out, chosen.adapt.calibrate, label=chosen.name)
        write_model.submit(
            model, without_folders(base), tokenizer, start, storage.absolute(output), label=output
        ).result()
        summary = json.loads(start.result().summary.read())
        ui.show_model(chosen.name, summary)
    stages = extension["stages"] | {"adapt": this_run.ledger.stages()["adapt"]}
    return Adapted(output=output, model=summary, tokenizer=extension, stages=stages)


def checked(config: Config, output: str) -> Config:
    """Refuse what can't work before any work, and fill in what `adapt` does differently from `extend`."""
    if not all(importlib.util.find_spec(library) for library in ("torch", "transformers", "safetensors")):
        raise missing_extra("adapt", "Adapting a model")
    from fidelbpe.weights import checkpoint_files, embeddings

    assert config.extend
    folders.check_free(output)
    embeddings.layout_of(checkpoint_files.find(config.extend.base))
    # Each run makes a model of its own, so its tokenizer need not beat the last one's.
    gates = config.gates.model_copy(update={"regression": False} | config.gates.model_dump(exclude_unset=True))
    return sources.with_data(bases.named_after_base(config, "adapted")).model_copy(update={"gates": gates})
