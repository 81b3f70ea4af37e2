"""The stages count and train, for a tokenizer and for those that it is measured against."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from fidelbpe.bpe import recipes
from fidelbpe.bpe.count import mixing
from fidelbpe.bpe.count.counting import Counts
from fidelbpe.bpe.count.mixing import Mix
from fidelbpe.config.settings import Config
from fidelbpe.config.training import Train
from fidelbpe.corpus import audit
from fidelbpe.errors import InputError
from fidelbpe.extension.appending import ANY_SCRIPT
from fidelbpe.extension.bases import Base
from fidelbpe.flows.corpus import Corpus
from fidelbpe.release import provenance
from fidelbpe.report.findings import SIZE_TOLERANCE
from fidelbpe.report.tables import SIZE_ROLE
from fidelbpe.storage.urls import without_folders
from fidelbpe.tasks import run
from fidelbpe.tasks.count import count, count_for_base
from fidelbpe.tasks.runners import Future
from fidelbpe.tasks.train import train, train_extension
from fidelbpe.tokenizer import Tokenizer
from fidelbpe.tokenizer.backends import JSON_FILE
from fidelbpe.tokenizer.stored import StoredModel

BASELINE_NAME = "stock BPE"


@dataclass(frozen=True)
class Entrant:
    """A tokenizer to measure: trained in this run, or brought from outside."""

    name: str
    role: str
    model: Future[StoredModel] | StoredModel
    at_size: Callable[[int], Future[StoredModel] | StoredModel] | None = None  # Trains it again at another size.

    def stored(self) -> StoredModel:
        return self.model if isinstance(self.model, StoredModel) else self.model.result()


@dataclass(frozen=True)
class Counted:
    packs: list[list[Future[Counts]]]  # For each portion.
    mix: Mix
    script: str


def count_pieces(text: Corpus, config: Config, base: Base | None, is_baseline: bool = False) -> Counted:
    portions = [portion for portion in text.portions if portion.training_bytes]
    if not portions:
        raise InputError(
            f"No text is left to train '{config.name}' on: it all repeats other sources or evaluation files."
        )
    script = base.script if base else ANY_SCRIPT
    if script == "auto":
        script = audit.main_script(text.audit()) or ANY_SCRIPT
    counting = (base.origin and base.origin.counting) if base else recipes.named(config.recipe).counting(config.train)
    weights = [1 if is_baseline else portion.weight for portion in portions]
    mix = mixing.mix(weights, [portion.training_bytes for portion in portions], config.train, counting or None)
    purpose, packs = f"{BASELINE_NAME} beside {config.name}" if is_baseline else config.name, []
    for portion, rate in zip(portions, mix.line_rates, strict=True):
        task, options = (
            (count_for_base, (stored_base(base), script))
            if base and not base.origin
            else (count, (counting, rate, config.seed))
        )
        packs.append(
            [
                task.submit(part.training, *options, label=f"{portion.name} {number} for {purpose}", wait_for=[pack])
                for number, ((_, part), pack) in enumerate(zip(portion.parts, text.packs_of(portion), strict=True), 1)
                if part.training.documents
            ]
        )
    return Counted(packs, mix, script)


def train_candidate(counts: Counted, text: Corpus, config: Config, base: Base | None) -> Entrant:
    if not base:
        return _train(counts, config, config.name, "candidate")
    if base.inputs_digest == provenance.data_digest(provenance.inputs_of(text.records())):
        return Entrant(config.name, "candidate", stored_base(base))  # It has learned from this very text.
    arguments = (counts.packs, counts.mix, stored_base(base), base.add, counts.script, config.train, config.seed)
    return Entrant(config.name, "candidate", train_extension.submit(*arguments, label=config.name))


def train_rivals(counts: Counted, text: Corpus, config: Config, base: Base | None, after: Entrant) -> list[Entrant]:
    """The baseline trains beside the candidate. Other sizes take turns after it, to keep to the memory budget."""
    if base:
        return [Entrant(base.name, "base", stored_base(base))]
    rivals = []
    if config.evaluate.baseline and config.recipe != "gpt2":
        # The stock recipe knows no weights, and needs room for all 256 bytes. It takes any merge, to reach the size.
        settings, size = Train(memory_gb=config.train.memory_gb, min_frequency=1), max(config.vocab_size, 260)
        stock = config.model_copy(update={"recipe": "gpt2", "train": settings, "vocab_size": size})
        stock_counts = count_pieces(text, stock, None, is_baseline=True)
        baseline = _train(stock_counts, stock, BASELINE_NAME, "baseline")
        rivals.append(
            replace(
                baseline,
                at_size=lambda size: (
                    _train(
                        stock_counts,
                        stock.model_copy(update={"vocab_size": size}),
                        f"{BASELINE_NAME} at {size:,}",
                        "baseline",
                    ).model
                ),
            )
        )
    for size in sorted(set(config.evaluate.sizes) - {config.vocab_size}):
        resized = config.model_copy(update={"vocab_size": size})
        rivals.append(after := _train(counts, resized, f"{config.name} at {size:,}", SIZE_ROLE, after))
    return rivals


def at_equal_size(rivals: list[Entrant], candidate: Entrant, asked: int) -> list[Entrant]:
    """A candidate may come out smaller or larger than was asked, and the baseline then follows it. Waits for it."""
    reached = max(candidate.stored().size, 260)
    if abs(reached / asked - 1) <= SIZE_TOLERANCE:
        return rivals
    return [replace(rival, model=rival.at_size(reached)) if rival.at_size else rival for rival in rivals]


def outsiders(tokenizers: dict[str, Tokenizer]) -> list[Entrant]:
    return [Entrant(without_folders(name), "other", run.current().keep_model(one)) for name, one in tokenizers.items()]


def stored_base(base: Base) -> StoredModel:
    return StoredModel(JSON_FILE, run.current().keep(base.files)[JSON_FILE])


def _train(counts: Counted, config: Config, name: str, role: str, after: Entrant | None = None) -> Entrant:
    # Growing is for later runs, so it is kept out of this key.
    settings = config.train.model_copy(update={"grow": 0})
    arguments = (counts.packs, counts.mix, config.recipe, config.vocab_size, settings, config.seed)
    return Entrant(name, role, train.submit(*arguments, label=name, wait_for=[after.model] if after else []))
