"""What a candidate must pass before it becomes the latest release. Each gate gives its failures in words."""

from collections.abc import Iterator, Mapping, Sequence

from fidelbpe.evaluation.statistics import change
from fidelbpe.storage.versioned import Json
from fidelbpe.text.bytelevel import readable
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


def lossy_failures(candidate: Tokenizer, earlier: Tokenizer, version: str, probes: Sequence[str]) -> Iterator[str]:
    """Losing text saves tokens, so their count alone would take it for a gain."""
    if not probe_failures(earlier, probes) and (failures := probe_failures(candidate, probes)):
        yield f"{version} is lossless and this tokenizer is lossy: {failures[0]}"


def id_failures(candidate: Tokenizer, earlier: Tokenizer, version: str) -> Iterator[str]:
    old, new = earlier.backend, candidate.backend
    changed = [number for number in range(old.size) if old.spelling(number) != new.spelling(number)]
    if changed:
        yield (
            f"{len(changed):,} of the {old.size:,} ids of {version} change their meaning, against gates.keep_ids; "
            f"the first is {changed[0]}, [{readable(old.token(changed[0]))}]"
        )


def regression_failures(compared: Mapping[str, Json], version: str, margin: float) -> Iterator[str]:
    for name, found in compared.items():
        if found["lost_characters"] - found["previous_lost_characters"] > margin:
            yield (
                f"{found['lost_characters']:.1%} of the characters of {name} are unknown, against "
                f"{found['previous_lost_characters']:.1%} with {version}, past gates.margin = {margin:g}"
            )
        if shortfall(found) > margin:
            allowed = f" and an allowance of {found['allowance']:.1%}" if found["allowance"] >= 0.0005 else ""
            limit = f"gates.margin = {margin:g}{allowed}"
            yield f"tokens on {name} are {change(found['difference'])} against {version}, past {limit}"


def shortfall(found: Json) -> float:
    """By how much the candidate is worse on one text, or 0 if that may be the luck of a small sample."""
    difference, allowance = found["difference"], found["allowance"]
    return difference["estimate"] - allowance if difference["low"] > allowance else 0


def gain(compared: Sequence[Json]) -> float:
    """The share of tokens that the candidate saves on these texts together."""
    return 1 - sum(found["tokens"] for found in compared) / max(sum(found["previous_tokens"] for found in compared), 1)
