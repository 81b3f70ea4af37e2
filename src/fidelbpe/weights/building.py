"""Building and loading a model with `transformers`, in the class that it was saved from."""

import json
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

from fidelbpe.errors import InputError
from fidelbpe.extension import stock_loading
from fidelbpe.extension.base_files import MODEL_CONFIG
from fidelbpe.storage.versioned import Json

# An *encoder* is any model with no head that predicts tokens, such as a sentence encoder or a classifier.
Kind = Literal["causal", "masked", "encoder-decoder", "encoder"]
# The Auto classes that a card may name, each with the table of the classes that it loads.
_AUTO_CLASSES = {
    "AutoModelForSeq2SeqLM": "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING",
    "AutoModelForMaskedLM": "MODEL_FOR_MASKED_LM_MAPPING",
    "AutoModelForCausalLM": "MODEL_FOR_CAUSAL_LM_MAPPING",
    "AutoModelForImageTextToText": "MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING",
    "AutoModel": "MODEL_MAPPING",
    "AutoModelForSequenceClassification": "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING",
    "AutoModelForTokenClassification": "MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING",
    "AutoModelForQuestionAnswering": "MODEL_FOR_QUESTION_ANSWERING_MAPPING",
}
# Every model has this kind of attention. The kind that a config asks for may need a GPU, or code from the Hub.
_ATTENTION = "eager"


@dataclass(frozen=True)
class Loaded:
    model: Any
    kind: Kind
    problems: set[str]  # Such as "lm_head.weight is missing".


def config_of(settings: Json) -> Any:
    """The content of a config.json as `transformers` reads it. It decodes some values only from a file."""
    transformers = stock_loading.quiet_transformers()
    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as folder:
        Path(folder, MODEL_CONFIG).write_text(json.dumps(settings))
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False, attn_implementation=_ATTENTION)


def without_weights(settings: Json) -> Any:
    """The model with shapes alone, which takes no memory."""
    try:
        with warnings.catch_warnings(action="ignore"):
            config = config_of(settings)
            with torch.device("meta"):
                return _class_of(config)(config)
    except Exception as error:  # It raises a dozen types.
        raise InputError(f"transformers can't build this model: {first_line(error)}") from None


def first_line(error: Exception) -> str:
    line, _, _ = str(error).strip().partition("\n")
    return line.rstrip(".") or type(error).__name__


def _class_of(config: Any) -> Any:
    transformers = stock_loading.quiet_transformers()
    for name in config.architectures or []:
        if hasattr(transformers, name):
            return getattr(transformers, name)
    for table_name in _AUTO_CLASSES.values():
        table = getattr(transformers, table_name)
        if type(config) in table:
            return table[type(config)]
    raise ValueError(f"it has no class for the type {config.model_type}")


def loading_class(model: Any) -> str:
    """The name of an Auto class that gives this very class of model, or else the class's own name."""
    transformers = stock_loading.quiet_transformers()
    for auto_class, table_name in _AUTO_CLASSES.items():
        if getattr(transformers, table_name).get(type(model.config), None) is type(model):
            return auto_class
    return type(model).__name__


def kind_of(model: Any) -> Kind:
    if model.get_output_embeddings() is None:
        return "encoder"
    if model.config.is_encoder_decoder:
        return "encoder-decoder"
    return "causal" if model.can_generate() else "masked"


def load(path: Path, *, to_run: bool) -> Loaded:
    """Unless it is `to_run`, the weights are matched with the model and not read, so any size of model fits."""
    transformers = stock_loading.quiet_transformers()
    config = config_of(json.loads((path / MODEL_CONFIG).read_bytes()))
    accelerator = torch.accelerator.current_accelerator(check_available=True) if to_run else None
    is_on_cpu = to_run and accelerator is None
    model_class = _class_of(config)
    # An empty one keeps the model's own generation config from having a say.
    generation = {"generation_config": transformers.GenerationConfig()} if model_class.can_generate() else {}
    with warnings.catch_warnings(action="ignore"):
        model, report = model_class.from_pretrained(
            path,
            config=config,
            dtype=torch.float32 if is_on_cpu else "auto",  # Most CPUs are slow in half precision.
            device_map=None if to_run else "meta",
            use_safetensors=True,
            ignore_mismatched_sizes=True,  # They are reported below.
            output_loading_info=True,
            **generation,
        )

    problems = {f"{name} is missing" for name in report["missing_keys"]}
    problems |= {f"{name} has the wrong shape" for name, *_shapes in report["mismatched_keys"]}
    # A head that is not in the files starts at random, and so predicts nothing.
    lacks_head = any(not name.startswith(f"{model.base_model_prefix}.") for name in report["missing_keys"])
    kind = "encoder" if lacks_head else kind_of(model)
    if accelerator:
        model = model.to(accelerator)
    return Loaded(model.eval(), kind, problems)
