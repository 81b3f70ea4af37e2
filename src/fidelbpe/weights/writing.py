"""Writing a model's folder again, with other rows and another tokenizer."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from fidelbpe import storage
from fidelbpe.extension import token_ids
from fidelbpe.extension.base_files import MODEL_CONFIG
from fidelbpe.storage.versioned import Json
from fidelbpe.weights import layout
from fidelbpe.weights.model_folder import GENERATION_CONFIG, SHARD_INDEX, SINGLE_SHARD
from fidelbpe.weights.rows import Change, FittedRows


def write_weights(change: Change, fitted: FittedRows, target: Path, *, as_links: bool = False) -> None:
    """Write the shards and config.json. With `as_links`, a shard that doesn't change is linked and not copied."""
    base = change.base
    target.mkdir(parents=True, exist_ok=True)
    tensors = {name: change.tensor(name, fitted) for name in change.layout.axes}
    changed_shards = {base.tensors[name].shard for name in tensors}
    for shard in base.shards():
        if shard in changed_shards:
            _rewrite_shard(source=base.path / shard, target=target / shard, replacements=tensors)
        elif as_links:
            (target / shard).symlink_to((base.path / shard).resolve())
        else:
            shutil.copyfile(base.path / shard, target / shard)
    if base.shards() != [SINGLE_SHARD]:
        _write_json(target / SHARD_INDEX, _index(change, tensors))

    config = layout.with_rows(base.config, change.layout.size_settings, change.row_count)
    config = token_ids.renumbered(config, change.token_map.new_ids, with_defaults=change.layout.config_with_defaults)
    _write_json(target / MODEL_CONFIG, config)
    for shard in changed_shards:
        shutil.copymode(target / MODEL_CONFIG, target / shard)  # safetensors lets only its owner read a file.


def write_the_rest(change: Change, tokenizer_files: Mapping[str, bytes], target: Path) -> None:
    base = change.base
    for name in base.companions():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(base.path / name, target / name)
    generation_config = token_ids.renumbered(base.generation_config, change.token_map.new_ids, with_defaults={})
    if generation_config != base.generation_config:
        _write_json(target / GENERATION_CONFIG, generation_config)
    for name, data in tokenizer_files.items():
        storage.write(str(target / name), data)


def _rewrite_shard(*, source: Path, target: Path, replacements: Mapping[str, torch.Tensor]) -> None:
    with safe_open(source, "pt") as file:
        metadata = file.metadata()
    tensors = load_file(source)
    for name, replacement in replacements.items():
        if name in tensors:
            tensors[name] = replacement
    target.unlink(missing_ok=True)  # A model that was loaded from an earlier draft may still have it mapped.
    save_file(tensors, target, metadata)


def _index(change: Change, replacements: Mapping[str, torch.Tensor]) -> Json:
    """The base's index. If it states the model's size in bytes or in parameters, those take in the change."""
    index = change.base.index
    totals = index.get("metadata") or {}  # Changed in place, and so in `index`.
    for name, new in replacements.items():
        old = change.base.tensor(name)
        if "total_size" in totals:
            totals["total_size"] += new.nbytes - old.nbytes
        if "total_parameters" in totals:
            totals["total_parameters"] += new.numel() - old.numel()
    return index


def _write_json(path: Path, document: Json) -> None:
    path.write_text(json.dumps(document, indent=2) + "\n")
