"""The stage train: learning one tokenizer, going on from the merges that a killed run had saved."""

import json
import logging
import math
import time
from typing import Any

from prefect import task

from fidelbpe import storage
from fidelbpe.bpe.count.counts import ShardCounts
from fidelbpe.bpe.count.mixing import Mix
from fidelbpe.bpe.learn.journal import Journal
from fidelbpe.bpe.learn.vocabulary import Vocabulary
from fidelbpe.bpe.training import SubsetCounts
from fidelbpe.method import Method
from fidelbpe.storage import digests, versioned
from fidelbpe.storage.urls import join
from fidelbpe.tasks.runtime import progress
from fidelbpe.tasks.runtime.caching import OPTIONS, Workspace, checkpointed
from fidelbpe.tokenizer.stored import StoredModel

log = logging.getLogger(__name__)

_REPORTS_PER_TRAINING = 32
_FEWEST_MERGES_PER_REPORT = 500
_SECONDS_BETWEEN_SAVES = 3


@task(name="train", **OPTIONS)
@checkpointed
def train(workspace: Workspace, counts: list[list[ShardCounts]], *, method: Method) -> StoredModel:
    """Learn a tokenizer. `counts` has a list for each subset of the corpus, with the counts of each of its shards."""
    saved_merges = _SavedMerges(workspace, total=method.tokens_to_learn)
    trained = method.learn(_weighted(counts, method.mix), saved_merges.journal())

    backend = trained.backend
    counts_file = None
    if trained.counts:
        counts_file = workspace.checkpoint.put("counts.json", json.dumps(trained.counts).encode())
    model = StoredModel(
        filename=backend.filename,
        file=workspace.checkpoint.put(backend.filename, backend.data),
        counts=counts_file,
        size=backend.size,
        notes=trained.notes,
    )
    saved_merges.finish()
    return model


def _weighted(counts: list[list[ShardCounts]], mix: Mix) -> list[SubsetCounts]:
    subsets = []
    for shard_counts, weight, line_rate in zip(counts, mix.weights, mix.line_rates, strict=True):
        # Generators, so that only one table is in memory at a time.
        words = (shard.words.table() for shard in shard_counts if shard.words)
        phrases = (shard.phrases.table() for shard in shard_counts if shard.phrases)
        subsets.append(SubsetCounts(words, phrases, weight=weight, rate=line_rate))
    return subsets


class _SavedMerges:
    """Saves a training's merges now and then, so that a killed run can go on from them, and reports its progress.

    A recipe learns in named *passes*. It adds each merge to `_passes` itself, through the Journal that it is given.
    """

    def __init__(self, workspace: Workspace, *, total: int) -> None:
        self._label = workspace.label
        self._step = f"merges for {workspace.label}"
        self._location = join(workspace.checkpoint.folder, "merges.json")
        self._total = total
        self._merges_per_report = max(total // _REPORTS_PER_TRAINING, _FEWEST_MERGES_PER_REPORT)
        self._last_save = -math.inf  # So that the first report saves.
        self._passes = self._read()

    def journal(self) -> Journal:
        if self._passes:
            merges = sum(len(steps) for steps in self._passes.values())
            log.info("train %s: resuming after %s saved merges", self._label, f"{merges:,}")
        return Journal(self._passes, on_merge=self._on_merge, save=self._save)

    def finish(self) -> None:
        progress.report(self._step, done=self._total, total=self._total)
        storage.remove(self._location)

    def _read(self) -> dict[str, list[Any]]:
        saved = versioned.read_if_sound(self._location) or {}
        passes = saved.get("passes", {})
        is_intact = saved.get("sha256") == digests.fingerprint(passes)
        return passes if is_intact else {}

    def _save(self) -> None:
        document = {"passes": self._passes, "sha256": digests.fingerprint(self._passes)}
        versioned.write(self._location, document, durable=False, indent=None)
        self._last_save = time.monotonic()

    def _on_merge(self, vocabulary: Vocabulary) -> None:
        merges = len(vocabulary.merges)
        is_time_to_report = merges % self._merges_per_report == 0
        if not is_time_to_report:
            return
        # A recipe may learn more merges than it keeps, and the bar must not fill before it is done.
        progress.report(self._step, done=min(merges, self._total - 1), total=self._total)
        if time.monotonic() > self._last_save + _SECONDS_BETWEEN_SAVES:
            self._save()
