import logging

import tokenizers

from fidelbpe import backends, jsonfile, progress, storage
from fidelbpe.bpe import training
from fidelbpe.bpe.recipes import Journal
from fidelbpe.bpe.vocabulary import Vocabulary
from fidelbpe.config import Train
from fidelbpe.jsonfile import Json
from fidelbpe.store import Job, Writer
from fidelbpe.tasks.checkpointing import checkpointed
from fidelbpe.urls import join

log = logging.getLogger(__name__)
JOURNAL = "merges.json"
_SAVES_PER_RUN = 16


@checkpointed("train", version=1)
def train(job: Job, out: Writer) -> Json:
    """Learn one tokenizer from the counts, going on from the merges that a killed run had saved."""
    settings, size = job.settings, job.settings["vocab_size"]
    sources = [
        training.Counted(
            (ref.table() for ref in job.inputs[f"words {number}"]),
            (ref.table() for ref in job.inputs[f"phrases {number}"]),
            weight,
            rate,
        )
        for number, (weight, rate) in enumerate(zip(settings["weights"], settings["line_rates"], strict=True))
    ]
    options, journal = Train(**settings["train"]), _saved_journal(job, size)
    if "base" in job.inputs:
        base = tokenizers.Tokenizer.from_buffer(job.inputs["base"][0].read())
        trained = training.extend(sources, base, size, settings["script"], options, settings["seed"], journal)
        size += base.get_vocab_size()
    else:
        trained = training.train(sources, settings["recipe"], size, options, settings["seed"], journal)
    backend = backends.of(trained.model)
    out.put(backend.filename, backend.data)
    storage.remove(join(job.folder, JOURNAL))
    notes = trained.notes + training.shortfall_notes(size, backend.size)
    return {"model": backend.filename, "rare_tokens": trained.rare_tokens, "notes": notes}


def _saved_journal(job: Job, size: int) -> Journal:
    location = join(job.folder, JOURNAL)
    saved = jsonfile.read_if_sound(location) or {}
    passes = saved["passes"] if saved.get("sha256") == jsonfile.fingerprint(saved.get("passes")) else {}
    if passes:
        log.info("train %s: resuming after %s saved merges", job.label, f"{sum(map(len, passes.values())):,}")
    interval = max(size // _SAVES_PER_RUN, 500)

    def save_now_and_then(vocabulary: Vocabulary) -> None:
        if len(vocabulary.merges) % interval == 0:
            jsonfile.write(location, {"passes": passes, "sha256": jsonfile.fingerprint(passes)}, durable=False)
            progress.report(f"merges for {job.label}", len(vocabulary.merges), size)

    return Journal(passes, save_now_and_then)
