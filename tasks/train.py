"""Learning one tokenizer, going on from the merges that a killed run had saved."""

import json
import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fidelbpe import storage
from fidelbpe.bpe import recipes
from fidelbpe.bpe.count.counting import Counts
from fidelbpe.bpe.count.mixing import Mix
from fidelbpe.bpe.learn.journal import Journal
from fidelbpe.bpe.learn.vocabulary import Vocabulary
from fidelbpe.bpe.training import Counted, Trained, Training
from fidelbpe.config.training import Train
from fidelbpe.errors import InputError
from fidelbpe.extension import families
from fidelbpe.storage import digests, versioned
from fidelbpe.storage.checkpoints import Checkpoint
from fidelbpe.storage.urls import join
from fidelbpe.tasks import progress
from fidelbpe.tasks.stage_task import checkpointed
from fidelbpe.tokenizer.stored import StoredModel

log = logging.getLogger(__name__)
_REPORTS_PER_RUN, _SECONDS_BETWEEN_SAVES = 32, 3


@checkpointed("train")
def train(
    checkpoint: Checkpoint,
    counts: list[list[Counts]],
    mix: Mix,
    recipe: str,
    vocab_size: int,
    settings: Train,
    seed: int,
) -> StoredModel:
    """Learn a tokenizer from each source's counts."""
    chosen = recipes.named(recipe)
    with _journal(checkpoint, vocab_size) as journal:
        training = Training(_sources(counts, mix), vocab_size, settings, chosen.special_tokens(settings), seed, journal)
        return _stored(checkpoint, chosen.learn(training))


@checkpointed("train")
def train_extension(
    checkpoint: Checkpoint,
    counts: list[list[Counts]],
    mix: Mix,
    base: StoredModel,
    add: int,
    script: str,
    settings: Train,
    seed: int,
) -> StoredModel:
    """Add tokens to another tokenizer."""
    stock, settings = base.stock(), settings.model_copy(update={"reserved_tokens": 0})  # The base has its own.
    with _journal(checkpoint, add) as journal:
        training = Training(_sources(counts, mix), stock.get_vocab_size() + add, settings, (), seed, journal)
        trained = families.extend(stock, script, training)
    if trained.backend.size == stock.get_vocab_size() and not settings.grow:
        raise InputError(f"The corpus has too little {script} text to learn a token. Check extend.script.")
    return _stored(checkpoint, trained)


def _sources(counts: list[list[Counts]], mix: Mix) -> list[Counted]:
    return [
        Counted(
            (pack.words.table() for pack in packs if pack.words),
            (pack.phrases.table() for pack in packs if pack.phrases),
            weight,
            rate,
        )
        for packs, weight, rate in zip(counts, mix.weights, mix.line_rates, strict=True)
    ]


def _stored(checkpoint: Checkpoint, trained: Trained) -> StoredModel:
    filename = trained.backend.filename
    model = checkpoint.put(filename, trained.backend.data)
    counts = checkpoint.put("counts.json", json.dumps(trained.backend.counts).encode())
    return StoredModel(filename, model, trained.rare_tokens, trained.notes, counts, trained.backend.size)


@contextmanager
def _journal(checkpoint: Checkpoint, size: int) -> Iterator[Journal]:
    location, step = join(checkpoint.folder, "merges.json"), f"merges for {checkpoint.label}"
    saved = versioned.read_if_sound(location) or {}
    passes = saved["passes"] if saved.get("sha256") == digests.fingerprint(saved.get("passes")) else {}
    if passes:
        log.info("train %s: resuming after %s saved merges", checkpoint.label, f"{sum(map(len, passes.values())):,}")
    interval = max(size // _REPORTS_PER_RUN, 500)

    last_save = -math.inf

    def save() -> None:
        versioned.write(location, {"passes": passes, "sha256": digests.fingerprint(passes)}, durable=False, indent=None)

    def save_now_and_then(vocabulary: Vocabulary) -> None:
        nonlocal last_save
        if len(vocabulary.merges) % interval == 0:
            progress.report(step, min(len(vocabulary.merges), size - 1), size)
            if time.monotonic() > last_save + _SECONDS_BETWEEN_SAVES:
                save()
                last_save = time.monotonic()

    yield Journal(passes, save_now_and_then, save)
    progress.report(step, size, size)
    storage.remove(location)
