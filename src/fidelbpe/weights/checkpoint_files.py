"""A model's folder: finding it, checking that it can be adapted safely, and writing it again with more rows."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping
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

_SINGLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
_OTHER_WEIGHTS = re.compile(
    r".*\.(?:bin|pt|pth|ckpt|pkl|h5|msgpack|ot|onnx|onnx_data|gguf|tflite|safetensors)(?:\.index\.json)?"
)
# These hold the old vocabulary in a form that we don't rewrite.
_STALE = re.compile(
    r"tokenizer\.model\.v\d+|tekken\.json|.*\.tiktoken|tokenizer\.(?:fbpe|json\..*)|vocab\.tsv|manifest\.json"
)


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    @property
    def config(self) -> Json:
        return json.loads((self.path / MODEL_CONFIG).read_bytes())

    def shards(self) -> list[str]:
        if (self.path / _SINGLE).exists():
            return [_SINGLE]
        return sorted(set(json.loads((self.path / _INDEX).read_bytes())["weight_map"].values()))

    def shapes(self) -> dict[str, tuple[str, list[int]]]:
        """Each tensor's shard and shape, from the headers alone."""
        found: dict[str, tuple[str, list[int]]] = {}
        for shard in self.shards():
            with safe_open(self.path / shard, "pt") as tensors:
                found |= {name: (shard, tensors.get_slice(name).get_shape()) for name in tensors.offset_keys()}
        return found

    def tensor(self, name: str) -> torch.Tensor:
        with safe_open(self.path / self.shapes()[name][0], "pt") as tensors:
            return tensors.get_tensor(name)


def find(base: str) -> ModelFolder:
    """The folder itself, or the Hub's model in its cache. No weights are fetched for one that would be refused."""
    if base_files.is_hub_id(base):
        from fidelbpe.storage import hub

        names = hub.file_names(base)
        _check(base, names, hub.download_matching(base, lambda name: name.endswith("config.json") and "/" not in name))
        is_shard = re.compile(r"model(?:-\d+-of-\d+)?\.safetensors(?:\.index\.json)?").fullmatch
        path = hub.download_folder(base, [name for name in names if is_shard(name) or _is_small_file(name)])
    elif (local := storage.local_path(base)) and local.is_dir():
        path, files = local, [file for file in local.iterdir() if file.is_file()]
        _check(
            base,
            [file.name for file in files],
            {file.name: file.read_bytes() for file in files if file.name.endswith("config.json")},
        )
    else:
        raise InputError(f"There is no model folder {base}. Name a folder on this machine, or a Hub id.")
    folder = ModelFolder(path)
    try:
        if any("/" in shard or "\\" in shard for shard in folder.shards()) or not folder.shapes():
            raise ValueError("its index names no shards in its own folder")
    except (SafetensorError, OSError, ValueError, KeyError) as error:
        raise InputError(f"The weights of {base} are damaged or incomplete ({error}).") from None
    return folder


def write(base: ModelFolder, target: Path, tensors: Mapping[str, torch.Tensor], vocab_size: int) -> None:
    """Copy the model, with these tensors in place of its own. Only the shards that hold them are rewritten."""
    shapes, added_bytes, added_values = base.shapes(), 0, 0
    for shard in base.shards():
        if not any(shapes[name][0] == shard for name in tensors):
            shutil.copyfile(base.path / shard, target / shard)
            continue
        with safe_open(base.path / shard, "pt") as opened:
            metadata = opened.metadata()
        content = load_file(base.path / shard)
        for name in content.keys() & tensors.keys():
            added_bytes += tensors[name].nbytes - content[name].nbytes
            added_values += tensors[name].numel() - content[name].numel()
            content[name] = tensors[name].contiguous()
        save_file(content, target / shard, metadata)
    for file in base.path.iterdir():
        if file.is_file() and _is_small_file(file.name) and not base_files.is_tokenizer_file(file.name):
            shutil.copyfile(file, target / file.name)
    (target / MODEL_CONFIG).write_text(json.dumps(with_vocab_size(base.config, vocab_size), indent=2) + "\n")
    if base.shards() != [_SINGLE]:
        index = json.loads((base.path / _INDEX).read_bytes())
        totals = index.get("metadata") or {}
        totals |= {
            key: totals[key] + more
            for key, more in (("total_size", added_bytes), ("total_parameters", added_values))
            if key in totals
        }
        (target / _INDEX).write_text(json.dumps(index, indent=2) + "\n")


def with_vocab_size(config: Json, size: int) -> Json:
    """A model that also sees or hears keeps its vocabulary size in `text_config`."""
    if "text_config" in config:
        config = config | {"text_config": config["text_config"] | {"vocab_size": size}}
    sized = [key for key in ("vocab_size", "decoder_vocab_size") if config.get(key)]
    return config | dict.fromkeys(sized or ([] if "text_config" in config else ["vocab_size"]), size)


def _is_small_file(name: str) -> bool:
    is_tokenizers = base_files.is_tokenizer_file(name)
    return is_tokenizers or not (
        "/" in name or name.startswith(".") or _OTHER_WEIGHTS.fullmatch(name) or _STALE.fullmatch(name)
    )


def _check(base: str, names: list[str], configs: Mapping[str, bytes]) -> None:
    if problem := next(_problems(names, configs), None):
        raise InputError(f"{base} can't be adapted: {problem}")


def _problems(names: list[str], configs: Mapping[str, bytes]) -> Iterator[str]:
    if MODEL_CONFIG not in names:
        yield "it has no config.json, so it is not a model. For a tokenizer alone, use `fidelbpe extend`."
    try:
        config, tokenizer = (
            dict(json.loads(configs.get(name, b"{}"))) for name in (MODEL_CONFIG, "tokenizer_config.json")
        )
    except (ValueError, TypeError):
        yield "its config is not valid JSON."
        return
    if config.get("auto_map") or tokenizer.get("auto_map"):
        yield "it needs its own remote code, which fidelbpe never runs."
    if _SINGLE not in names and _INDEX not in names:
        is_pickled = any(name.endswith((".bin", ".pt", ".pth", ".ckpt")) for name in names)
        advice = "If you trust it, load it yourself and call save_pretrained, which writes safetensors."
        yield (
            f"its weights are pickled, and loading them could run code. {advice}"
            if is_pickled
            else "it has no safetensors weights."
        )
    if config.get("quantization_config"):
        yield "it is quantized. Adapt the model that it was made from."
