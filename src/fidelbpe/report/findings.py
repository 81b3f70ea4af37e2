"""What a run's figures come to, in sentences."""

from dataclasses import dataclass
from typing import Literal

from fidelbpe.evaluation.metrics import Metrics, Role, TokenizerMetrics, are_equal_in_size
from fidelbpe.evaluation.statistics import Difference

_MEANINGS = {
    Role.BASELINE: "GPT-2's recipe, trained on the same text with the same weights",
    Role.BASE: "the tokenizer that this one adds to",
    Role.SIBLING: "trained in this run on one language",
    Role.RECIPE: "another recipe, trained on the same text",
    Role.OTHER: "named in evaluate.compare",
}


@dataclass(frozen=True)
class Wording:
    """A run's result, as the terminal, the Prefect UI, the card and the report all say it."""

    headline: str  # What became of the candidate.
    verdict: str  # What its figures come to.
    advice: str  # What to do next.


@dataclass(frozen=True)
class Saving:
    """Our tokenizer against the main rival, on the main text."""

    main_rival: TokenizerMetrics
    tokens: Difference
    is_fair: bool  # A baseline that came out at another size is no fair test.

    @property
    def tone(self) -> Literal["good", "bad", "neutral"]:
        surely_needs_more = self.tokens.low > 0
        surely_needs_fewer = self.tokens.high < 0
        if surely_needs_more:
            return "bad"
        if surely_needs_fewer and self.is_fair:
            return "good"
        return "neutral"

    @property
    def in_words(self) -> str:
        return f"{fewer_or_more(self.tokens.estimate)} tokens than {self.main_rival.name}"


def fewer_or_more(change: float) -> str:
    direction = "more" if change > 0 else "fewer"
    return f"{abs(change):.1%} {direction}"


def saving_of(metrics: Metrics) -> Saving | None:
    main_rival = metrics.tokenizers.main_rival
    if main_rival is None:
        return None
    difference = main_rival.texts[metrics.ours.main_text].difference
    assert difference, "every tokenizer but ours is compared with ours"
    is_fair = True
    if main_rival.role == Role.BASELINE:
        is_fair = are_equal_in_size(metrics.ours.vocab_size, main_rival.vocab_size)
    return Saving(main_rival, tokens=difference.tokens, is_fair=is_fair)


def caption(metrics: Metrics) -> str:
    """A few words, for a list of runs."""
    ours = metrics.ours
    characters_per_token = ours.texts[ours.main_text].characters_per_token
    words = f"{ours.vocab_size:,} tokens, {characters_per_token:.2f} characters per token"
    saving = saving_of(metrics)
    return f"{words}, {saving.in_words}" if saving else words


def verdict(metrics: Metrics) -> str:
    ours = metrics.ours
    text_name = ours.main_text
    characters_per_token = ours.texts[text_name].characters_per_token
    # A name such as "news held-out" needs a noun after it.
    subject = f"{text_name} text" if text_name.endswith("held-out") else text_name
    sentences = [f"On {subject}, a token holds {characters_per_token:.2f} characters."]

    saving = saving_of(metrics)
    if saving:
        sentences += _sentences_on_saving(saving)
    else:
        sentences.append("No baseline was trained to compare it with.")

    if ours.rare_tokens:
        sentences.append(_sentence_on_rare_tokens(ours, saving))
    return " ".join(sentences)


def _sentences_on_saving(saving: Saving) -> list[str]:
    main_rival = saving.main_rival
    if main_rival.role == Role.BASELINE and saving.is_fair:
        sentences = [f"It needs {saving.in_words} of the same size, trained on the same text."]
    else:
        sentences = [f"It needs {saving.in_words}."]
    if not saving.is_fair:
        sentences.append(
            f"That is no fair test, since this text gave {main_rival.name} only {main_rival.vocab_size:,} tokens."
        )
    if saving.tokens.low <= 0 <= saving.tokens.high:
        sentences.append("The gap is within chance.")
    return sentences


def _sentence_on_rare_tokens(ours: TokenizerMetrics, saving: Saving | None) -> str:
    """They are what to weigh against the saving."""
    if saving and saving.main_rival.rare_tokens is not None:
        return f"It has {ours.rare_tokens:,} rare tokens (against {saving.main_rival.rare_tokens:,})."
    return f"It has {ours.rare_tokens:,} rare tokens."


def advice(metrics: Metrics) -> str:
    """What to do next with a tokenizer that passed its gates."""
    rare_tokens = metrics.ours.rare_tokens or 0
    if rare_tokens > metrics.ours.vocab_size / 4:
        return (
            "Over a quarter of its tokens are rare, which a model can hardly learn. Add text, or ask for fewer tokens."
        )
    saving = saving_of(metrics)
    if saving and saving.tone == "bad":
        return "Try a larger vocabulary or more text, or use recipe gpt2."
    if metrics.doubtful_tokens:
        return "Read its doubtful tokens before you train a model on it. train.forbid keeps any kind out."
    return "Try your own sentences on it, and then use it."


def compared_with(metrics: Metrics) -> list[tuple[str, str]]:
    """Each other tokenizer's name, and what it is."""
    meanings = []
    for rival in metrics.tokenizers.rivals:
        meanings.append((rival.name, f"{_MEANINGS[rival.role]}, with {rival.vocab_size:,} tokens"))
    if metrics.previous:
        meanings.append((metrics.previous.version, "the release that was being served"))
    return meanings
