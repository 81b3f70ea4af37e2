"""The stages count and train, for a tokenizer and for those that it is measured against."""

from collections.abc import Sequence
from dataclasses import dataclass

from prefect import unmapped

from fidelbpe.bpe import mixing, recipes
from fidelbpe.bpe.counting import Counts
from fidelbpe.bpe.mixing import Mix
from fidelbpe.config.settings import Config
from fidelbpe.config.training import Train
from fidelbpe.corpus import audit
from fidelbpe.errors import InputError
from fidelbpe.evaluation.tables import SIZE_ROLE
from fidelbpe.flows.corpus import Corpus
from fidelbpe.models import extension
from fidelbpe.release.candidate import Candidate
from fidelbpe.release.planning import Plan
from fidelbpe.storage.checkpoints import Ref
from fidelbpe.tasks.count import count, count_for_base
from fidelbpe.tasks.run import Run
from fidelbpe.tasks.runners import Future
from fidelbpe.tasks.train import train, train_extension
from fidelbpe.tokenizer.backends import JSON_FILE
from fidelbpe.tokenizer.stored import StoredModel

BASELINE_NAME = "stock BPE"


@dataclass(frozen=True)
class Entrant:
    """A tokenizer to measure: trained in this run, or brought from outside."""

    name: str
    role: str
    model: Future[StoredModel] | StoredModel

    def stored(self) -> StoredModel:
        return self.model if isinstance(self.model, StoredModel) else self.model.result()


@dataclass(frozen=True)
class Counted:
    packs: list[list[Future[Counts]]]  # For each source.
    mix: Mix
    base: StoredModel | None = None
    script: str = extension.ANY_SCRIPT


def outsiders(plan: Plan, run: Run) -> tuple[dict[str, Ref], list[Entrant]]:
    """The files of the base, if any, and the tokenizers from outside, now in the store."""
    base, entrants = run.keep(plan.base), []
    if plan.config.extend:
        entrants.append(Entrant(plan.config.extend.base, "base", StoredModel(JSON_FILE, base[JSON_FILE])))
    for name, rival in plan.rivals.items():
        [(filename, file)] = run.keep({rival.backend.filename: rival.backend.data}).items()
        entrants.append(Entrant(name, "other", StoredModel(filename, file)))
    return base, entrants


def count_pieces(text: Corpus, config: Config, base: dict[str, Ref], is_baseline: bool = False) -> Counted:
    sizes = [sum(pack.result().training.bytes for pack in stream.split) for stream in text.sources]
    streams = [stream for stream, size in zip(text.sources, sizes, strict=True) if size]
    if not streams:
        raise InputError(
            f"No text is left to train '{config.name}' on: it all repeats other sources or the evaluation files."
        )
    counting = None if config.extend else recipes.named(config.recipe).counting(config.train)
    weights = [1 if is_baseline else stream.found.source.weight for stream in streams]
    mix = mixing.mix(weights, list(filter(None, sizes)), config.train, counting)
    purpose = f"{BASELINE_NAME} beside {config.name}" if is_baseline else config.name
    labels = [[f"{one.found.name} {at} for {purpose}" for at in range(1, len(one.split) + 1)] for one in streams]
    if not config.extend:
        packs = [
            count.map(stream.split, unmapped(counting), unmapped(rate), unmapped(config.seed), labels=names)
            for stream, rate, names in zip(streams, mix.line_rates, labels, strict=True)
        ]
        return Counted(packs, mix)
    model, script = StoredModel(JSON_FILE, base[JSON_FILE]), config.extend.script
    if script == "auto":
        script = audit.main_script(text.audit()) or extension.ANY_SCRIPT
    packs = [
        count_for_base.map(stream.split, unmapped(model), unmapped(script), labels=names)
        for stream, names in zip(streams, labels, strict=True)
    ]
    return Counted(packs, mix, model, script)


def train_on(counts: Counted, config: Config, role: str = "candidate", after: Entrant | None = None) -> Entrant:
    given, options = (counts.packs, counts.mix), (config.train, config.seed)
    if config.extend:
        model = train_extension.submit(
            *given, counts.base, config.extend.add, counts.script, *options, label=config.name
        )
    else:
        waits = [after.model] if after else []
        model = train.submit(*given, config.recipe, config.vocab_size, *options, label=config.name, wait_for=waits)
    return Entrant(config.name, role, model)


def train_rivals(counts: Counted, text: Corpus, config: Config, after: Entrant) -> list[Entrant]:
    """The baseline trains beside the candidate. Other sizes take turns after it, to keep to the memory budget."""
    rivals = []
    if config.evaluate.baseline and config.recipe != "gpt2" and not config.extend:
        # The stock recipe knows no weights, and needs room for all 256 bytes.
        plain = {
            "recipe": "gpt2",
            "train": Train(memory_gb=config.train.memory_gb),
            "vocab_size": max(config.vocab_size, 260),
        }
        stock = config.model_copy(update=plain)
        stock_counts = count_pieces(text, stock, {}, is_baseline=True)
        rivals.append(train_on(stock_counts, stock.model_copy(update={"name": BASELINE_NAME}), "baseline"))
    for size in sorted(set(config.evaluate.sizes) - {config.vocab_size}):
        resized = config.model_copy(update={"name": f"{config.name} at {size:,}", "vocab_size": size})
        rivals.append(after := train_on(counts, resized, SIZE_ROLE, after))
    return rivals


def siblings(earlier: Sequence[Candidate], wanted: Config, joint: Config) -> list[Entrant]:
    """The joint tokenizer is also measured against each language's own."""
    return [Entrant(one.config.name, "sibling", one.model) for one in earlier if wanted.name == joint.name]
