"""What a candidate must pass before it becomes the latest release."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from fidelbpe.corpus import signatures
from fidelbpe.evaluation import statistics
from fidelbpe.evaluation.tables import change
from fidelbpe.storage.versioned import Json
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


def probe_failures(candidate: Tokenizer, probes: Sequence[str]) -> Sequence[str]:
    return [f"{text!r} is not reconstructed" for text in probes if candidate.decode(candidate.encode(text)) != text]


def unseen_by_both(sample: pl.DataFrame, *trained_on: pl.Series) -> pl.DataFrame:
    """The lines that were not trained on, neither as part of their document nor as part of another."""
    seen, lines = pl.concat(trained_on).implode(), pl.Series(signatures.fingerprints(sample["text"]))
    return sample.filter(~sample["document"].is_in(seen) & ~lines.is_in(seen))


def against_previous(candidate: Tokenizer, previous: Tokenizer, texts: Mapping[str, pl.DataFrame]) -> dict[str, Json]:
    """Both tokenizers on each text, which neither may have trained on."""
    results = {}
    for name, sample in texts.items():
        (ours, lost), (theirs, previous_lost) = (_cost(one, sample["text"]) for one in (candidate, previous))
        results[name] = {
            "lines": len(sample),
            "tokens": int(ours.sum()),
            "previous_tokens": int(theirs.sum()),
            "lost_characters": lost,
            "previous_lost_characters": previous_lost,
            "difference": statistics.difference(ours, theirs, sample["document"].to_numpy()),
        }
    return results


def _cost(tokenizer: Tokenizer, texts: pl.Series) -> tuple[np.ndarray, float]:
    """The tokens in each text, and the share of visible characters that are lost as unknown."""
    batch = tokenizer.encode_batch(texts)
    known = ([number for number in ids if number != tokenizer.unk_id] for ids in batch)
    decoded = pl.Series(map(tokenizer.backend.decode, known), dtype=pl.String)
    kept, total = (int(side.str.count_matches(r"\S").sum()) for side in (decoded, texts))
    return np.array(list(map(len, batch)), np.int64), max(total - kept, 0) / max(total, 1)


def loss_failures(compared: Mapping[str, Json], version: str, margin: float) -> Sequence[str]:
    """Losing text saves tokens, so their count alone would take it for a gain."""
    return [
        f"{found['lost_characters']:.1%} of the characters of {name} are unknown, against "
        f"{found['previous_lost_characters']:.1%} with {version}, past gates.margin = {margin:g}"
        for name, found in compared.items()
        if found["lost_characters"] - found["previous_lost_characters"] > margin
    ]


def regression_failures(compared: Mapping[str, Json], version: str, margin: float) -> Sequence[str]:
    """Past the margin, and not by the luck of a small sample."""
    return [
        f"tokens on {name} are {change(found['difference'])} against {version}, past gates.margin = {margin:g}"
        for name, found in compared.items()
        if found["difference"]["estimate"] > margin and found["difference"]["low"] > 0
    ]
