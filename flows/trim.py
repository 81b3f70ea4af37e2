"""The flow `trim-model`: a model keeps only the tokens that a corpus needs."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, replace

from prefect import flow, unmapped

from fidelbpe.config import merging
from fidelbpe.config.settings import Config
from fidelbpe.corpus import audit
from fidelbpe.corpus.audit import SourceAudit
from fidelbpe.corpus.find import sources
from fidelbpe.corpus.find.sources import SourceFiles
from fidelbpe.corpus.prepared import Corpus
from fidelbpe.evaluation import samples
from fidelbpe.evaluation.samples import Group, SampleLayout
from fidelbpe.extension import trimming
from fidelbpe.extension.model_tokenizer import NewTokenizer
from fidelbpe.flows import results, ui
from fidelbpe.flows.model import BaseModel, find_model, own_languages, rework_of, texts_of, write_checked
from fidelbpe.flows.prepare import prepare_corpus
from fidelbpe.release import training_config
from fidelbpe.storage import credentials, folders
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks.runtime.ledger import StageAccount
from fidelbpe.tasks.runtime.run import Run, run_of
from fidelbpe.tasks.trim import choose_tokens, count_tokens
from fidelbpe.weights import texts
from fidelbpe.weights.model_card import Adaptation
from fidelbpe.weights.texts import Text

# A script is the corpus's own if it has this share of a source's letters. A stray character keeps only its own token.
_LEAST_SCRIPT_SHARE = 0.005


@dataclass(frozen=True)
class TrimmingPlan:
    config: Config
    config_file: str | None
    inputs: list[SourceFiles]
    model: BaseModel
    output: str


@dataclass(frozen=True)
class Trimmed:
    """The fields are the keys of `trim --json`."""

    output: str
    model: Adaptation
    corpus: list[SourceAudit]
    stages: dict[str, StageAccount]


@flow(name="trim-model", flow_run_name=ui.run_name, persist_result=False)
def trim_model(
    base: str,
    output: str,
    data: list[str] | None = None,
    out: str | None = None,
    config: str | None = None,
    settings: list[str] | None = None,
) -> Json:
    """Write a smaller copy of an open model, with only the tokens that your text needs.

    Args:
        base: The model: a folder or a Hub id.
        output: A new or empty folder for the trimmed model.
        data: Files, folders, globs or URLs of text. Defaults to ./data.
        out: The folder or URL for checkpoints. Defaults to "artifacts".
        config: A YAML or JSON config file. The other parameters override it.
        settings: Any other config keys, each as KEY=VALUE, such as dedupe.remove=exact.
    """
    with ui.reporting():
        resolved = merging.of_parameters(config, {"data": data, "out": out}, settings)
        plan = plan_trimming(resolved, config_file=config, base=credentials.stripped(base), output=output)
        return asdict(trim_as_planned(plan))


def plan_trimming(config: Config, *, config_file: str | None, base: str, output: str) -> TrimmingPlan:
    """Refuse what can't work, before any work."""
    folders.check_writable(config.out, flag="--out")
    config = training_config.completed(config, config_file)
    config = sources.with_default_data(config, allow_sample=False)
    inputs = sources.find(config)
    model = find_model(base, output=output)
    model.check_ids_can_move()
    trimming.check(model.tokenizer)
    return TrimmingPlan(config, config_file, inputs, model, output)


def trim_as_planned(plan: TrimmingPlan) -> Trimmed:
    config = plan.config
    topic = f"trim {plan.model.name}"
    with run_of(config) as run, results.showing_stages(run, topic=topic):
        corpus = prepare_corpus(run, plan.inputs, config)
        results.show_corpus(corpus, config, config_file=plan.config_file, topic=topic)
        tokenizer = _trim_tokenizer(run, corpus, plan.model, config)
        rework = rework_of(run, plan.model, tokenizer, most_rows=config.trim.keep)

        # Other languages are meant to suffer here, and the corpus's own are not.
        of_subsets, evaluation_files = texts_of(run, _layout_of_all_text(corpus), config, whole_lines=True)
        scripts = _own_scripts(corpus)
        own_texts = [text for of_subset in of_subsets for text in _by_script(of_subset, scripts)]
        languages = texts.single_languages(except_for=own_languages(corpus), are_guarded=False)
        tried_on = [*own_texts, *evaluation_files, *languages]
        adaptation = write_checked(run, rework, None, tried_on=tried_on, config=config, output=plan.output)
        stages = run.ledger.stages()
    results.show_adaptation(adaptation, output=plan.output, topic=topic)
    return Trimmed(plan.output, adaptation, audit.of_sources(corpus.sources), stages)


def _trim_tokenizer(run: Run, corpus: Corpus, model: BaseModel, config: Config) -> NewTokenizer:
    base = model.tokenizer
    # A tokenizer's class may split text by a rule of its own, and that is how users will meet it.
    as_loaded = base.auto.backend_tokenizer.to_str().encode()
    files = run.keep({"as-loaded.json": as_loaded, "complete.json": base.backend.data})

    raw_shards = [shard for source in corpus.sources for shard in source.raw_shards()]
    clean_shards = [cleaned.shard for source in corpus.sources for cleaned in source.cleaned]
    workspaces = run.workspaces(f"shard {number + 1}" for number in range(len(raw_shards)))
    usages = count_tokens.map(workspaces, raw_shards, clean_shards, tokenizer=unmapped(files["as-loaded.json"]))
    chosen = choose_tokens.submit(
        run.workspace(model.name),
        list(usages),
        tokenizer=files["complete.json"],
        scripts=_own_scripts(corpus),
        required_ids=_required_ids(model),
        keep=config.trim.keep,
    )
    return trimming.trimmed(base, chosen.result().ids.table()["id"].to_list())


def _required_ids(model: BaseModel) -> list[int]:
    """The ids that the model needs whatever the corpus is."""
    tokenizer = model.tokenizer.auto
    ids = {*model.ids_in_configs, *tokenizer.all_special_ids}
    for text in ["", *model.prompts, *model.tokenizer.chat_texts()]:
        ids.update(tokenizer.encode(text))
    if model.fixed_pad_id is not None:
        ids.update(range(model.fixed_pad_id))  # So that it keeps its number.
    return sorted(ids)


def _layout_of_all_text(corpus: Corpus) -> SampleLayout:
    """Every document's tokens are counted, so the held-out ones are no different here, and they are few."""
    layout = samples.layout(corpus)
    groups = [Group(subset.training + subset.held_out, is_file=False) for subset in corpus.subsets]
    names = [subset.name for subset in corpus.subsets]
    first_file = layout.first_file
    return replace(layout, groups=groups + layout.groups[first_file:], names=names + layout.names[first_file:])


def _by_script(text: Text, scripts: list[str]) -> list[Text]:
    """A source that mixes scripts is judged in each, so that a large one can't hide the loss in a small one."""
    passages_by_script = defaultdict(list)
    for passage in text.passages:
        passages_by_script[texts.main_script(passage)].append(passage)
    present = [script for script in scripts if script in passages_by_script]
    name = text.name
    if len(present) < 2:
        return [Text(name, text.passages[: texts.PASSAGES_MEASURED], is_guarded=True)]
    own_texts = []
    for script in present:
        passages = passages_by_script[script][: texts.PASSAGES_MEASURED]
        own_texts.append(Text(f"{name}, in {script}", passages, is_guarded=True))
    return own_texts


def _own_scripts(corpus: Corpus) -> list[str]:
    scripts: set[str] = set()
    for source in audit.of_sources(corpus.sources):
        letters = Counter(source.scripts)
        scripts.update(script for script, count in letters.items() if count >= _LEAST_SCRIPT_SHARE * letters.total())
    return sorted(scripts - {"Other"})
