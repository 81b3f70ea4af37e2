"""How much each source counts, and how much of it fits the memory budget."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fidelbpe.bpe.count.counting import Counting
from fidelbpe.config.training import Train

# Bytes of memory that training takes per byte of sampled lines, and per symbol of distinct pieces.
_MEMORY_PER_LINE_BYTE = 20
_MEMORY_PER_SYMBOL = 100


@dataclass(frozen=True)
class Mix:
    """For each source, what one occurrence counts for, and the share of its lines that is sampled."""

    weights: list[float]
    line_rates: list[float]


def mix(asked: Sequence[float], sizes: Sequence[int], settings: Train, counting: Counting | None) -> Mix:
    found = weights(asked, sizes, settings.temperature)
    if not (counting and counting.takes_lines):
        return Mix(found, [1.0] * len(sizes))
    rates = line_rates(found, sizes, settings.memory_gb)
    # A library that is given lines alone takes no weights, so a lighter source gives it fewer.
    return Mix(found, rates if counting.word_pattern else [min(rates) * weight / max(found) for weight in found])


def max_line_bytes(memory_gb: float) -> float:
    return memory_gb * 1e9 / _MEMORY_PER_LINE_BYTE


def max_symbols(memory_gb: float) -> int:
    return int(memory_gb * 1e9 / _MEMORY_PER_SYMBOL)


def weights(asked: Sequence[float], sizes: Sequence[int], temperature: float) -> list[float]:
    """What one occurrence in each source counts for, with the lightest at 1.

    At temperature T, a source's share of the counts goes with its weight times its size to the power 1/T.
    """
    raw = np.array(asked) * np.maximum(sizes, 1) ** (1 / temperature - 1)
    return (raw / raw.min()).round(6).tolist()


def line_rates(weights: Sequence[float], sizes: Sequence[int], memory_gb: float) -> list[float]:
    """The share of each source's lines that fits the budget. It goes with the source's weight, up to all."""
    budget, rates = max_line_bytes(memory_gb), [1.0] * len(sizes)
    weighted = sum(weight * size for weight, size in zip(weights, sizes, strict=True))
    for source in sorted(range(len(sizes)), key=lambda source: -weights[source]):
        if sizes[source]:
            rates[source] = min(1.0, budget * weights[source] / weighted * (1 + 1e-9))
            budget -= rates[source] * sizes[source]
            weighted -= weights[source] * sizes[source]
    return rates
