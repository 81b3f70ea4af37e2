"""The middle of the pipeline: count and train."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from fidelbpe.backends import JSON_FILE
from fidelbpe.bpe import extension, mixing
from fidelbpe.bpe.training import Rule
from fidelbpe.config import BYTE_LEVEL_RECIPES, Config, Train
from fidelbpe.corpus import audit, shards
from fidelbpe.errors import InputError
from fidelbpe.evaluation.tables import SIZE_ROLE
from fidelbpe.flows.corpus import Stream
from fidelbpe.flows.run import Run
from fidelbpe.jsonfile import Json
from fidelbpe.store import Ref
from fidelbpe.tasks.count import count
from fidelbpe.tasks.train import train

BASELINE_NAME = "stock BPE"


@dataclass(frozen=True)
class Entrant:
    """A tokenizer to measure: trained in this run, or brought from outside."""

    name: str
    role: str
    filename: str
    file: Ref
    rare_tokens: int | None = None
    notes: Sequence[str] = ()


def entrants(run: Run, config: Config, sources: Sequence[Stream], base: dict[str, Ref]) -> list[Entrant]:
    """The candidate, then the baseline and the other sizes. Each trains alone, to keep to the memory budget."""
    if config.extend:
        script = config.extend.script
        if script == "auto":
            script = audit.main_script([source.audit() for source in sources]) or extension.ANY_SCRIPT
        counted = _count(run, config, sources, config.name, {"script": script}, {"base": [base[JSON_FILE]]})
        return [_train(run, config.name, "candidate", config.extend.add, counted)]

    counted = _count_for_recipe(run, config, sources, config.name)
    result = [_train(run, config.name, "candidate", config.vocab_size, counted)]
    if config.evaluate.baseline and config.recipe != "gpt2":
        # The stock recipe knows no weights, and needs room for all 256 bytes.
        stock = config.model_copy(update={"recipe": "gpt2", "train": Train(memory_gb=config.train.memory_gb)})
        stock_counts = _count_for_recipe(
            run, stock, sources, f"{BASELINE_NAME} beside {config.name}", is_weighted=False
        )
        result.append(_train(run, BASELINE_NAME, "baseline", max(config.vocab_size, 260), stock_counts))
    for size in sorted(set(config.evaluate.sizes) - {config.vocab_size}):
        result.append(_train(run, f"{config.name} at {size:,}", SIZE_ROLE, size, counted))
    return result


Counts = tuple[Json, dict[str, list[Ref]]]  # The settings and inputs of a train job, all but its size.


def _count_for_recipe(
    run: Run, config: Config, sources: Sequence[Stream], label: str, is_weighted: bool = True
) -> Counts:
    rule = Rule(config.recipe, config.train.digits, config.train.lowercase, config.seed)
    return _count(run, config, sources, label, {"rule": dataclasses.asdict(rule)}, {}, is_weighted)


def _count(
    run: Run,
    config: Config,
    sources: Sequence[Stream],
    label: str,
    rule: Json,
    base: dict[str, list[Ref]],
    is_weighted: bool = True,
) -> Counts:
    sized = [(source, sum(done.facts["train_bytes"] for done in source.split)) for source in sources]
    if not any(size for _, size in sized):
        raise InputError(
            f"No text is left to train '{config.name}' on: it all repeats other sources or the evaluation files."
        )
    sources, sizes = zip(*((source, size) for source, size in sized if size), strict=True)
    weights = mixing.weights(
        [source.source.weight if is_weighted else 1 for source in sources], sizes, config.train.temperature
    )
    rates = _line_rates(config, weights, sizes)
    packs = [(number, at, done) for number, source in enumerate(sources) for at, done in enumerate(source.split, 1)]
    specs = [
        (
            f"{sources[number].name} {at} for {label}",
            rule | {"line_rate": rates[number]},
            {"documents": [done[shards.TRAIN]], **base},
        )
        for number, at, done in packs
    ]
    inputs: dict[str, list[Ref]] = base | {
        f"{table} {number}": [] for number in range(len(sources)) for table in ("words", "phrases")
    }
    for (number, _, _), done in zip(packs, run.map(count, specs), strict=True):
        for table in done.facts:
            inputs[f"{table} {number}"].append(done[f"{table}.parquet"])
    settings = {
        "recipe": config.recipe,
        "train": config.train.model_dump(),
        "seed": config.seed,
        "weights": weights,
        "line_rates": rates,
    }
    return settings | {"script": rule.get("script")}, inputs


def _line_rates(config: Config, weights: list[float], sizes: Sequence[int]) -> list[float]:
    if config.extend or config.recipe in ("word", "gpt2"):
        return [1.0] * len(sizes)
    rates = mixing.line_rates(weights, sizes, config.train.memory_gb)
    if config.recipe in BYTE_LEVEL_RECIPES:
        return rates
    # The other libraries take no counts, so a lighter source gives them fewer lines.
    return [min(rates) * weight / max(weights) for weight in weights]


def _train(run: Run, name: str, role: str, size: int, counted: Counts) -> Entrant:
    settings, inputs = counted
    done = run.one(train, name, settings | {"vocab_size": size}, inputs)
    facts = done.facts
    return Entrant(name, role, facts["model"], done[facts["model"]], facts["rare_tokens"], facts["notes"])
