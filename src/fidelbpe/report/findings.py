"""What a run's figures come to, in sentences."""

from dataclasses import dataclass
from typing import Literal

from fidelbpe.evaluation.metrics import Metrics, Role, Scoreboard, TokenizerMetrics, are_equal_in_size
from fidelbpe.evaluation.statistics import Difference
from fidelbpe.text import language_codes

_SHOWN_DECIMALS = 3  # Of a share, which is shown as 1.2%.
_MOST_LOSERS_NAMED = 4
_MEANINGS = {
    Role.BASELINE: "GPT-2's recipe, trained on the same text with the same weights",
    Role.BASE: "the tokenizer that this one adds to",
    Role.SIBLING: "trained in this run on one language",
    Role.RECIPE: "another recipe, trained on the same text",
    Role.OTHER: "named in evaluate.compare",
}


@dataclass(frozen=True)
class Refusal:
    """Why a candidate was refused, and what can be done about it."""

    reasons: list[str]
    version: str | None  # Of the release that is being served, if there is one.
    changes: list[str]
    mends: list[str]
    overrides: list[str]  # The settings that would lift the gates, such as "gates.regression=false".

    def sections(self) -> list[tuple[str, list[str]]]:
        """Those that have something to say, each under its title."""
        sections = [
            ("Why", self.reasons),
            (f"What changed since {self.version}", self.changes),
            ("How to mend it", self.mends),
        ]
        return [(title, sentences) for title, sentences in sections if sentences]

    def how_to_override(self) -> str:
        additions = " and ".join(f"add --set {override}" for override in self.overrides)
        return f"If the change is meant, use another --name, or {additions}."


@dataclass(frozen=True)
class Wording:
    """A run's result, as the terminal, the Prefect UI, the card and the report all say it."""

    label: str  # What became of the candidate, in a few words.
    headline: str  # The same, in sentences.
    verdict: str  # What its figures come to.
    advice: str  # What to do next.
    refusal: Refusal | None = None


@dataclass(frozen=True)
class Part:
    """Our tokenizer on one language, or on one source or file that has no label."""

    text: str
    language: str | None  # Its name.
    characters_per_token: float
    rival: str | None
    tokens: Difference | None  # Against that rival.

    @property
    def loses(self) -> bool:
        return self.tokens is not None and round(self.tokens.estimate, _SHOWN_DECIMALS) > 0


@dataclass(frozen=True)
class Saving:
    """Our tokenizer against the main rival, on the main text."""

    main_rival: TokenizerMetrics
    tokens: Difference
    is_fair: bool  # A baseline that came out at another size is no fair test.

    @property
    def tone(self) -> Literal["good", "bad", "neutral"]:
        if self.tokens.doubt():
            return "neutral"
        if self.tokens.estimate > 0:
            return "bad"
        return "good" if self.is_fair else "neutral"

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


def parts_worst_first(scoreboard: Scoreboard) -> list[Part]:
    """By their characters per token. There are none if there is only one."""
    if len(scoreboard.parts) < 2:
        return []
    rival = scoreboard.main_rival
    parts = []
    for text in scoreboard.parts:
        if text not in scoreboard.ours.texts:
            continue  # It has no lines.
        lang = scoreboard.languages.get(text)
        difference = rival.texts[text].difference if rival else None
        part = Part(
            text=text,
            language=_language_in_words(lang) if lang else None,
            characters_per_token=scoreboard.ours.texts[text].characters_per_token,
            rival=rival.name if rival else None,
            tokens=difference.tokens if difference else None,
        )
        parts.append(part)
    return sorted(parts, key=lambda part: part.characters_per_token)


def _language_in_words(lang: str) -> str:
    return "text in no known language" if lang == language_codes.UNKNOWN else language_codes.name_of(lang)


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

    sentences += _sentences_on_parts(parts_worst_first(metrics.tokenizers))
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
    doubt = saving.tokens.doubt()
    if doubt:
        sentences.append(f"The gap is {doubt}.")
    return sentences


def _sentences_on_parts(parts: list[Part]) -> list[str]:
    if not parts:
        return []
    worst = parts[0]
    sentences = [f"It serves {_name_of(worst, parts)} worst, at {worst.characters_per_token:.2f} characters per token."]
    losers = [part for part in parts if part.loses]
    losses = [_loss_in_words(part, parts) for part in losers[:_MOST_LOSERS_NAMED]]
    if len(losers) > len(losses):
        losses.append(f"{len(losers) - len(losses):,} more")
    if losses:
        sentences.append(f"It loses to {worst.rival} on {', and on '.join(losses)}.")
    return sentences


def _name_of(part: Part, parts: list[Part]) -> str:
    """Its language's name, with its text's where that is needed to tell it from the others."""
    if part.language is None:
        return part.text
    has_namesake = any(other.language == part.language for other in parts if other is not part)
    return f"the {part.language} of {part.text}" if has_namesake else part.language


def _loss_in_words(part: Part, parts: list[Part]) -> str:
    assert part.tokens, "only a part that was compared can lose"
    remarks = [f"{fewer_or_more(part.tokens.estimate)} tokens"]
    doubt = part.tokens.doubt()
    if doubt:
        remarks.append(doubt)
    return f"{_name_of(part, parts)} ({', '.join(remarks)})"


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
