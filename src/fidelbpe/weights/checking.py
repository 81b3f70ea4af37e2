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


def problems_in_a_forward_pass(change: Change, result: Loaded) -> Iterator[str]:
    """Some of the new ids, or else of the highest, must give numbers."""
    new_ids = list(change.token_map.pieces) or sorted(change.token_map.new_ids.values())
    # A special token may stand for an image, and need one.
    old_special_ids = token_ids.in_config(change.layout.config_with_defaults)
    special_ids = {change.token_map.new_ids.get(old_id) for old_id in old_special_ids}
    plain_ids = [token_id for token_id in new_ids if token_id not in special_ids]
    half = _IDS_TRIED // 2
    if not probing.gives_numbers(result.model, plain_ids[:half] + plain_ids[-half:]):
        yield "a forward pass on its new ids gives no numbers"
