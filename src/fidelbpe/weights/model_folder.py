"""A model's folder: finding it, checking that it can be adapted safely, and writing it again with more rows."""

import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from fidelbpe import storage
from fidelbpe.errors import InputError
from fidelbpe.extension import base_files
from fidelbpe.extension.base_files import MODEL_CONFIG
from fidelbpe.storage.versioned import Json
from fidelbpe.tokenizer.loading import CONFIG_FILE

_SINGLE_SHARD = "model.safetensors"
_SHARD_INDEX = "model.safetensors.index.json"
_SHARD_OR_INDEX = re.compile(r"model(?:-\d+-of-\d+)?\.safetensors(?:\.index\.json)?")
_ANY_WEIGHTS = re.compile(
    r".*\.(?:bin|pt|pth|ckpt|pkl|h5|msgpack|ot|onnx|onnx_data|gguf|tflite|safetensors)(?:\.index\.json)?"
)
_PICKLE_SUFFIXES = (".bin", ".pt", ".pth", ".ckpt")
# These hold the old vocabulary in a form that we don't rewrite, so a copy would be out of date.
_OLD_VOCABULARY = re.compile(
    r"tokenizer\.model\.v\d+|tekken\.json|.*\.tiktoken|tokenizer\.(?:fbpe|json\..*)|vocab\.tsv|manifest\.json"
)


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    @property
    def config(self) -> Json:
        return self._read_json(MODEL_CONFIG)

    @property
    def index(self) -> Json:
        """Only a model in several shards has one."""
        return self._read_json(_SHARD_INDEX)

    def shards(self) -> list[str]:
        if (self.path / _SINGLE_SHARD).exists():
            return [_SINGLE_SHARD]
        shards = set(self.index["weight_map"].values())
        return sorted(shards)

    def shard_of_each_tensor(self) -> dict[str, str]:
        """This reads only the shards' headers."""
        shard_of = {}
        for shard in self.shards():
            with safe_open(self.path / shard, "pt") as file:
                for name in file.offset_keys():
                    shard_of[name] = shard
        return shard_of

    def tensor(self, name: str) -> torch.Tensor:
        shard = self.shard_of_each_tensor()[name]
        with safe_open(self.path / shard, "pt") as file:
            return file.get_tensor(name)

    def _read_json(self, name: str) -> Json:
        return json.loads((self.path / name).read_bytes())


def find(base: str) -> ModelFolder:
    """The folder that `base` names, or for a Hub id the model's folder in the Hub's cache."""
    path = _downloaded(base) if base_files.is_hub_id(base) else _local_folder(base)
    folder = ModelFolder(path)
    try:
        _check_shards(folder)
    except (SafetensorError, OSError, ValueError, KeyError) as error:
        raise InputError(f"The weights of {base} are damaged or incomplete ({error}).") from None
    return folder


def _downloaded(hub_id: str) -> Path:
    from fidelbpe.storage import hub

    # The configs come first, so that no weights are fetched for a model that is then refused.
    names = hub.file_names(hub_id)
    configs = hub.download_matching(hub_id, _is_config)
    _check_adaptable(hub_id, names, configs)
    wanted = [name for name in names if _SHARD_OR_INDEX.fullmatch(name) or _is_companion(name)]
    return hub.download_folder(hub_id, wanted)


def _local_folder(base: str) -> Path:
    path = storage.local_path(base)
    if path is None or not path.is_dir():
        raise InputError(f"There is no model folder {base}. Name a folder on this machine, or a Hub id.")
    names = [file.name for file in path.iterdir() if file.is_file()]
    configs = {name: (path / name).read_bytes() for name in names if _is_config(name)}
    _check_adaptable(base, names, configs)
    return path


def _is_config(name: str) -> bool:
    return name.endswith("config.json") and "/" not in name


def _is_companion(name: str) -> bool:
    """Whether the file goes with the weights, as the tokenizer, the generation config and the licence do."""
    if base_files.is_tokenizer_file(name):
        return True
    if "/" in name or name.startswith("."):
        return False
    return not _ANY_WEIGHTS.fullmatch(name) and not _OLD_VOCABULARY.fullmatch(name)


def _check_adaptable(base: str, names: list[str], configs: Mapping[str, bytes]) -> None:
    reason = _reason_to_refuse(names, configs)
    if reason:
        raise InputError(f"{base} can't be adapted: {reason}")


def _reason_to_refuse(names: list[str], configs: Mapping[str, bytes]) -> str | None:
    if MODEL_CONFIG not in names:
        return "it has no config.json, so it is not a model. For a tokenizer alone, use `fidelbpe extend`."
    try:
        model_config = dict(json.loads(configs.get(MODEL_CONFIG, b"{}")))
        tokenizer_config = dict(json.loads(configs.get(CONFIG_FILE, b"{}")))
    except (ValueError, TypeError):
        return "its config is not valid JSON."
    if model_config.get("auto_map") or tokenizer_config.get("auto_map"):
        return "it needs its own remote code, which fidelbpe never runs."
    if _SINGLE_SHARD not in names and _SHARD_INDEX not in names:
        if any(name.endswith(_PICKLE_SUFFIXES) for name in names):
            return (
                "its weights are pickled, and loading them could run code. "
                "If you trust it, load it yourself and call save_pretrained, which writes safetensors."
            )
        return "it has no safetensors weights."
    if model_config.get("quantization_config"):
        return "it is quantized. Adapt the model that it was made from."
    return None


def _check_shards(folder: ModelFolder) -> None:
    """Raise if any shard can't be opened, or if they hold no tensors."""
    # The copy of a shard named "../x" would be written outside the output folder, so it is refused before it is opened.
    names_a_path = any("/" in shard or "\\" in shard for shard in folder.shards())
    if names_a_path or not folder.shard_of_each_tensor():
        raise ValueError("its index names no shards in its own folder")


def write(base: ModelFolder, target: Path, tensors: Mapping[str, torch.Tensor], vocab_size: int) -> None:
    """Copy the model, with these tensors in place of its own. The caller adds the tokenizer's files."""
    shard_of = base.shard_of_each_tensor()
    changed_shards = {shard_of[name] for name in tensors}
    for shard in base.shards():
        if shard in changed_shards:
            _rewrite_shard(source=base.path / shard, target=target / shard, replacements=tensors)
        else:
            shutil.copyfile(base.path / shard, target / shard)
    if base.shards() != [_SINGLE_SHARD]:
        _write_json(target / _SHARD_INDEX, _index_with(base, tensors))

    for file in base.path.iterdir():
        is_copied = _is_companion(file.name) and not base_files.is_tokenizer_file(file.name)
        if is_copied and file.is_file():
            shutil.copyfile(file, target / file.name)
    _write_json(target / MODEL_CONFIG, with_vocab_size(base.config, vocab_size))


def _rewrite_shard(*, source: Path, target: Path, replacements: Mapping[str, torch.Tensor]) -> None:
    with safe_open(source, "pt") as file:
        metadata = file.metadata()
    tensors = load_file(source)
    for name, replacement in replacements.items():
        if name in tensors:
            tensors[name] = replacement.contiguous()
    save_file(tensors, target, metadata)


def _index_with(base: ModelFolder, replacements: Mapping[str, torch.Tensor]) -> Json:
    """The base's index. If it states the model's size in bytes or in parameters, those take in the new rows."""
    index = base.index
    totals = index.get("metadata") or {}  # Changed in place, and so in `index`.
    for name, new in replacements.items():
        old = base.tensor(name)
        if "total_size" in totals:
            totals["total_size"] += new.nbytes - old.nbytes
        if "total_parameters" in totals:
            totals["total_parameters"] += new.numel() - old.numel()
    return index


def _write_json(path: Path, document: Json) -> None:
    path.write_text(json.dumps(document, indent=2) + "\n")


def with_vocab_size(config: Json, size: int) -> Json:
    """A model's config.json, with this size in each place where it keeps the size of its vocabulary."""
    config = dict(config)
    size_keys = [key for key in ("vocab_size", "decoder_vocab_size") if config.get(key)]
    for key in size_keys:
        config[key] = size
    if "text_config" in config:
        # A model that also takes images or sound has a config of its own for text.
        config["text_config"] = config["text_config"] | {"vocab_size": size}
    elif not size_keys:
        config["vocab_size"] = size
    return config
