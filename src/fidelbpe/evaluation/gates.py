"""What a candidate must pass before it becomes the latest release."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from fidelbpe.evaluation import metrics, statistics
from fidelbpe.evaluation.tables import change
from fidelbpe.jsonfile import Json
from fidelbpe.tokenizer import Tokenizer


def reconstruction_failures(candidate: Json, base: Json | None) -> Iterator[str]:
    """A lossless tokenizer gives back every line. An extended one, as many as its base does."""
    for name, figures in candidate["texts"].items():
        needed = base["texts"][name]["reconstruction"] if base else 1
        if figures["reconstruction"] < needed:
            yield (
                f"reconstruction on {name} is {figures['reconstruction']:.2%}, not {needed:.2%}; "
                f"the first failure is {figures['failures'][0]['text']!r}"
            )


def unseen_by_both(sample: pl.DataFrame, *trained_on: pl.Series) -> pl.DataFrame:
    for fingerprints in trained_on:
        sample = sample.filter(~pl.col("document").is_in(fingerprints.implode()))
    return sample


def against_previous(candidate: Tokenizer, previous: Tokenizer, texts: Mapping[str, pl.DataFrame]) -> dict[str, Json]:
    """Both tokenizers on each text, which neither may have trained on."""
    results = {}
    for name, sample in texts.items():
        ours, theirs = (metrics.token_counts(tokenizer, sample["text"]) for tokenizer in (candidate, previous))
        results[name] = {
            "lines": len(sample),
            "tokens": int(ours.sum()),
            "previous_tokens": int(theirs.sum()),
            "difference": statistics.difference(ours, theirs, sample["document"].to_numpy()),
        }
    return results


def regression_failures(compared: Mapping[str, Json], version: str, margin: float) -> Sequence[str]:
    """Past the margin, and not by the luck of a small sample."""
    return [
        f"tokens on {name} are {change(found['difference'])} against {version}, past gates.margin = {margin:g}"
        for name, found in compared.items()
        if found["difference"]["estimate"] > margin and found["difference"]["low"] > 0
    ]
