"""The stage after an extension: rows for its new tokens, and a whole model folder with them."""

import json
import random
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import safetensors.torch

from fidelbpe import storage
from fidelbpe.evaluation.samples import Sample
from fidelbpe.extension import base_files
from fidelbpe.extension.base_files import MODEL_CONFIG
from fidelbpe.extension.inheriting import NEW_TOKENS_FILE
from fidelbpe.storage import folders, versioned
from fidelbpe.storage.checkpoints import Checkpoint, Ref, Result
from fidelbpe.tasks.stage_task import checkpointed, effect
from fidelbpe.weights import checkpoint_files, embeddings, initializing, model_card
from fidelbpe.weights.checkpoint_files import ModelFolder

# About a sentence, which may end in the middle of a longer one.
_PASSAGE = r"(?s)\S.{20,140}?(?:[።!?]|\. |$)|\S.{0,140}(?:\s|$)|.{140}"


@dataclass(frozen=True)
class Model:
    path: str = field(compare=False)
    files: list[Ref]


@dataclass(frozen=True)
class Initialized(Result):
    first: int
    rows: Ref
    summary: Ref


@checkpointed("adapt")
def initialize(
    checkpoint: Checkpoint, model: Model, tokenizer: dict[str, Ref], training: Sample, held_out: Sample, calibrate: bool
) -> Initialized:
    """Give each new token its rows, and measure the model with them."""
    folder, files = ModelFolder(Path(model.path)), {name: ref.read() for name, ref in tokenizer.items()}
    start = initializing.initialize(folder, files, _passages(training), _passages(held_out), calibrate)
    kind = embeddings.layout_of(folder).kind
    summary = {
        "kind": kind,
        "auto_class": embeddings.AUTO_CLASSES[kind],
        "added": len(next(iter(start.rows.values()))),
        "method": start.method,
        "bits_per_byte": start.figures,
    }
    rows = safetensors.torch.save({name: rows.clone() for name, rows in start.rows.items()})
    return Initialized(
        start.first, checkpoint.put("rows.safetensors", rows), checkpoint.put("summary.json", versioned.dumps(summary))
    )


@effect("adapt", is_done=lambda **_: None)
def write_model(model: Model, name: str, tokenizer: dict[str, Ref], start: Initialized, output: str) -> Result:
    """Write the folder, which appears only once it is whole."""
    base, summary = ModelFolder(Path(model.path)), json.loads(start.summary.read()) | {"base": name}
    tensors = embeddings.stored_tensors(base, start.first, safetensors.torch.load(start.rows.read()))
    with folders.appearing(output) as draft:
        checkpoint_files.write(
            base, draft, tensors, max(embeddings.layout_of(base).rows, start.first + summary["added"])
        )
        for file, ref in tokenizer.items():
            storage.write(str(draft / file), ref.read())
        base_card = (storage.read_if_there(str(base.path / "README.md")) or b"").decode(errors="replace")
        (draft / "README.md").write_bytes(model_card.render(summary, base_card))
    return Result()


def is_for_the_model(file: str) -> bool:
    """Whether a file of the tokenizer's release belongs in the model's folder."""
    return file == NEW_TOKENS_FILE or (base_files.is_tokenizer_file(file) and file != MODEL_CONFIG)


def _passages(sample: Sample) -> list[str]:
    lines: pl.Series = sample.lines.table("text")["text"]
    passages = lines.str.extract_all(_PASSAGE).explode().drop_nulls().str.strip_chars().to_list()
    random.Random(0).shuffle(passages)
    return passages
