"""What a run's figures come to, in sentences. The terminal, the card, the report and the Prefect UI all say these."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from fidelbpe.report import tables
from fidelbpe.storage.versioned import Json

Tone = Literal["good", "bad", "neutral"]
_ROLES = {
    "baseline": "GPT-2's recipe, trained on the same text",
    "base": "the tokenizer that this one adds to",
    "sibling": "trained in this run on one language",
    "other": "named in evaluate.compare",
}
# Sizes closer than this are equal for the purpose of counting tokens.
SIZE_TOLERANCE = 0.005


class Saving(NamedTuple):
    share: float  # Of the reference's tokens. Below zero, this tokenizer needs more.
    against: str
    tone: Tone


def main_text(metrics: Json) -> tuple[str, Json]:
    """The text that the headline figures are for, and this tokenizer's figures on it."""
    return next(iter(metrics["tokenizers"][0]["texts"].items()))


def saving(metrics: Json) -> Saving | None:
    reference = tables.reference_of(metrics["tokenizers"])
    if not reference:
        return None
    difference = reference["texts"][main_text(metrics)[0]]["difference"]["tokens"]
    is_fair = reference["role"] != "baseline" or _are_equal_in_size(metrics["tokenizers"][0], reference)
    tone: Tone = "bad" if difference["low"] > 0 else "good" if difference["high"] < 0 and is_fair else "neutral"
    return Saving(-difference["estimate"], reference["name"], tone)


def headline(metrics: Json) -> str:
    """A few words, for a list of runs."""
    size, found = metrics["tokenizers"][0]["vocab_size"], saving(metrics)
    against = f", {tables.fewer_or_more(-found.share)} tokens than {found.against}" if found else ""
    return f"{size:,} tokens, {main_text(metrics)[1]['characters_per_token']:.2f} characters per token{against}"


def verdict(metrics: Json) -> str:
    (text, figures), found = main_text(metrics), saving(metrics)
    opening = f"On {text} text" if text.endswith("held-out") else f"On {text}"
    density = f"{opening}, a token holds {figures['characters_per_token']:.2f} characters"
    reference = tables.reference_of(metrics["tokenizers"])
    if not (found and reference):
        return f"{density}. No baseline was trained to compare it with."
    claim = f"{density}. It needs {tables.fewer_or_more(-found.share)} tokens than {found.against}"
    if reference["role"] != "baseline":
        ending = "."
    elif _are_equal_in_size(metrics["tokenizers"][0], reference):
        ending = " of the same size, trained on the same text."
    else:
        ending = (
            f". That is no fair test, since this text gave {found.against} only {reference['vocab_size']:,} tokens."
        )
    difference = reference["texts"][text]["difference"]["tokens"]
    return claim + ending + (" The gap is within chance." if difference["low"] <= 0 <= difference["high"] else "")


def costs(metrics: Json) -> str | None:
    found = list(_costs(metrics))
    return f"It has {' and '.join(found)}." if found else None


def advice(metrics: Json) -> str:
    """What to do next."""
    ours, found = metrics["tokenizers"][0], saving(metrics)
    if metrics["gate_failures"]:
        return "Look at the failed gates below. If the change is meant, publish it under another name."
    if (ours.get("rare_tokens") or 0) > ours["vocab_size"] / 4:
        return (
            "Over a quarter of its tokens are rare, which a model can hardly learn. Add text, or ask for fewer tokens."
        )
    if found and found.tone == "bad":
        return "Try a larger vocabulary or more text, or use recipe gpt2."
    if metrics.get("doubtful_tokens"):
        return "Read its doubtful tokens before you train a model on it. train.forbid keeps any kind out."
    return "Try your own sentences on it, and then use it."


def compared_with(metrics: Json) -> list[tuple[str, str]]:
    """Each other tokenizer's name, and what it is."""
    others = [
        (one["name"], f"{_ROLES[one['role']]}, with {one['vocab_size']:,} tokens")
        for one in tables.rivals(metrics["tokenizers"])[1:]
    ]
    previous = metrics.get("previous")
    return [*others, *([(previous["version"], "the release that was being served")] if previous else [])]


def _costs(metrics: Json) -> Iterator[str]:
    ours, reference = metrics["tokenizers"][0], tables.reference_of(metrics["tokenizers"])
    if ours.get("rare_tokens"):
        theirs = reference and reference.get("rare_tokens")
        yield f"{ours['rare_tokens']:,} rare tokens" + ("" if theirs is None else f" (against {theirs:,})")
    bits = reference and reference["texts"][main_text(metrics)[0]]["difference"].get("bits")
    if bits:
        yield f"{tables.fewer_or_more(bits['estimate'])} bigram bits per byte"


def _are_equal_in_size(one: Json, other: Json) -> bool:
    return abs(one["vocab_size"] / other["vocab_size"] - 1) <= SIZE_TOLERANCE
