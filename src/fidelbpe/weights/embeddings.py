"""The tensors of a model that have a row for each token, and the rows that new tokens start from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch

from fidelbpe.errors import InputError
from fidelbpe.extension import stock_loading
from fidelbpe.weights import checkpoint_files
from fidelbpe.weights.checkpoint_files import ModelFolder

Kind = Literal["causal", "masked", "encoder-decoder"]
# A tied matrix is both the input and the output, and counts as `output`.
Role = Literal["input", "output", "bias"]
AUTO_CLASSES: dict[Kind, str] = {
    "causal": "AutoModelForCausalLM",
    "masked": "AutoModelForMaskedLM",
    "encoder-decoder": "AutoModelForSeq2SeqLM",
}
# Tokens that the base has no pieces for would otherwise all start the same.
_NOISE_IF_UNKNOWN = 0.3


@dataclass(frozen=True)
class Layout:
    kind: Kind
    rows: int
    roles: dict[str, Role]  # By the tensors' names in the loaded model.
    stored: dict[str, Role]  # By their names in the files.
    is_tied: bool
    has_head: bool  # Without one, as in an embedding model, there is nothing to calibrate.


def layout_of(folder: ModelFolder) -> Layout:
    """Build the model twice with no weights, and see which tensors change with the vocabulary's size."""
    transformers = stock_loading.quiet_transformers()
    try:
        config = transformers.AutoConfig.from_pretrained(folder.path, trust_remote_code=False)
        kind, rows = _kind_of(config, transformers), config.get_text_config().vocab_size
        larger = type(config).from_dict(checkpoint_files.with_vocab_size(folder.config, rows + 1))
        with torch.device("meta"):
            model, other = (getattr(transformers, AUTO_CLASSES[kind]).from_config(one) for one in (config, larger))
    except (ValueError, KeyError, OSError, AttributeError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"transformers can't build this as a causal, masked or encoder-decoder model: {reason}"
        ) from None
    tensors, other_tensors = model.state_dict(keep_vars=True), other.state_dict()
    head = model.get_output_embeddings().weight
    roles: dict[str, Role] = {
        name: "output" if tensor is head else "bias" if tensor.numel() == rows else "input"
        for name, tensor in tensors.items()
        if tensor.shape != other_tensors[name].shape
    }
    # A checkpoint may lack the prefix that the model's class adds.
    stored = {key: role for key in folder.shapes() for name, role in roles.items() if f".{name}".endswith(f".{key}")}
    is_tied = head is model.get_input_embeddings().weight
    if not {"input", "output"} & set(stored.values()):
        raise InputError("The model's files hold no embeddings under the names that transformers expects.")
    has_head = "output" in stored.values() and (
        "bias" in stored.values() or kind != "masked" or "bias" not in roles.values()
    )
    return Layout(kind, rows, roles, stored, is_tied, has_head)


def mean_of_pieces(old: torch.Tensor, pieces: Sequence[Sequence[int]], unknown: int | None) -> torch.Tensor:
    """For each new token, the mean of the rows of the old tokens that spell it. `old` is a matrix, or a bias."""
    old = old.reshape(-1) if old.shape[0] == 1 else old
    rows = torch.stack([old[list(some)].float().mean(0) if some else old.float().mean(0) for some in pieces])
    if rows.dim() == 1:
        return rows
    is_unknown = torch.tensor([unknown in some or not some for some in pieces])
    noise = torch.randn(rows.shape, generator=torch.Generator().manual_seed(0)) * old[:4096].float().std(0).cpu()
    return rows + (_NOISE_IF_UNKNOWN * noise * is_unknown[:, None]).to(rows.device)


def with_rows(old: torch.Tensor, first: int, rows: torch.Tensor) -> torch.Tensor:
    """The tensor with these rows from `first` on. They take the place of any spare rows before it grows."""
    if old.shape[0] == 1:
        return with_rows(old[0], first, rows)[None]
    if first > len(old):
        raise InputError(f"The tokenizer has {first:,} tokens, and the model has rows for only {len(old):,}.")
    return torch.cat([old[:first], rows.to(old), old[first + len(rows) :]])


def stored_tensors(folder: ModelFolder, first: int, new_rows: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: with_rows(folder.tensor(name), first, rows) for name, rows in new_rows.items()}


def _kind_of(config: Any, transformers: Any) -> Kind:
    if config.is_encoder_decoder:
        return "encoder-decoder"
    is_named_causal = any("CausalLM" in name or "LMHead" in name for name in config.architectures or [])
    is_masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not is_named_causal
    return "masked" if is_masked else "causal"
