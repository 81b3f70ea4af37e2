"""The last stage of `adapt` and `trim`: writing a model's folder, which appears only once it has passed its checks."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import safetensors.torch
from prefect import task
from pydantic import TypeAdapter

from fidelbpe import storage
from fidelbpe.config.releasing import Gates
from fidelbpe.extension.base_files import MODEL_CONFIG
from fidelbpe.extension.mapping import TokenMap
from fidelbpe.storage import outputs
from fidelbpe.storage.checkpoints import Ref, Result
from fidelbpe.storage.faults import explained
from fidelbpe.tasks.runtime.caching import OPTIONS, Effect, Workspace, effect
from fidelbpe.weights import delivering, layout, model_card
from fidelbpe.weights.delivering import Trial
from fidelbpe.weights.model_card import BASE, CALIBRATED, MEAN_OF_PIECES, OLD_ROWS, Adaptation
from fidelbpe.weights.model_folder import ModelFolder
from fidelbpe.weights.rows import Change, FittedRows
from fidelbpe.weights.texts import HELD_OUT, Text

_UNFINISHED_MODEL = {MODEL_CONFIG: b"This model is not all here yet.\n"}


@dataclass(frozen=True)
class Rework:
    """A model and the tokenizer that it gets. `compare=False` keeps a field out of a checkpoint's key."""

    name: str = field(compare=False)
    path: Path = field(compare=False)
    base_files: list[Ref]  # Their digests stand for the model in a key.
    unknown_id: int | None
    tokenizer_files: dict[str, Ref]
    token_map: Ref
    most_rows: int | None

    def change(self) -> Change:
        folder = ModelFolder(self.path)
        token_map = TypeAdapter(TokenMap).validate_json(self.token_map.read())
        return Change(folder, layout.layout_of(folder), token_map, self.unknown_id, self.most_rows)

    def read_tokenizer_files(self) -> dict[str, bytes]:
        return {name: file.read() for name, file in self.tokenizer_files.items()}


@dataclass(frozen=True)
class Calibrated(Result):
    rows: Ref | None  # None if the model has no head to fit.
    bits_per_byte: dict[str, dict[str, float]]  # By method and then by text.


@dataclass(frozen=True)
class Written(Effect):
    adaptation: Adaptation


@task(name="model-write", **OPTIONS)
@effect
def write_model(
    workspace: Workspace,
    rework: Rework,
    calibrated: Calibrated | None,
    *,
    texts: list[Text],
    gates: Gates,
    runs_the_model: bool,
    output: str,
) -> Written:
    """Write the folder, load it as a user would, and compare it with the base."""
    change = rework.change()
    ours = outputs.half_written_files(output)
    outputs.check_free(output, ours=ours)  # Files may have come since the plan was made.
    with outputs.replacing(output, ours=ours, stand_ins=_UNFINISHED_MODEL) as draft, explained(output):
        trial = Trial(texts, gates, runs_the_model)
        methods = _methods(change, calibrated)
        adaptation = delivering.deliver(change, rework.read_tokenizer_files(), methods, trial, Path(draft))
        if calibrated and calibrated.rows:
            # The figures that were measured on the folder itself win over those from calibration.
            measured = adaptation.bits_per_byte
            adaptation = replace(adaptation, bits_per_byte={BASE: {}} | calibrated.bits_per_byte | measured)

        base_card = storage.read_if_there(str(change.base.path / "README.md")) or b""
        card = model_card.render(
            adaptation,
            base_name=rework.name,
            base_card=base_card.decode(errors="replace"),
            is_sentence_transformer=change.base.is_sentence_transformer,
        )
        Path(draft, "README.md").write_bytes(card)
    return Written(was_done_already=False, adaptation=adaptation)


def _methods(change: Change, calibrated: Calibrated | None) -> dict[str, FittedRows]:
    """The ways to set the new rows, in the order in which to try them: the best on held-out text first."""
    if not change.token_map.pieces:
        return {OLD_ROWS: {}}
    if calibrated is None or calibrated.rows is None:
        return {MEAN_OF_PIECES: {}}
    methods = {MEAN_OF_PIECES: {}, CALIBRATED: safetensors.torch.load(calibrated.rows.read())}
    best_first = sorted(methods, key=lambda method: calibrated.bits_per_byte[method][HELD_OUT])
    return {method: methods[method] for method in best_first}
