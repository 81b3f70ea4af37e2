"""How much each source counts, and how much of it fits the memory budget."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fidelbpe.bpe.count.counts import Counting
from fidelbpe.config.training import Train

_BYTES_PER_GB = 1e9
# Bytes of memory that training takes per byte of sampled lines, and per symbol of distinct pieces.
_MEMORY_PER_LINE_BYTE = 20
_MEMORY_PER_SYMBOL = 100
# Keeps a source that just fits from getting a rate a hair under 1 by a rounding error.
_ROUNDING_MARGIN = 1 + 1e-9


@dataclass(frozen=True)
class Mix:
    """For each source, what one occurrence counts for, and the share of its lines that is sampled."""

    weights: list[float]
    line_rates: list[float]


def mix(asked: Sequence[float], sizes: Sequence[int], settings: Train, counting: Counting | None) -> Mix:
    """For each source, `asked` has its weight in the config, and `sizes` has its bytes of training text."""
    weights = tempered_weights(asked, sizes=sizes, temperature=settings.temperature)
    if counting is None or not counting.takes_lines:
        return Mix(weights, line_rates=[1.0] * len(sizes))
    rates = line_rates(weights, sizes=sizes, memory_gb=settings.memory_gb)
    if not counting.word_pattern:
        # Another library will train on the lines alone. It takes no weights, so a lighter source gives it fewer lines.
        highest_rate = max(rates)
        rates = [highest_rate * weight / max(weights) for weight in weights]
    return Mix(weights, line_rates=rates)


def tempered_weights(asked: Sequence[float], *, sizes: Sequence[int], temperature: float) -> list[float]:
    """What one occurrence in each source counts for, with the lightest at 1.

    At temperature T, a source's share of the counts goes with its weight times its size to the power 1/T.
    """
    # A source's own counts already go with its size, hence the - 1.
    size_factors = np.maximum(sizes, 1) ** (1 / temperature - 1)
    weights = np.array(asked) * size_factors
    relative_weights = weights / weights.min()
    return relative_weights.round(decimals=6).tolist()


def line_rates(weights: Sequence[float], *, sizes: Sequence[int], memory_gb: float) -> list[float]:
    """The share of each source's lines that fits the budget. Twice the weight gets twice the share, up to 1."""
    bytes_left = max_line_bytes(memory_gb)
    weighted_size_left = sum(weight * size for weight, size in zip(weights, sizes, strict=True))
    rates = [1.0] * len(sizes)
    # A heavy source may fit whole, and what it leaves of its share then goes to the lighter ones.
    heaviest_first = sorted(range(len(sizes)), key=lambda source: -weights[source])
    for source in heaviest_first:
        weight = weights[source]
        size = sizes[source]
        if size == 0:
            continue
        fair_rate = bytes_left * weight / weighted_size_left
        rates[source] = min(1.0, fair_rate * _ROUNDING_MARGIN)
        bytes_left -= rates[source] * size
        weighted_size_left -= weight * size
    return rates


def max_line_bytes(memory_gb: float) -> float:
    """How many bytes of lines fit the budget."""
    return memory_gb * _BYTES_PER_GB / _MEMORY_PER_LINE_BYTE


def max_symbols(memory_gb: float) -> int:
    """How many symbols of distinct words fit the budget."""
    return int(memory_gb * _BYTES_PER_GB / _MEMORY_PER_SYMBOL)
