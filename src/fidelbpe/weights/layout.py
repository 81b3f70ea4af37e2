"""Which of a model's stored tensors have a row for each token, and which settings say how many rows.

Nothing here knows any architecture. The model is built at two vocabulary sizes, and the shapes are compared.
"""

import copy
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from fidelbpe.errors import InputError
from fidelbpe.storage.versioned import Json
from fidelbpe.weights import building
from fidelbpe.weights.building import Kind
from fidelbpe.weights.model_folder import ModelFolder

_Shape = tuple[int, ...]
_Path = tuple[str, ...]  # Of a setting, such as ("text_config", "vocab_size").

# A setting with such a name counts tokens if its value is the number of rows. Others count entities, or kinds of sound.
_SIZE_NAME = re.compile(r"(?!type_)\w*vocab_size|n_words")
# Gemma's second table may have fewer rows than the first, and is looked up by the same ids.
_SECOND_SIZE_NAME = "vocab_size_per_layer_input"
_TRIAL_GROWTH = 1024
# Rows are padded to a power of two between these.
_SMALLEST_MULTIPLE = 8
_LARGEST_MULTIPLE = 128


class TokenAxis(NamedTuple):
    number: int
    extra_rows: int  # How many more it has than the config says. A few models keep a row or two of their own there.


@dataclass(frozen=True)
class Layout:
    kind: Kind
    loading_class: str
    rows: int  # It may be more or fewer than the tokenizer has tokens.
    size_settings: list[_Path]
    axes: dict[str, TokenAxis]  # By the name of each stored tensor that has a row for each token.
    config_with_defaults: Json
    reads_tokens: bool
    fixed_pad_id: int | None  # RoBERTa and its kin count positions from the id of their padding token.

    def multiple(self, *, token_count: int) -> int:
        """What the base's rows were padded to a multiple of, or 1. Its tokenizer has `token_count` tokens."""
        multiple = math.gcd(self.rows, _LARGEST_MULTIPLE)
        is_padded = self.rows > token_count and multiple >= _SMALLEST_MULTIPLE
        return multiple if is_padded else 1


def layout_of(folder: ModelFolder) -> Layout:
    model = building.without_weights(folder.config)
    config_with_defaults = json.loads(model.config.to_json_string(use_diff=False))
    rows = getattr(model.config.get_text_config(), "vocab_size", None)
    size_settings = list(_size_settings(config_with_defaults, rows))
    if not rows or not size_settings:
        raise InputError("The model's config has no vocab_size, so it has no rows for tokens.")

    larger_rows = rows + _TRIAL_GROWTH
    larger_model = building.without_weights(with_rows(folder.config, size_settings, larger_rows))
    shapes = _shapes_of(model)
    loaded_axes = {}
    for name, larger_shape in _shapes_of(larger_model).items():
        for number, (size, larger_size) in enumerate(zip(shapes[name], larger_shape, strict=True)):
            if size != larger_size:
                loaded_axes[name] = TokenAxis(number, extra_rows=larger_size - larger_rows)

    axes = {}
    for name, stored in folder.tensors.items():
        axis = _axis_of_stored(name, stored.shape, shapes=shapes, loaded_axes=loaded_axes, rows=rows)
        if axis:
            axes[name] = axis
    if not axes:
        raise InputError("The model's files hold no tensor with a row for each token.")
    return Layout(
        kind=building.kind_of(model),
        loading_class=building.loading_class(model),
        rows=rows,
        size_settings=size_settings,
        axes=axes,
        config_with_defaults=config_with_defaults,
        reads_tokens=model.main_input_name == "input_ids",
        fixed_pad_id=_fixed_pad_id(model),
    )


def _fixed_pad_id(model: Any) -> int | None:
    for name, module in model.named_modules():
        if "position" in name and getattr(module, "padding_idx", None) is not None:
            return module.padding_idx
    return None


def with_rows(config: Json, size_settings: list[_Path], rows: int) -> Json:
    """A model's config.json for that many rows."""
    config = copy.deepcopy(config)
    for *section_names, name in size_settings:
        section = config
        for section_name in section_names:
            section = section.setdefault(section_name, {})
        section[name] = rows
    return config


def _size_settings(config: Json, rows: int | None, path: _Path = ()) -> Iterator[_Path]:
    for name, value in config.items():
        if isinstance(value, dict):
            yield from _size_settings(value, rows, (*path, name))
        elif (name == _SECOND_SIZE_NAME and value) or (value == rows and _SIZE_NAME.fullmatch(name)):
            yield (*path, name)


def _shapes_of(model: Any) -> dict[str, _Shape]:
    return {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}


def _axis_of_stored(
    name: str, shape: _Shape, *, shapes: Mapping[str, _Shape], loaded_axes: Mapping[str, TokenAxis], rows: int
) -> TokenAxis | None:
    """`shapes` and `loaded_axes` go by the names in the loaded model, and `transformers` may rename a stored tensor.

    So it is taken for a loaded tensor of its shape. Where several have that, the one whose name ends most like its own.
    """
    same_shape = [loaded_name for loaded_name in shapes if shapes[loaded_name] == shape]
    if same_shape:
        likest = max(same_shape, key=lambda other: (_shared_ending(name, other), other in loaded_axes))
        return loaded_axes.get(likest)
    # The model's class doesn't load it, but another may: BertModel's files often have the bias of a head.
    if shape in ((rows,), (1, rows)):
        return TokenAxis(len(shape) - 1, extra_rows=0)
    return None


def _shared_ending(name: str, other_name: str) -> int:
    """How many parts the two names end in together: 2 for "wte.weight" and "transformer.wte.weight"."""
    count = 0
    for part, other_part in zip(reversed(name.split(".")), reversed(other_name.split(".")), strict=False):
        if part != other_part:
            break
        count += 1
    return count
