"""A model's folder: finding it, refusing one that can't be changed safely, and reading its files."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError, safe_open

from fidelbpe import storage
from fidelbpe.errors import InputError
from fidelbpe.extension import base_files, stock_loading
from fidelbpe.extension.base_files import MODEL_CONFIG
from fidelbpe.storage.versioned import Json

SINGLE_SHARD = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"
GENERATION_CONFIG = "generation_config.json"
_MODULES_FILE = "modules.json"  # It names the folders of a sentence-transformers model, such as 1_Pooling.
_SENTENCE_TRANSFORMER_CONFIG = "config_sentence_transformers.json"
_ADAPTER_CONFIG = "adapter_config.json"
_ANY_WEIGHTS = re.compile(
    r".*\.(?:bin|pt|pth|ckpt|pkl|h5|msgpack|ot|onnx|onnx_data|gguf|tflite|safetensors)(?:\.index\.json)?"
)
_PICKLE_SUFFIXES = (".bin", ".pt", ".pth", ".ckpt")
# These hold the old vocabulary in a form that we don't rewrite, so a copy would be out of date.
_OLD_VOCABULARY = re.compile(
    r"tokenizer\.model\.v\d+|tekken\.json|.*\.tiktoken|tokenizer\.(?:fbpe|json\..*)|vocab\.tsv|"
    r"(?:manifest|new_tokens|tiktoken)\.json"
)


class StoredTensor(NamedTuple):
    shard: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    @property
    def config(self) -> Json:
        return self._read_json(MODEL_CONFIG)

    @property
    def generation_config(self) -> Json:
        return self._read_json(GENERATION_CONFIG) if (self.path / GENERATION_CONFIG).exists() else {}

    @property
    def is_sentence_transformer(self) -> bool:
        return (self.path / _MODULES_FILE).exists()

    @property
    def index(self) -> Json:
        """Only a model in several shards has one."""
        return self._read_json(SHARD_INDEX)

    def shards(self) -> list[str]:
        if (self.path / SINGLE_SHARD).exists():
            return [SINGLE_SHARD]
        shards = set(self.index["weight_map"].values())
        return sorted(shards)

    @cached_property
    def tensors(self) -> dict[str, StoredTensor]:
        """This reads only the shards' headers."""
        tensors = {}
        for shard in self.shards():
            with safe_open(self.path / shard, "pt") as file:
                for name in file.offset_keys():
                    tensors[name] = StoredTensor(shard, shape=tuple(file.get_slice(name).get_shape()))
        return tensors

    def tensor(self, name: str) -> torch.Tensor:
        with safe_open(self.path / self.tensors[name].shard, "pt") as file:
            return file.get_tensor(name)

    def prompts(self) -> list[str]:
        """What its configs put before a user's text, such as "query: " or T5's "summarize: "."""
        tasks = self.config.get("task_specific_params") or {}
        prompts = [settings.get("prefix") for settings in tasks.values() if isinstance(settings, dict)]
        if (self.path / _SENTENCE_TRANSFORMER_CONFIG).exists():
            prompts += (self._read_json(_SENTENCE_TRANSFORMER_CONFIG).get("prompts") or {}).values()
        return [prompt for prompt in prompts if prompt]

    def companions(self) -> list[str]:
        """The files that go with the weights, such as the licence. Those of the tokenizer are not among them."""
        module_folders = _module_folders(self.path)
        files = [path for path in self.path.iterdir() if path.is_file()]
        for folder in module_folders:
            files += [path for path in (self.path / folder).rglob("*") if path.is_file()]
        names = sorted(file.relative_to(self.path).as_posix() for file in files)
        return [name for name in names if _is_companion(name, module_folders) and name not in self.shards()]

    def _read_json(self, name: str) -> Json:
        return json.loads((self.path / name).read_bytes())


def find(base: str) -> ModelFolder:
    """The folder that `base` names, or for a Hub id the model's folder in the Hub's cache."""
    try:
        path = _downloaded(base) if base_files.is_hub_id(base) else _local_folder(base)
        folder = ModelFolder(path)
        _check_shard_names(folder)
        if not folder.tensors:
            raise ValueError("it has no tensors")
        # These are read later, and a damaged one is best found now.
        _ = folder.generation_config, folder.companions(), folder.prompts()
    except InputError:
        raise
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"The files of {base} are damaged or incomplete ({error}).") from None
    return folder


def _downloaded(hub_id: str) -> Path:
    from fidelbpe.storage import hub

    # The small files come first. They say whether the model is refused, and which other files it has.
    names = hub.file_names(hub_id)
    listings = [name for name in (MODEL_CONFIG, SHARD_INDEX, _MODULES_FILE) if name in names]
    path = hub.download_folder(hub_id, listings) if listings else Path()
    _check_usable(hub_id, path, names)

    folder = ModelFolder(path)
    if SINGLE_SHARD in names:
        shards = [SINGLE_SHARD]
    else:
        _check_shard_names(folder)
        shards = folder.shards()
    module_folders = _module_folders(path)
    others = [name for name in names if base_files.is_tokenizer_file(name) or _is_companion(name, module_folders)]
    return hub.download_folder(hub_id, shards + others)


def _local_folder(base: str) -> Path:
    path = storage.local_path(base)
    if path is None or not path.is_dir():
        raise InputError(f"There is no model folder {base}. Name a folder on this machine, or a Hub id.")
    _check_usable(base, path, names=[file.name for file in path.iterdir()])
    return path


def _module_folders(path: Path) -> list[str]:
    if not (path / _MODULES_FILE).exists():
        return []
    folders = [module["path"] for module in json.loads((path / _MODULES_FILE).read_bytes()) if module["path"]]
    # The copy of a folder named "../x" would be written outside the output folder.
    if any(Path(folder).is_absolute() or ".." in Path(folder).parts for folder in folders):
        raise ValueError(f"its {_MODULES_FILE} names a folder outside its own")
    return folders


def _is_companion(name: str, module_folders: list[str]) -> bool:
    if "/" in name:
        return any(Path(name).is_relative_to(folder) for folder in module_folders)
    if name.startswith(".") or base_files.is_tokenizer_file(name):
        return False
    return not _ANY_WEIGHTS.fullmatch(name) and not _OLD_VOCABULARY.fullmatch(name)


def _check_usable(base: str, path: Path, names: list[str]) -> None:
    reason = _reason_to_refuse(path, names)
    if reason:
        raise InputError(f"{base} can't be used: {reason}")


def _reason_to_refuse(path: Path, names: list[str]) -> str | None:
    """`path` has the model's config.json, if that is among the `names` of its files."""
    if _ADAPTER_CONFIG in names:
        return (
            f"it has an adapter ({_ADAPTER_CONFIG}), which peft would load over the new model unasked. "
            "Merge the adapter into the weights with merge_and_unload, or move its files away."
        )
    if MODEL_CONFIG not in names:
        return "it has no config.json, so it is not a model. For a tokenizer alone, use `fidelbpe extend`."
    config = dict(ModelFolder(path).config)
    is_known_type = config.get("model_type") in stock_loading.quiet_transformers().CONFIG_MAPPING
    if config.get("auto_map") and not is_known_type:
        return "it needs its own remote code, which fidelbpe never runs."
    if SINGLE_SHARD not in names and SHARD_INDEX not in names:
        if any(name.endswith(_PICKLE_SUFFIXES) for name in names):
            return (
                "its weights are pickled, and loading them could run code. "
                "If you trust it, load it yourself and call save_pretrained, which writes safetensors."
            )
        return "it has no safetensors weights."
    if config.get("quantization_config"):
        return "it is quantized. Use the model that it was made from."
    return None


def _check_shard_names(folder: ModelFolder) -> None:
    """The copy of a shard named "../x" would be written outside the output folder."""
    if any("/" in shard or "\\" in shard for shard in folder.shards()):
        raise ValueError("its index names a shard outside its own folder")
