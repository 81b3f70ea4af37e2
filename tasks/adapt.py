"""The stage adapt, after an extension: rows for its new tokens, and a whole model folder with them."""

import random
from dataclasses import dataclass, field
from pathlib import Path

import safetensors.torch
from prefect import task

from fidelbpe import storage
from fidelbpe.evaluation.samples import Sample
from fidelbpe.extension.base_files import MODEL_CONFIG
from fidelbpe.storage import outputs
from fidelbpe.storage.checkpoints import Ref, Result
from fidelbpe.storage.faults import explained
from fidelbpe.storage.urls import join
from fidelbpe.tasks.runtime.caching import OPTIONS, Effect, Workspace, checkpointed, effect
from fidelbpe.weights import embeddings, initializing, model_card, model_folder
from fidelbpe.weights.model_card import Adaptation
from fidelbpe.weights.model_folder import ModelFolder

# About a sentence: up to its final mark, or else up to a space, or else 140 characters.
_PASSAGE = r"(?s)\S.{20,140}?(?:[።!?]|\. |$)|\S.{0,140}(?:\s|$)|.{140}"
_UNFINISHED_MODEL = {MODEL_CONFIG: b"This model is not all here yet.\n"}


@dataclass(frozen=True)
class BaseModelFiles:
    """The model to adapt. `compare=False` keeps a field out of a checkpoint's key, so only the files' digests count."""

    name: str = field(compare=False)
    path: Path = field(compare=False)
    files: list[Ref]


@dataclass(frozen=True)
class Initialized(Result):
    first_new_id: int
    rows: Ref
    adaptation: Adaptation


@task(name="adapt-initialize", tags=["adapt"], **OPTIONS)
@checkpointed
def initialize(
    workspace: Workspace,
    model: BaseModelFiles,
    tokenizer_files: dict[str, Ref],
    *,
    training: Sample,
    held_out: Sample,
    calibrate: bool,
) -> Initialized:
    """Give each new token its rows, and measure the model with them."""
    folder = ModelFolder(model.path)
    files = {name: file.read() for name, file in tokenizer_files.items()}
    start = initializing.initialize(
        folder, files, training=_passages(training), held_out=_passages(held_out), calibrate=calibrate
    )

    kind = embeddings.layout_of(folder).kind
    # `start.rows` has a tensor for each embedding matrix, and each has one row for each new token.
    any_tensor = next(iter(start.rows.values()))
    adaptation = Adaptation(
        kind=kind,
        auto_class=embeddings.AUTO_CLASSES[kind],
        added=len(any_tensor),
        method=start.method,
        bits_per_byte=start.bits_per_byte,
    )
    # safetensors refuses tensors that share memory, as tied ones do.
    separate_rows = {name: rows.clone() for name, rows in start.rows.items()}
    rows_file = workspace.checkpoint.put("rows.safetensors", safetensors.torch.save(separate_rows))
    return Initialized(start.first_new_id, rows_file, adaptation)


@task(name="adapt-write-model", tags=["adapt"], **OPTIONS)
@effect
def write_model(
    workspace: Workspace,
    model: BaseModelFiles,
    tokenizer_files: dict[str, Ref],
    initialized: Initialized,
    *,
    output: str,
) -> Effect:
    """Write the folder, which appears only once it is whole."""
    base = ModelFolder(model.path)
    new_rows = safetensors.torch.load(initialized.rows.read())
    tensors = embeddings.with_new_rows(base, initialized.first_new_id, new_rows)
    # Some models have more rows than tokens, and those stay.
    token_count = initialized.first_new_id + initialized.adaptation.added
    row_count = max(embeddings.layout_of(base).rows, token_count)

    base_card = storage.read_if_there(str(base.path / "README.md")) or b""
    card = model_card.render(initialized.adaptation, base_name=model.name, base_card=base_card.decode(errors="replace"))
    ours = outputs.half_written_files(output)
    outputs.check_free(output, ours=ours)  # Files may have come since the plan was made.
    with outputs.replacing(output, ours=ours, stand_ins=_UNFINISHED_MODEL) as draft, explained(output):
        storage.write(join(draft, "README.md"), card)
        model_folder.write(base, Path(draft), tensors, row_count)
        for name, file in tokenizer_files.items():
            storage.write(join(draft, name), file.read())
    return Effect(was_done_already=False)


def _passages(sample: Sample) -> list[str]:
    """The sample cut into passages of about a sentence, shuffled in the same way in every run."""
    lines = sample.lines.table("text")["text"]
    matches_by_line = lines.str.extract_all(_PASSAGE)
    matches = matches_by_line.explode().drop_nulls()  # A line with no match leaves a null.
    passages = matches.str.strip_chars().to_list()
    random.Random(0).shuffle(passages)
    return passages
