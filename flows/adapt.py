"""The flow `adapt-model`: an open model's tokenizer is extended, and the model gets rows for the new tokens.

PyTorch comes with an extra, so the modules that need it are imported only once it is known to be there.
"""

import importlib.util
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from prefect import flow
from prefect.futures import PrefectFuture

from fidelbpe import storage
from fidelbpe.config import merging
from fidelbpe.config.settings import Config
from fidelbpe.corpus.find import sources
from fidelbpe.corpus.prepared import Corpus
from fidelbpe.errors import InputError, missing_extra
from fidelbpe.evaluation import samples
from fidelbpe.evaluation.samples import Sample
from fidelbpe.extension import base_files, bases
from fidelbpe.extension.inheriting import NEW_TOKENS_FILE
from fidelbpe.flows import ui
from fidelbpe.flows.candidate import build_candidates
from fidelbpe.flows.prepare import prepare_corpus
from fidelbpe.flows.publish import Outcome, publish_all
from fidelbpe.plan import Plan, make_plan
from fidelbpe.release import catalog
from fidelbpe.storage import folders, outputs
from fidelbpe.storage.checkpoints import Ref
from fidelbpe.storage.urls import without_folders
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks.evaluate import draw_sample
from fidelbpe.tasks.runtime.ledger import StageAccount
from fidelbpe.tasks.runtime.run import Run, run_of
from fidelbpe.weights.model_card import Adaptation

if TYPE_CHECKING:
    from fidelbpe.tasks.adapt import BaseModelFiles

_LIBRARIES = ("torch", "transformers", "safetensors")
_TRAINING_SAMPLE_MB = 6  # Of the text on which the new tokens' rows are set.


@dataclass(frozen=True)
class AdaptingPlan:
    tokenizer: Plan
    model: "BaseModelFiles"
    output: str


@dataclass(frozen=True)
class Adapted:
    output: str
    model: Adaptation
    tokenizer: Outcome
    stages: dict[str, StageAccount]

    def to_json(self) -> Json:
        return {
            "output": self.output,
            "model": asdict(self.model),
            "tokenizer": self.tokenizer.to_json(),
            "stages": {stage: asdict(account) for stage, account in self.stages.items()},
        }


@flow(name="adapt-model", flow_run_name=ui.run_name, persist_result=False)
def adapt_model(
    base: str,
    add: int,
    output: str,
    data: list[str] | None = None,
    name: str | None = None,
    out: str | None = None,
    config: str | None = None,
    settings: list[str] | None = None,
) -> Json:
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
        resolved = merging.of_parameters(config, named, settings)
        plan = plan_adapting(resolved, config_file=config, output=output)
        return adapt_as_planned(plan).to_json()


def plan_adapting(config: Config, *, config_file: str | None, output: str) -> AdaptingPlan:
    """Refuse what can't work before any work, and fill in what `adapt` does differently from `extend`."""
    if not all(importlib.util.find_spec(library) for library in _LIBRARIES):
        raise missing_extra("adapt", "Adapting a model")
    assert config.extend, "both the command and the flow set extend.base"
    _check_output(output)
    model = _find_model(config.extend.base)

    config = sources.with_default_data(config, allow_sample=False)
    config = bases.named_after_base(config, "adapted")
    user_set_regression = "regression" in config.gates.model_fields_set
    if not user_set_regression:
        # Each run makes a model of its own, so its tokenizer need not beat the last one's.
        gates = config.gates.model_copy(update={"regression": False})
        config = config.model_copy(update={"gates": gates})
    return AdaptingPlan(make_plan(config, config_file), model, output)


def _check_output(output: str) -> None:
    if storage.local_path(output) is None:
        raise InputError(f"{output} is not on this machine's disk. Write to a folder here, and upload that.")
    outputs.check_free(output, ours=outputs.half_written_files(output))
    folders.check_writable(output, flag="--output")


def _find_model(base: str) -> "BaseModelFiles":
    """The model's folder, with a digest of each weight file and of its config for the checkpoints' keys."""
    from fidelbpe.tasks.adapt import BaseModelFiles
    from fidelbpe.weights import embeddings, model_folder

    folder = model_folder.find(base)
    # This refuses a model whose embeddings can't be found.
    embeddings.layout_of(folder)
    files = []
    for name in (*folder.shards(), base_files.MODEL_CONFIG):
        path = str(folder.path / name)
        files.append(Ref(path, storage.digest(path)))
    return BaseModelFiles(name=without_folders(base), path=folder.path, files=files)


def adapt_as_planned(plan: AdaptingPlan) -> Adapted:
    """Extend and publish the tokenizer, as `fidelbpe extend` does. Then write the model that goes with it."""
    from fidelbpe.tasks.adapt import initialize, write_model

    config = plan.tokenizer.config
    with run_of(config) as run:
        corpus = prepare_corpus(run, plan.tokenizer.inputs, config)
        ui.show_corpus(corpus, config, config_file=plan.tokenizer.config_file)
        jobs = plan.tokenizer.jobs_for(corpus, run.keep)
        candidates = build_candidates(run, jobs)
        extension = publish_all(run, candidates)
        ui.show_outcome(extension)

        release_files = _files_for_the_model(extension.publication.folder)
        tokenizer_files = run.keep(release_files)  # Copies in the store, where every worker can read them.
        initialized = initialize.submit(
            run.workspace(config.name),
            plan.model,
            tokenizer_files,
            training=_draw_training_text(run, corpus, config),
            held_out=_draw_held_out_text(run, corpus, config),
            calibrate=config.adapt.calibrate,
        )
        output = storage.absolute(plan.output)
        writing = write_model.submit(
            run.workspace(plan.output), plan.model, tokenizer_files, initialized, output=output
        )
        writing.result()

        adaptation = initialized.result().adaptation
        ui.show_adaptation(adaptation, name=config.name)
        return Adapted(plan.output, adaptation, extension, run.ledger.stages())


def _files_for_the_model(release: str) -> dict[str, bytes]:
    """Those of a release's files that belong in the model's folder."""
    files = {}
    for name, data in catalog.read(release).items():
        # A release may carry the base's config.json, but the adapted model is written with a config.json of its own.
        is_for_the_tokenizer = base_files.is_tokenizer_file(name) and name != base_files.MODEL_CONFIG
        if is_for_the_tokenizer or name == NEW_TOKENS_FILE:
            files[name] = data
    return files


def _draw_training_text(run: Run, corpus: Corpus, config: Config) -> PrefectFuture[Sample]:
    groups = [samples.all_training_text(corpus)]
    return draw_sample.submit(run.workspace("training"), groups, sample_mb=_TRAINING_SAMPLE_MB, seed=config.seed)


def _draw_held_out_text(run: Run, corpus: Corpus, config: Config) -> PrefectFuture[Sample]:
    # The layout has a group for each subset's held-out text, and one for each evaluation file. The files are left out.
    groups = [group for group in samples.layout(corpus).groups if not group.is_file]
    return draw_sample.submit(run.workspace("held-out"), groups, sample_mb=config.evaluate.sample_mb, seed=config.seed)
