"""A small transformer, trained on a stream of token ids. `language_model.py` compares tokenizers with it."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_HEAD_WIDTH = 32
_INITIAL_SPREAD = 0.02
_ROTARY_BASE = 1000
_WARM_UP_SHARE = 0.05
_TABLE_RATE = 0.02
_LAYER_RATE = 0.01
_MOMENTUM = 0.95
# Five steps with these factors bring a matrix's singular values near 1. They are those of Muon, by Jordan et al.
_ORTHOGONALIZING_FACTORS = (3.4445, -4.775, 2.0315)
_ORTHOGONALIZING_STEPS = 5
# On a CPU, the logits of this many tokens stay in the cache, which halves the time of a step.
_TOKENS_AT_ONCE_ON_CPU = 256


@dataclass(frozen=True)
class Size:
    vocab_size: int
    layers: int
    width: int
    context: int
    rows: int  # In a step.
    steps: int


class _Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_inputs = nn.Linear(width, 3 * width, bias=False)
        self.attention_output = nn.Linear(width, width, bias=False)
        self.widening = nn.Linear(width, 4 * width, bias=False)
        self.narrowing = nn.Linear(4 * width, width, bias=False)
        for layer in (self.attention_inputs, self.widening):
            nn.init.normal_(layer.weight, std=_INITIAL_SPREAD)
        for layer in (self.attention_output, self.narrowing):
            nn.init.zeros_(layer.weight)

    def forward(self, states: Tensor) -> Tensor:
        rows, length, width = states.shape
        inputs = self.attention_inputs(functional.layer_norm(states, [width]))
        queries, keys, values = inputs.view(rows, length, 3, -1, _HEAD_WIDTH).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(_rotated(queries), _rotated(keys), values, is_causal=True)
        states = states + self.attention_output(attended.transpose(1, 2).reshape(rows, length, width))
        wide = self.widening(functional.layer_norm(states, [width]))
        return states + self.narrowing(functional.gelu(wide))


def _rotated(heads: Tensor) -> Tensor:
    """Normalized, and turned by an angle that grows with the position."""
    positions = torch.arange(heads.shape[-2], device=heads.device)
    speeds = _ROTARY_BASE ** -torch.linspace(0, 1, _HEAD_WIDTH // 2, device=heads.device)
    angles = torch.outer(positions, speeds)
    first, second = functional.rms_norm(heads, [_HEAD_WIDTH]).chunk(2, dim=-1)
    return torch.cat([first * angles.cos() - second * angles.sin(), first * angles.sin() + second * angles.cos()], -1)


class Model(nn.Module):
    """Its head is its table of embeddings. Calling it gives the states that go into the head, one for each token."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.tokens = nn.Embedding(size.vocab_size, size.width)
        nn.init.normal_(self.tokens.weight, std=_INITIAL_SPREAD)
        self.layers = nn.Sequential(*(_Layer(size.width) for _ in range(size.layers)))
        self.last_norm = nn.LayerNorm(size.width)

    def forward(self, ids: Tensor) -> Tensor:
        return self.last_norm(self.layers(self.tokens(ids))).flatten(0, 1)


def trained(ids: np.ndarray, size: Size, *, seed: int, device: str) -> Model:
    """AdamW trains the embeddings, and Muon the layers, which then learn far more in so few steps."""
    torch.manual_seed(seed)
    if device == "cuda":
        torch.set_float32_matmul_precision("high")  # This lets it use the tensor cores.
    model = Model(size).to(device)
    outer_weights = [model.tokens.weight, *model.last_norm.parameters()]
    optimizer = torch.optim.AdamW(outer_weights, betas=(0.9, 0.99), weight_decay=0.1, fused=True)
    momenta = {weights: torch.zeros_like(weights) for weights in model.layers.parameters()}
    rows = _as_rows(ids, size.context).to(device)
    passes = math.ceil(size.steps * size.rows / len(rows))
    order = torch.cat([torch.randperm(len(rows)) for _ in range(passes)])

    for step in range(size.steps):
        warming = (step + 1) / (_WARM_UP_SHARE * size.steps)
        cooling = 1 - step / size.steps
        optimizer.param_groups[0]["lr"] = _TABLE_RATE * min(warming, cooling)
        batch = rows[order[step * size.rows : (step + 1) * size.rows]]
        model.zero_grad()
        _add_gradients(model, batch)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        for weights, momentum in momenta.items():
            _muon_step(weights, momentum, rate=_LAYER_RATE * min(warming, cooling))
    return model


@torch.no_grad()
def _muon_step(weights: Tensor, momentum: Tensor, *, rate: float) -> None:
    """PyTorch's own Muon works in bfloat16, which most CPUs do slowly."""
    momentum.lerp_(weights.grad, 1 - _MOMENTUM)
    direction = weights.grad.lerp(momentum, _MOMENTUM)
    rows, columns = weights.shape
    wide = direction.T if rows > columns else direction
    wide = wide / (wide.norm() + 1e-7)
    first, second, third = _ORTHOGONALIZING_FACTORS
    for _ in range(_ORTHOGONALIZING_STEPS):
        square = wide @ wide.T
        wide = first * wide + (second * square + third * square @ square) @ wide
    weights -= rate * math.sqrt(max(rows / columns, 1)) * (wide.T if rows > columns else wide)


@torch.no_grad()
def _head_gradients(states: Tensor, table: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Those of the mean cross-entropy, for the states and for the table. Autograd would hold all the logits at once."""
    for_states = torch.empty_like(states)
    for_table = torch.zeros_like(table)
    at_once = len(states) if states.is_cuda else _TOKENS_AT_ONCE_ON_CPU
    for start in range(0, len(states), at_once):
        part = slice(start, start + at_once)
        errors = (states[part] @ table.T).softmax(dim=1)
        errors[torch.arange(len(errors)), targets[part]] -= 1
        for_states[part] = errors @ table
        for_table.addmm_(errors.T, states[part])
    return for_states / len(states), for_table / len(states)


def _add_gradients(model: Model, batch: Tensor) -> None:
    states = model(batch[:, :-1])
    table = model.tokens.weight
    for_states, for_table = _head_gradients(states, table, targets=batch[:, 1:].flatten())
    table.grad = for_table
    states.backward(for_states)


@torch.no_grad()
def bits(model: Model, ids: np.ndarray, size: Size) -> float:
    """What the model needs for every id but the first."""
    padding = -(len(ids) - 1) % size.context
    rows = _as_rows(np.pad(ids, (0, padding), constant_values=-1), size.context).to(model.tokens.weight.device)
    nats = 0.0
    for batch in rows.split(size.rows):
        logits = model(batch[:, :-1].clamp(min=0)) @ model.tokens.weight.T
        nats += functional.cross_entropy(logits, batch[:, 1:].flatten(), ignore_index=-1, reduction="sum").item()
    return nats / math.log(2)


def _as_rows(ids: np.ndarray, context: int) -> Tensor:
    """Each row ends with the id that starts the next, so every id is predicted once."""
    return torch.from_numpy(ids.astype(np.int64)).unfold(0, context + 1, context)
