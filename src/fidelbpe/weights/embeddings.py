"""The tensors of a model that have a row for each token, and the rows that new tokens start from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch

from fidelbpe.errors import InputError
from fidelbpe.extension import stock_loading
from fidelbpe.weights import model_folder
from fidelbpe.weights.model_folder import ModelFolder

Kind = Literal["causal", "masked", "encoder-decoder"]
# A tied matrix is both the input and the output, and counts as `output`.
Role = Literal["input", "output", "bias"]
AUTO_CLASSES: dict[Kind, str] = {
    "causal": "AutoModelForCausalLM",
    "masked": "AutoModelForMaskedLM",
    "encoder-decoder": "AutoModelForSeq2SeqLM",
}
# The noise for a new token that the base reads as unknown, as a share of the spread of the first old rows.
_NOISE_IF_UNKNOWN = 0.3
_ROWS_FOR_SPREAD = 4096


@dataclass(frozen=True)
class EmbeddingLayout:
    """Which of a model's tensors have a row for each token, and what each is for."""

    kind: Kind
    rows: int  # It may be more than the tokenizer has tokens.
    loaded_roles: dict[str, Role]  # By the tensors' names in the loaded model.
    stored_roles: dict[str, Role]  # By their names in the files.
    is_tied: bool

    def stored_names(self, role: Role) -> list[str]:
        return [name for name, stored_role in self.stored_roles.items() if stored_role == role]

    def source_of(self, loaded_name: str) -> str | None:
        """The stored tensor from which a loaded one takes its values, if there is any."""
        for stored_name in self.stored_roles:
            if _is_same_tensor(loaded_name=loaded_name, stored_name=stored_name):
                return stored_name
        # Tensors that are tied to each other are stored once, under one of their names.
        same_role = self.stored_names(self.loaded_roles[loaded_name])
        return same_role[-1] if same_role else None

    @property
    def has_head(self) -> bool:
        """Whether the files hold a head that predicts tokens. Without one there is nothing to calibrate."""
        if not self.stored_names("output"):
            return False
        # An embedding model is built here as a masked one with a tied head. What gives it away is the missing bias.
        if self.kind == "masked" and "bias" in self.loaded_roles.values():
            return bool(self.stored_names("bias"))
        return True


def layout_of(folder: ModelFolder) -> EmbeddingLayout:
    """Build the model twice with no weights, once with one more token, and see which tensors change their shape."""
    transformers = stock_loading.quiet_transformers()
    try:
        config = transformers.AutoConfig.from_pretrained(folder.path, trust_remote_code=False)
        kind = _kind_of(config, transformers)
        rows = config.get_text_config().vocab_size
        larger_settings = model_folder.with_vocab_size(folder.config, rows + 1)
        larger_config = type(config).from_dict(larger_settings)
        auto_class = getattr(transformers, AUTO_CLASSES[kind])
        with torch.device("meta"):
            model = auto_class.from_config(config)
            larger_model = auto_class.from_config(larger_config)
    except (ValueError, KeyError, OSError, AttributeError) as error:
        first_line = str(error).split("\n")[0]
        raise InputError(
            f"transformers can't build this as a causal, masked or encoder-decoder model: {first_line}"
        ) from None

    loaded_roles = _roles_in_model(model, larger_model, rows)
    stored_roles = _roles_in_files(folder, loaded_roles)
    if all(role == "bias" for role in stored_roles.values()):
        raise InputError("The model's files hold no embeddings under the names that transformers expects.")
    is_tied = model.get_output_embeddings().weight is model.get_input_embeddings().weight
    return EmbeddingLayout(kind=kind, rows=rows, loaded_roles=loaded_roles, stored_roles=stored_roles, is_tied=is_tied)


def _kind_of(config: Any, transformers: Any) -> Kind:
    if config.is_encoder_decoder:
        return "encoder-decoder"
    # Some architectures, such as BERT's, come in both kinds, so the name of the saved class decides first.
    for class_name in config.architectures or []:
        if "CausalLM" in class_name or "LMHead" in class_name:
            return "causal"
    if type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        return "masked"
    return "causal"


def _roles_in_model(model: Any, larger_model: Any, rows: int) -> dict[str, Role]:
    """The role of each tensor that has another shape in `larger_model`, which has one more token."""
    head = model.get_output_embeddings().weight
    larger_tensors = larger_model.state_dict()
    roles: dict[str, Role] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        if tensor.shape == larger_tensors[name].shape:
            continue
        if tensor is head:
            roles[name] = "output"
        elif tensor.numel() == rows:  # One number for each token.
            roles[name] = "bias"
        else:
            roles[name] = "input"
    return roles


def _roles_in_files(folder: ModelFolder, loaded_roles: dict[str, Role]) -> dict[str, Role]:
    roles = {}
    for stored_name in folder.shard_of_each_tensor():
        for loaded_name, role in loaded_roles.items():
            if _is_same_tensor(loaded_name=loaded_name, stored_name=stored_name):
                roles[stored_name] = role
    return roles


def _is_same_tensor(*, loaded_name: str, stored_name: str) -> bool:
    """The model's class may add a prefix: GPT-2's `wte.weight` is loaded as `transformer.wte.weight`."""
    return loaded_name == stored_name or loaded_name.endswith(f".{stored_name}")


def mean_of_pieces(old: torch.Tensor, pieces: Sequence[list[int]], *, unknown_id: int | None) -> torch.Tensor:
    """For each new token, the mean of the rows of the old tokens that spell it. `old` is a matrix, or a bias."""
    if _is_bias_in_one_row(old):
        old = old.reshape(-1)
    means = []
    for old_ids in pieces:
        # A token that the base gives no ids for starts from the mean of all rows.
        old_rows = old[old_ids] if old_ids else old
        means.append(old_rows.float().mean(dim=0))
    rows = torch.stack(means)
    is_bias = rows.dim() == 1
    if is_bias:
        return rows

    # Tokens that the base can't spell would all start the same, so noise sets them apart.
    is_unknown = torch.tensor([not old_ids or unknown_id in old_ids for old_ids in pieces])
    spread = old[:_ROWS_FOR_SPREAD].float().std(dim=0)
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(rows.shape, generator=generator) * spread
    rows[is_unknown] += _NOISE_IF_UNKNOWN * noise[is_unknown]
    return rows


def with_new_rows(
    folder: ModelFolder, first_new_id: int, new_rows: Mapping[str, torch.Tensor]
) -> dict[str, torch.Tensor]:
    """The folder's tensors that `new_rows` names, each with its new rows put in."""
    tensors = {}
    for name, rows in new_rows.items():
        old = folder.tensor(name)
        if _is_bias_in_one_row(old):
            flat_bias = _with_rows(old.squeeze(0), first_new_id, rows)
            tensors[name] = flat_bias.unsqueeze(0)
        else:
            tensors[name] = _with_rows(old, first_new_id, rows)
    return tensors


def _with_rows(old: torch.Tensor, first_new_id: int, rows: torch.Tensor) -> torch.Tensor:
    """Some models have spare rows after their last token. New rows fill those, and the tensor grows only if it must."""
    if first_new_id > len(old):
        raise InputError(f"The tokenizer has {first_new_id:,} tokens, and the model has rows for only {len(old):,}.")
    of_old_tokens = old[:first_new_id]
    of_new_tokens = rows.to(old)  # In the old tensor's dtype.
    still_spare = old[first_new_id + len(rows) :]
    return torch.cat([of_old_tokens, of_new_tokens, still_spare])


def _is_bias_in_one_row(tensor: torch.Tensor) -> bool:
    """BART keeps its bias in the shape (1, tokens)."""
    return tensor.shape[0] == 1
