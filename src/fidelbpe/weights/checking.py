"""Holding a model's folder to what is said of it. Each function lists what is wrong, as a user would find it."""

from collections.abc import Iterator
from typing import Any

import torch

from fidelbpe.extension import appending, token_ids
from fidelbpe.tokenizer.backends import JsonBackend
from fidelbpe.tokenizer.forms import PROBES
from fidelbpe.weights import probing
from fidelbpe.weights.building import Loaded
from fidelbpe.weights.model_folder import ModelFolder
from fidelbpe.weights.rows import Change

_IDS_TRIED = 8
_ROUNDING_ERROR = 0.02  # As a share. A GPU computes in half precision.


def problems_in_files(change: Change, result: ModelFolder) -> Iterator[str]:
    """The base's other files and tensors must be there, and every row that is kept, bit for bit."""
    base = change.base
    for name in base.companions():
        if not (result.path / name).is_file():
            yield f"{name} is missing"
    for name in base.tensors:
        if name not in result.tensors:
            yield f"{name} is missing"
        elif name not in change.layout.axes:
            if not _are_identical(base.tensor(name), result.tensor(name)):
                yield f"{name} has changed"
        else:
            new_ids, old_ids = change.kept_ids(name)
            new_rows = result.tensor(name).movedim(change.layout.axes[name].number, 0)
            if not _are_identical(change.old_rows(name)[old_ids], new_rows[new_ids]):
                yield f"the old rows of {name} have changed"


def _are_identical(tensor: torch.Tensor, other: torch.Tensor) -> bool:
    """As bytes, since no NaN equals itself."""
    if (tensor.dtype, tensor.shape) != (other.dtype, other.shape):
        return False
    return tensor.reshape(-1).view(torch.uint8).equal(other.reshape(-1).view(torch.uint8))


def problems_in_tokenizer(change: Change, loaded: Any, *, meant: JsonBackend) -> Iterator[str]:
    """`loaded` is what `AutoTokenizer` makes of the folder, and `meant` is its tokenizer.json."""
    ids = loaded.get_vocab()
    moved = [token for token, token_id in appending.ids_of(meant.document).items() if ids.get(token) != token_id]
    if moved:
        yield f"under AutoTokenizer, {len(moved):,} tokens such as {moved[0]!r} don't have their ids"
    # A model's own tokenizer may have a class with a rule of its own. Any other must split as it was made to.
    is_another = change.token_map.pieces and not change.token_map.keeps_ids
    loaded_ids = loaded(list(PROBES), add_special_tokens=False)["input_ids"]
    if is_another and loaded_ids != meant.encode(PROBES, allow_special=True):
        yield "AutoTokenizer splits text by another rule than its tokenizer.json"
    if max(ids.values()) >= change.row_count:
        yield f"AutoTokenizer gives ids up to {max(ids.values()):,}, and the model has {change.row_count:,} rows"


def problems_in_configs(change: Change) -> Iterator[str]:
    """Each token that the base's configs name must still be there."""
    for token_id in sorted(ids_in_configs(change.base, change.layout.config_with_defaults)):
        is_a_token = 0 <= token_id < change.token_map.base_size
        if is_a_token and token_id not in change.token_map.new_ids:
            yield f"its config names the base's token {token_id}, which the new tokenizer lacks"


def ids_in_configs(folder: ModelFolder, config_with_defaults: dict[str, Any]) -> set[int]:
    return {*token_ids.in_config(config_with_defaults), *token_ids.in_config(folder.generation_config)}


def outputs_on_kept_tokens(change: Change, loaded: Loaded, *, is_base: bool) -> torch.Tensor:
    """What the model makes of a few tokens that both tokenizers have. Logits are those of the same tokens."""
    new_ids = change.token_map.new_ids
    # A special token may stand for an image, and need one.
    special_ids = set(token_ids.in_config(change.layout.config_with_defaults))
    plain_ids = [old_id for old_id in new_ids if old_id < change.layout.rows and old_id not in special_ids]
    middle = len(plain_ids) // 2
    old_ids = plain_ids[middle : middle + _IDS_TRIED]
    ids = old_ids if is_base else [new_ids[old_id] for old_id in old_ids]

    model = loaded.model
    has_logits = model.get_output_embeddings() is not None
    if has_logits and loaded.kind == "encoder":  # Its head is not in its files, and starts at random.
        return probing.outputs(model.base_model, ids)
    outputs = probing.outputs(model, ids)
    return outputs[:, ids] if has_logits else outputs


def problems_in_a_forward_pass(change: Change, result: Loaded, *, base_outputs: torch.Tensor) -> Iterator[str]:
    """New ids must give numbers, and kept tokens what they gave in the base."""
    new_ids = list(change.token_map.pieces)
    half = _IDS_TRIED // 2
    first_and_last = new_ids[:half] + new_ids[-half:]
    if new_ids and probing.outputs(result.model, first_and_last).isnan().any():
        yield "a forward pass on its new ids gives no numbers"
    difference = outputs_on_kept_tokens(change, result, is_base=False) - base_outputs
    # Written with `not`, so that a NaN counts as a difference.
    if not difference.norm() <= _ROUNDING_ERROR * base_outputs.norm():
        yield "the same tokens give other outputs than in the base"
