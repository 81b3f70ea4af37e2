"""The flow `tokenize-corpus`, from raw text to token shards."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from typing import Literal

from prefect import flow, unmapped

from fidelbpe import storage
from fidelbpe.config import merging
from fidelbpe.config.settings import Config
from fidelbpe.corpus import audit, token_shards
from fidelbpe.corpus.audit import SourceAudit
from fidelbpe.corpus.find import sources
from fidelbpe.corpus.find.sources import SourceFiles
from fidelbpe.corpus.token_shards import ShardManifest, SourceShards, SplitSize, TokenizerUsed
from fidelbpe.errors import InputError
from fidelbpe.extension import framing
from fidelbpe.extension.framing import Framing
from fidelbpe.flows import results, ui
from fidelbpe.flows.prepare import prepare_corpus
from fidelbpe.release import training_config
from fidelbpe.storage import credentials
from fidelbpe.storage.urls import without_folders
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks.runtime.ledger import StageAccount
from fidelbpe.tasks.runtime.run import run_of
from fidelbpe.tasks.tokenize import Tokenized, deliver, tokenize
from fidelbpe.tokenizer import Tokenizer, loading, stored
from fidelbpe.tokenizer.stored import StoredModel

_MAX_UNKNOWN_SHARE = 0.05


@dataclass(frozen=True)
class TokenizingPlan:
    config: Config
    config_file: str | None
    inputs: list[SourceFiles]
    tokenizer: Tokenizer
    tokenizer_name: str
    framing: Framing
    output: str
    file_format: str


@dataclass(frozen=True)
class ShardsWritten:
    """The fields are the keys of `tokenize --json`."""

    output: str
    splits: dict[str, SplitSize]
    sources: list[SourceShards]
    corpus: list[SourceAudit]
    stages: dict[str, StageAccount]


@flow(name="tokenize-corpus", flow_run_name=ui.run_name, persist_result=False)
def tokenize_corpus(
    model: str,
    output: str,
    data: list[str] | None = None,
    format: Literal["parquet", "bin"] = "parquet",
    out: str | None = None,
    config: str | None = None,
    settings: list[str] | None = None,
) -> Json:
    """Write the cleaned, deduplicated corpus as token shards for pretraining.

    Args:
        model: The tokenizer: a release, a file, a Hub id, or amharic or horn.
        output: The folder or URL for the shards.
        data: Files, folders, globs or URLs of text. Defaults to ./data.
        format: Parquet with `input_ids`, or Megatron's .bin and .idx.
        out: The folder or URL for checkpoints. Defaults to "artifacts".
        config: A YAML or JSON config file. The other parameters override it.
        settings: Any other config keys, each as KEY=VALUE, such as dedupe.remove=exact.
    """
    with ui.reporting():
        resolved = merging.of_parameters(config, {"data": data, "out": out}, settings)
        plan = plan_tokenizing(
            resolved,
            config_file=config,
            model=model,
            output=credentials.stripped(output),
            file_format=format,
        )
        return asdict(tokenize_as_planned(plan))


def plan_tokenizing(
    config: Config, *, config_file: str | None, model: str, output: str, file_format: str
) -> TokenizingPlan:
    """Refuse what can't work, before any work."""
    token_shards.check_output(output)
    model = credentials.stripped(model)
    files = loading.read_files(model, framing.COMPANIONS)
    tokenizer = loading.from_files(files, name=model)
    document_framing = framing.of(tokenizer, files, bos=config.tokenize.bos, name=model)
    config = training_config.completed(config, config_file)
    config = sources.with_default_data(config, allow_sample=False)
    return TokenizingPlan(
        config=config,
        config_file=config_file,
        inputs=sources.find(config),
        tokenizer=tokenizer,
        tokenizer_name=without_folders(model),
        framing=document_framing,
        output=output,
        file_format=file_format,
    )


def tokenize_as_planned(plan: TokenizingPlan) -> ShardsWritten:
    folder = storage.absolute(plan.output)
    topic = f"tokenize {plan.tokenizer_name}"
    with run_of(plan.config) as run, results.showing_stages(run, topic=topic):
        corpus = prepare_corpus(run, plan.inputs, plan.config)
        results.show_corpus(corpus, plan.config, config_file=plan.config_file, topic=topic)

        model = stored.keep_model(plan.tokenizer, run.keep)
        batches = [batch for source in corpus.sources for batch in source.deduplicated]
        source_names = [source.name for source in corpus.sources for _ in source.deduplicated]
        numbers = list(range(len(batches)))
        workspaces = run.workspaces(f"batch {number}" for number in numbers)
        # `map` submits a task for each workspace and its batch. An `unmapped` value goes whole to every task.
        tokenized = tokenize.map(
            workspaces,
            batches,
            source=source_names,
            model=unmapped(model),
            framing=unmapped(plan.framing),
            file_format=unmapped(plan.file_format),
        )
        finished = [future.result() for future in tokenized]
        _refuse_unknown_text(plan.tokenizer_name, finished)
        manifest = _manifest(plan, model, finished)

        # If the folder has these shards already, each task finds that its work is done.
        is_written = token_shards.is_written(folder, manifest)
        with nullcontext(folder) if is_written else token_shards.writing(folder, manifest) as target:
            deliveries = deliver.map(workspaces, tokenized, numbers, folder=unmapped(target))
            for delivery in deliveries:
                delivery.result()  # This waits for the copy, and raises if it failed.
        audits = audit.of_sources(corpus.sources)
        stages = run.ledger.stages()
    results.show_shards(manifest, folder=folder, topic=topic)
    return ShardsWritten(
        output=plan.output, splits=manifest.splits, sources=manifest.sources, corpus=audits, stages=stages
    )


def _refuse_unknown_text(tokenizer_name: str, batches: Sequence[Tokenized]) -> None:
    """Each source is judged alone, so that a large one in a known script can't hide a small one."""
    for source in dict.fromkeys(batch.source for batch in batches):
        own_batches = [batch for batch in batches if batch.source == source]
        unknown_tokens = sum(batch.unknown_tokens for batch in own_batches)
        text_tokens = sum(batch.text_tokens for batch in own_batches)
        # Text that a tokenizer drops makes no token, so there can be more unknowns than tokens.
        token_share = unknown_tokens / max(text_tokens, unknown_tokens, 1)
        text_bytes = sum(batch.text_bytes for batch in own_batches)
        byte_share = sum(batch.lost_bytes for batch in own_batches) / max(text_bytes, 1)
        if token_share > _MAX_UNKNOWN_SHARE:
            problem = f"{token_share:.0%} of the tokens of {source} are unknown"
        elif byte_share > _MAX_UNKNOWN_SHARE:
            problem = f"{byte_share:.0%} of the bytes of {source} are in documents that it largely reads as unknown"
        else:
            continue
        raise InputError(
            f"With {tokenizer_name}, {problem}, and the limit is {_MAX_UNKNOWN_SHARE:.0%}. No shards were written. "
            "Give it the missing tokens with `fidelbpe extend`."
        )


def _manifest(plan: TokenizingPlan, model: StoredModel, batches: Sequence[Tokenized]) -> ShardManifest:
    by_source = [_shards_of(name, batches, share=share) for name, share in _shares(plan, batches).items()]
    splits = {split: token_shards.total(source.splits[split] for source in by_source) for split in token_shards.SPLITS}
    is_for_megatron = plan.file_format == "bin"

    files = {}
    for number, batch in enumerate(batches):
        for name, file in batch.files_as(number).items():
            files[name] = file.sha256

    vocab_size = plan.framing.vocab_size
    return ShardManifest(
        tokenizer=TokenizerUsed(plan.tokenizer_name, sha256=model.file.sha256, vocab_size=vocab_size),
        start_ids=plan.framing.start_ids,
        eos_id=plan.framing.eos_id,
        file_format=plan.file_format,
        dtype=token_shards.dtype_for(plan.file_format, vocab_size),
        splits=splits,
        sources=by_source,
        blend=token_shards.blend_of(by_source, "train") if is_for_megatron else None,
        heldout_blend=token_shards.blend_of(by_source, "heldout") if is_for_megatron else None,
        files=files,
    )


def _shards_of(source: str, batches: Sequence[Tokenized], *, share: float) -> SourceShards:
    shards = {}
    sizes_by_split: dict[str, list[SplitSize]] = {split: [] for split in token_shards.SPLITS}
    languages: defaultdict[str, dict[str, SplitSize]] = defaultdict(dict)
    own_batches = {number: batch for number, batch in enumerate(batches) if batch.source == source}
    for number, batch in own_batches.items():
        for split, shard in batch.splits.items():
            shards[token_shards.shard_name(split, number)] = shard.size
            sizes_by_split[split].append(shard.size)
            for lang, size in shard.languages.items():
                so_far = languages[lang].get(split, SplitSize(documents=0, tokens=0))
                languages[lang][split] = token_shards.total([so_far, size])

    splits = {split: token_shards.total(sizes) for split, sizes in sizes_by_split.items()}
    return SourceShards(source, share=share, splits=splits, languages=dict(languages), shards=shards)


def _shares(plan: TokenizingPlan, batches: Sequence[Tokenized]) -> dict[str, float]:
    """A source's share goes with its weight times its training tokens to the power 1/temperature, as in training."""
    tokens = Counter[str]()
    for batch in batches:
        training = batch.splits.get("train")
        tokens[batch.source] += training.size.tokens if training else 0

    weights = {found.name: found.source.weight for found in plan.inputs if not found.is_evaluation}
    exponent = 1 / plan.config.train.temperature
    amounts = {source: weights[source] * count**exponent for source, count in tokens.items()}
    total = sum(amounts.values()) or 1  # Every document of a tiny corpus may be held out.
    return {source: amount / total for source, amount in amounts.items()}
