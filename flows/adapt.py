"""The flow `adapt-model`: an open model gets more tokens, or a given tokenizer, and rows for what is new to it."""

import itertools
import os
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import polars as pl
from prefect import flow

from fidelbpe.config import merging
from fidelbpe.config.settings import Config
from fidelbpe.corpus.find import sources
from fidelbpe.corpus.find.sources import DEFAULT_DATA, SourceFiles
from fidelbpe.corpus.prepared import Corpus
from fidelbpe.errors import InputError
from fidelbpe.evaluation import samples
from fidelbpe.extension import base_files, bases, completing, following, model_tokenizer
from fidelbpe.extension.model_tokenizer import NewTokenizer, ShippedTokenizer
from fidelbpe.flows import results, ui
from fidelbpe.flows.candidate import build_candidates
from fidelbpe.flows.model import (
    BaseModel,
    as_passages,
    draw_lines,
    find_model,
    own_languages,
    rework_of,
    texts_of,
    write_checked,
)
from fidelbpe.flows.prepare import ingest_files, prepare_corpus
from fidelbpe.flows.publish import Outcome, publish_all
from fidelbpe.plan import Plan, make_plan
from fidelbpe.release import training_config
from fidelbpe.storage import credentials, folders, versioned
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks.runtime.ledger import StageAccount
from fidelbpe.tasks.runtime.run import Run, run_of
from fidelbpe.text import unicode_scripts
from fidelbpe.tokenizer.backends import JSON_FILE
from fidelbpe.weights import texts
from fidelbpe.weights.model_card import Adaptation
from fidelbpe.weights.texts import Text

if TYPE_CHECKING:
    from fidelbpe.tasks.model import Calibrated, Rework

_TRAINING_SAMPLE_MB = 6  # Of the text on which the new tokens' rows are set.


@dataclass(frozen=True)
class AdaptingPlan:
    config: Config
    config_file: str | None
    inputs: list[SourceFiles]
    model: BaseModel
    tokenizer: Plan | NewTokenizer  # How to extend the model's own, or the one that it is to follow.
    output: str

    @property
    def topic(self) -> str:
        return f"adapt {self.model.name}"


@dataclass(frozen=True)
class Adapted:
    output: str
    model: Adaptation
    tokenizer: Outcome | None  # None if the model follows a given one.
    stages: dict[str, StageAccount]

    def to_json(self) -> Json:
        return {
            "output": self.output,
            "model": asdict(self.model),
            "tokenizer": self.tokenizer.to_json() if self.tokenizer else None,
            "stages": {stage: asdict(account) for stage, account in self.stages.items()},
        }


@flow(name="adapt-model", flow_run_name=ui.run_name, persist_result=False)
def adapt_model(
    base: str,
    add: int | None = None,
    output: str = "",
    data: list[str] | None = None,
    name: str | None = None,
    out: str | None = None,
    config: str | None = None,
    settings: list[str] | None = None,
    to: str | None = None,
) -> Json:
    """Write an open model with more tokens for your text, or with a given tokenizer.

    Args:
        base: The model: a folder or a Hub id.
        add: How many tokens to add. Give this or `to`.
        output: A new or empty folder for the adapted model. It is required.
        data: Files, folders, globs or URLs of text. Defaults to ./data.
        name: The name of the tokenizer's release. Defaults to BASE-adapted.
        out: The folder or URL for checkpoints and releases. Defaults to "artifacts".
        config: A YAML or JSON config file. The other parameters override it.
        settings: Any other config keys, each as KEY=VALUE, such as dedupe.remove=exact.
        to: The tokenizer that the model is to follow: a release, a file, a Hub id, or amharic or horn.
    """
    with ui.reporting():
        if (add is None) == (not to):
            raise InputError("Give either `add`, the number of tokens to add, or `to`, the tokenizer to follow.")
        if not output:
            raise InputError("Give `output`, a new or empty folder for the model.")
        extending = {} if to else {"extend.base": base, "extend.add": add}
        resolved = merging.of_parameters(config, {"data": data, "name": name, "out": out} | extending, settings)
        plan = plan_adapting(
            resolved,
            config_file=config,
            base=credentials.stripped(base),
            to=credentials.stripped(to) if to else None,
            output=output,
        )
        return adapt_as_planned(plan).to_json()


def plan_adapting(config: Config, *, config_file: str | None, base: str, to: str | None, output: str) -> AdaptingPlan:
    """Refuse what can't work, before any work. Without `to`, `config.extend` says how many tokens to add."""
    model = find_model(base, output=output)
    config = training_config.completed(config, config_file)

    if to is None:
        extending = make_plan(_for_extending(config), config_file)
        return AdaptingPlan(extending.config, config_file, extending.inputs, model, extending, output)

    folders.check_writable(config.out, flag="--out")
    target = ShippedTokenizer(to, base_files.read(to))
    model.check_ids_can_move()
    tokenizer = following.follow(
        target, model.tokenizer, ids_in_configs=model.ids_in_configs, fixed_pad_id=model.fixed_pad_id
    )
    # Text makes for better rows and more figures, but a model can follow a tokenizer without any.
    if os.path.isdir(DEFAULT_DATA):
        config = sources.with_default_data(config, allow_sample=False)
    return AdaptingPlan(config, config_file, sources.find(config), model, tokenizer, output)


def _for_extending(config: Config) -> Config:
    """The config, with what `adapt` does differently from `extend`."""
    config = sources.with_default_data(config, allow_sample=False)
    config = bases.named_after_base(config, "adapted")
    if "regression" in config.gates.model_fields_set:
        return config
    # Each run makes a model of its own, so its tokenizer need not beat the last one's.
    gates = config.gates.model_copy(update={"regression": False})
    return config.model_copy(update={"gates": gates})


def adapt_as_planned(plan: AdaptingPlan) -> Adapted:
    config = plan.config
    with run_of(config) as run, results.showing_stages(run, topic=plan.topic):
        corpus = _prepare_any_text(run, plan)
        if isinstance(plan.tokenizer, Plan):
            tokenizer, extension = _extend(run, plan.tokenizer, corpus, plan.model)
        else:
            tokenizer, extension = plan.tokenizer, None
        rework = rework_of(run, plan.model, tokenizer)

        held_out, evaluation_files = _held_out_and_files(run, corpus, config)
        main_texts = [*held_out, _other_languages(tokenizer)]
        calibrated = None
        # The fit keeps new tokens out of other languages, which is right only if those keep their old tokens.
        only_adds = tokenizer.token_map.keeps_ids and tokenizer.token_map.pieces
        if config.adapt.calibrate and plan.model.has_head and only_adds and held_out:
            calibrated = _calibrate(run, rework, corpus, config, measured=main_texts)

        # New tokens are bound to change the corpus's sister languages. Another tokenizer may harm any language.
        is_another = not tokenizer.token_map.keeps_ids
        languages = texts.single_languages(except_for=own_languages(corpus), are_guarded=is_another)
        tried_on = [*main_texts, *evaluation_files, *languages]
        adaptation = write_checked(run, rework, calibrated, tried_on=tried_on, config=config, output=plan.output)
        stages = run.ledger.stages()
    results.show_adaptation(adaptation, output=plan.output, topic=plan.topic)
    return Adapted(plan.output, adaptation, extension, stages)


def _prepare_any_text(run: Run, plan: AdaptingPlan) -> Corpus:
    """With `to` there may be no text, or only evaluation files."""
    if all(source.is_evaluation for source in plan.inputs):
        evaluation_files = [tasks.results() for tasks in ingest_files(run, plan.inputs, plan.config)]
        return Corpus.without_text(evaluation_files)
    corpus = prepare_corpus(run, plan.inputs, plan.config)
    results.show_corpus(corpus, plan.config, config_file=plan.config_file, topic=plan.topic)
    return corpus


def _extend(run: Run, plan: Plan, corpus: Corpus, model: BaseModel) -> tuple[NewTokenizer, Outcome]:
    """Extend and publish the model's tokenizer, as `fidelbpe extend` does."""
    built = build_candidates(run, plan.jobs_for(corpus, run.keep))
    outcome = publish_all(run, built)
    results.show_outcome(outcome)
    # The model gets this run's tokenizer, even if another is the latest release, as after a rollback.
    files = {name: file.read() for name, file in built[-1].candidate.bundle.files.items()}
    return model_tokenizer.of_extension(files, model.tokenizer), outcome


def _held_out_and_files(run: Run, corpus: Corpus, config: Config) -> tuple[list[Text], list[Text]]:
    """One text of all the held-out documents, if there are any, and one for each evaluation file."""
    of_subsets, of_files = texts_of(run, samples.layout(corpus), config, whole_lines=False)
    # A passage from each subset in turn.
    rounds = itertools.zip_longest(*(text.passages for text in of_subsets))
    passages = [passage for one_round in rounds for passage in one_round if passage]
    if not passages:
        return [], of_files
    return [Text(texts.HELD_OUT, passages[: texts.PASSAGES_MEASURED], is_meant_to_change=True)], of_files


def _other_languages(tokenizer: NewTokenizer) -> Text:
    token_map = tokenizer.token_map
    backend = completing.opened(tokenizer.files[JSON_FILE])
    new_tokens = [backend.token(token_id).decode(errors="ignore") for token_id in token_map.pieces]
    scripts = unicode_scripts.letters_by_script(pl.Series(new_tokens, dtype=pl.String))

    def is_own(passage: str) -> bool:
        [ids] = backend.encode([passage], allow_special=False)
        return token_map.keeps_ids and texts.is_mostly_new(ids, first_new_id=token_map.base_size)

    return texts.other_languages(own_scripts=scripts, is_own=is_own)


def _calibrate(run: Run, rework: "Rework", corpus: Corpus, config: Config, *, measured: list[Text]) -> "Calibrated":
    from fidelbpe.tasks.adapt import calibrate

    groups = [samples.all_training_text(corpus)]
    [lines] = draw_lines(run, groups, label="the training text", sample_mb=_TRAINING_SAMPLE_MB, seed=config.seed)
    # Tens of thousands of passages are too many to pass to a task.
    training_file = run.keep({"passages.json": versioned.dumps(as_passages(lines), indent=None)})["passages.json"]
    return calibrate.submit(run.workspace(config.name), rework, training=training_file, measured=measured).result()
