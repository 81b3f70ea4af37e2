"""The stages that make a candidate of a corpus: count, train, evaluate and compress."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from prefect.futures import PrefectFuture

from fidelbpe.bpe.count.counts import ShardCounts
from fidelbpe.corpus.prepared import Corpus
from fidelbpe.evaluation import samples
from fidelbpe.evaluation.metrics import Role, are_equal_in_size
from fidelbpe.evaluation.token_counts import StoredCounts
from fidelbpe.method import Method
from fidelbpe.plan import SMALLEST_BASELINE, Job
from fidelbpe.release.candidate import Candidate, Contender, assemble
from fidelbpe.tasks.compress import compress
from fidelbpe.tasks.count import count
from fidelbpe.tasks.evaluate import count_tokens, draw_sample, evaluate
from fidelbpe.tasks.runtime.run import Run
from fidelbpe.tasks.train import train
from fidelbpe.tokenizer.stored import StoredModel

BASELINE_NAME = "stock BPE"
# The gate falls back on training text, and each release keeps this much of each subset's for the next gate.
_MOST_TRAINING_SAMPLE_MB = 0.25


@dataclass(frozen=True)
class Built:
    candidate: Candidate
    # They are finished. The task publish waits for them only so that Prefect's graph draws it after them.
    last_tasks: list[PrefectFuture[Any]]


@dataclass(frozen=True)
class _Learning:
    """A tokenizer that is being trained."""

    name: str
    role: Role
    counts: list[list[PrefectFuture[ShardCounts]]]  # Of the pieces that it learns from.
    model: PrefectFuture[StoredModel]

    def contender(self, token_counts: PrefectFuture[StoredCounts]) -> Contender:
        """Waits for the training, and for the counting of its tokens."""
        counted = token_counts.result()
        model = replace(self.model.result(), counts=counted.file, rare_tokens=counted.rare_tokens)
        return Contender(self.name, self.role, model)


def build_candidates(run: Run, jobs: Sequence[Job]) -> list[Built]:
    """One after another. With `per_language`, the last job's *siblings* are the single-language ones before it."""
    built: list[Built] = []
    for job in jobs:
        siblings = []
        if job.faces_siblings:
            siblings = [Contender(earlier.candidate.name, Role.SIBLING, earlier.candidate.model) for earlier in built]
        built.append(build_candidate(run, job, siblings))
    return built


def build_candidate(run: Run, job: Job, siblings: Sequence[Contender]) -> Built:
    """Train the job's tokenizer and its rivals, measure them all on one sample, and export ours.

    Tasks start in the order of their submission, and one that waits for its input holds a worker. So each is submitted
    after all that could run in the meantime.
    """
    config = job.config
    workspace = run.workspace(config.name)

    counts = count_pieces(run, job.corpus, job.method, purpose=config.name)
    ours = _learn(run, job.method, counts, name=config.name, role=Role.CANDIDATE)
    baseline = _learn_baseline(run, job, ours)

    layout = samples.layout(job.corpus)
    sample = draw_sample.submit(
        workspace,
        layout.groups,
        sample_mb=config.evaluate.sample_mb,
        seed=config.seed,
        wait_for=job.corpus.writers(),  # The finished tasks that wrote the text, for Prefect's graph.
    )
    training_sample = draw_sample.submit(
        run.workspace(f"training text of {config.name}"),
        samples.training_groups(job.corpus),
        sample_mb=min(config.evaluate.sample_mb, _MOST_TRAINING_SAMPLE_MB),
        seed=config.seed,
        wait_for=job.corpus.writers(),
    )

    trained_rivals = _learn_variants(run, job, ours, after=baseline or ours)
    our_size = ours.model.result().size  # This waits for our training.
    our_counts = _count_tokens(run, job, ours)
    if baseline:
        trained_rivals.insert(0, _at_our_size(run, job, baseline, our_size=our_size))
    rival_counts = [_count_tokens(run, job, rival) for rival in trained_rivals]

    # Ours must come first: `evaluate` and `assemble` know it by its position.
    models: list[Any] = [ours.model]
    models += [sibling.model for sibling in siblings]
    models += [rival.model for rival in trained_rivals]
    models += [rival.model for rival in job.rivals]
    measurements = evaluate.submit(
        workspace,
        models,
        sample,
        views=list(layout.views.values()),
        reference=layout.first_file if config.evaluate.reference else None,
    )

    our_contender = ours.contender(our_counts)
    upstream: list[PrefectFuture[Any]] = [our_counts]
    bundle = compress.submit(
        workspace,
        our_contender.model,
        sample,
        settings=config.compress,
        chat_template=job.chat_template,
        inherited_files=job.inherited_files,
        is_checked_in_transformers=job.is_checked_in_transformers,
        wait_for=upstream,
    )

    # In the order of `models`, since that is how their figures find their names.
    contenders = [our_contender, *siblings]
    contenders += [rival.contender(counted) for rival, counted in zip(trained_rivals, rival_counts, strict=True)]
    contenders += job.rivals
    candidate = assemble(
        config,
        job.corpus,
        contenders=contenders,
        measurements=measurements.result(),
        sample=sample.result(),
        training_sample=training_sample.result(),
        bundle=bundle.result(),
        growth=job.growth,
        notes=job.counted_text.notes(),
    )
    return Built(candidate, last_tasks=[measurements, training_sample, bundle, *rival_counts])


def count_pieces(run: Run, corpus: Corpus, method: Method, *, purpose: str) -> list[list[PrefectFuture[ShardCounts]]]:
    """A list of count tasks for each subset (a source's text in one language), with a task for each shard.

    `purpose` only ends the tasks' labels, as in "news 2 for amharic".
    """
    counts = []
    for subset, line_rate in zip(corpus.trainable, method.mix.line_rates, strict=True):
        futures = []
        for number, shard in enumerate(subset.training, start=1):
            if not shard.documents:
                continue
            future = count.submit(
                run.workspace(f"{subset.name} {number} for {purpose}"),
                shard,
                rule=method.splitting,
                line_rate=line_rate,
                seed=method.seed,
                wait_for=[corpus.written_by[shard]],
            )
            futures.append(future)
        counts.append(futures)
    return counts


def _learn(
    run: Run,
    method: Method,
    counts: list[list[PrefectFuture[ShardCounts]]],
    *,
    name: str,
    role: Role,
    after: _Learning | None = None,
) -> _Learning:
    model = train.submit(run.workspace(name), counts, method=method, wait_for=[after.model] if after else None)
    return _Learning(name, role, counts, model)


def _count_tokens(run: Run, job: Job, learning: _Learning) -> PrefectFuture[StoredCounts]:
    workspace = run.workspace(learning.name)
    return count_tokens.submit(workspace, learning.model, job.counted_text, first_new_id=job.first_new_id)


def _learn_baseline(run: Run, job: Job, ours: _Learning) -> _Learning | None:
    """Start the stock BPE that the candidate is compared with, if the job has one."""
    if job.baseline is None:
        return None
    counts = count_pieces(run, job.corpus, job.baseline, purpose=f"{BASELINE_NAME} beside {job.config.name}")
    after = None if job.has_memory_for_two else ours
    return _learn(run, job.baseline, counts, name=BASELINE_NAME, role=Role.BASELINE, after=after)


def _learn_variants(run: Run, job: Job, ours: _Learning, *, after: _Learning) -> list[_Learning]:
    """Those of `evaluate.sizes` and `evaluate.recipes`. One trains at a time, to keep to `memory_gb`."""
    learnings = [after]
    for method in job.other_sizes:
        name = f"{ours.name} at {method.vocab_size:,}"
        learnings.append(_learn(run, method, ours.counts, name=name, role=Role.SIZE, after=learnings[-1]))
    for method in job.other_recipes:
        name = f"{ours.name} by {method.recipe}"
        counts = count_pieces(run, job.corpus, method, purpose=name)
        learnings.append(_learn(run, method, counts, name=name, role=Role.RECIPE, after=learnings[-1]))
    return learnings[1:]


def _at_our_size(run: Run, job: Job, baseline: _Learning, *, our_size: int) -> _Learning:
    """A candidate may come out smaller or larger than was asked. The baseline is then trained again to match it."""
    size = max(our_size, SMALLEST_BASELINE)
    if job.baseline is None or are_equal_in_size(size, job.config.vocab_size):
        return baseline
    method = replace(job.baseline, vocab_size=size)
    resized = _learn(run, method, baseline.counts, name=f"{BASELINE_NAME} at {size:,}", role=Role.BASELINE)
    return replace(resized, name=BASELINE_NAME)
