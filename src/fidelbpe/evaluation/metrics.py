"""A run's figures, from the task that measures them to the page that shows them.

The fields are the keys of training_metrics.json and of `--json`, so their names and their order are a promise.
"""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Literal

from fidelbpe.corpus.audit import SourceAudit
from fidelbpe.evaluation.statistics import Difference
from fidelbpe.storage.versioned import Json
from fidelbpe.text import language_codes
from fidelbpe.tokenizer.stored import DoubtfulTokens

# Vocabulary sizes closer than this are equal for the purpose of counting tokens.
SIZE_TOLERANCE = 0.005


class Role(StrEnum):
    """Why a tokenizer is measured."""

    CANDIDATE = "candidate"  # The one that this run may publish.
    BASELINE = "baseline"  # GPT-2's recipe, trained on the same text.
    BASE = "base"  # The one that the candidate adds to.
    SIBLING = "sibling"  # Trained in this run on one language.
    SIZE = "size"  # The candidate's recipe at another size.
    RECIPE = "recipe"  # Another recipe, trained in this run.
    OTHER = "other"  # Named by the user.


@dataclass(frozen=True)
class RoundTripFailure:
    text: str
    decoded: str


@dataclass(frozen=True)
class Differences:
    """What our tokenizer needs on a text, against what another needs."""

    tokens: Difference
    bits: Difference | None = None  # None if the text is too short for a bigram model.


@dataclass(frozen=True)
class TextMetrics:
    """One tokenizer on one text."""

    lines: int
    bytes: int
    tokens: int
    reconstruction: float  # The share of lines that decode to themselves.
    failures: list[RoundTripFailure]
    characters_per_token: float
    bytes_per_token: float
    tokens_per_word: float
    unknown_rate: float
    partial_character_share: float
    vocabulary_used: float
    renyi_efficiency: float
    bigram_bits_per_byte: float | None
    difference: Differences | None = None  # Ours against this tokenizer, so None for ours.
    cost_against_reference: float | None = None  # Only for a translation of `evaluate.reference`.

    def to_json(self) -> Json:
        """The figures that don't apply are left out."""
        document = asdict(self)
        if self.difference is None:
            del document["difference"]
        elif self.difference.bits is None:
            del document["difference"]["bits"]
        if self.cost_against_reference is None:
            del document["cost_against_reference"]
        return document


@dataclass(frozen=True)
class TokenizerMetrics:
    name: str
    role: Role
    rare_tokens: int | None  # Known if it was trained in this run.
    vocab_size: int
    ethiopic_coverage: float
    unreachable_tokens: int | None
    texts: dict[str, TextMetrics]  # The figures on each text, by the text's name.

    @property
    def main_text(self) -> str:
        """The name of the text that the headline figures are for.

        That is the first view of `samples.layout`, which is all held-out text if there are several subsets.
        """
        return next(iter(self.texts))

    def to_json(self) -> Json:
        figures_as_json = {name: figures.to_json() for name, figures in self.texts.items()}
        return asdict(self) | {"texts": figures_as_json}


@dataclass(frozen=True)
class Scoreboard:
    """Our tokenizer, and the others that were measured on the same texts."""

    ours: TokenizerMetrics
    others: list[TokenizerMetrics]
    languages: dict[str, str] = field(default_factory=dict)  # The code of each text that is in one language.
    parts: list[str] = field(default_factory=list)  # The texts by which languages are compared. None overlap.

    def title_of(self, text: str) -> str:
        """A text's name with its language's, such as "news held-out (Amharic)"."""
        if text not in self.languages:
            return text
        return f"{text} ({language_codes.name_of(self.languages[text])})"

    @property
    def rivals(self) -> list[TokenizerMetrics]:
        """The others, except those that are only ours at another size."""
        return [other for other in self.others if other.role != Role.SIZE]

    @property
    def main_rival(self) -> TokenizerMetrics | None:
        """The one that savings are stated against: the baseline or the base, or else the first rival."""
        preferred = self.with_role(Role.BASELINE) + self.with_role(Role.BASE) + self.rivals
        return preferred[0] if preferred else None

    def with_role(self, role: Role) -> list[TokenizerMetrics]:
        return [other for other in self.others if other.role == role]

    def to_json(self) -> list[Json]:
        return [tokenizer.to_json() for tokenizer in (self.ours, *self.others)]


@dataclass(frozen=True)
class TextComparison:
    """The candidate against an earlier release, on one text."""

    lines: int
    tokens: int
    previous_tokens: int
    lost_characters: float  # The share of visible characters that are unknown.
    previous_lost_characters: float
    difference: Difference
    # Which of the two was trained on this text. Releases up to 0.2.0 didn't say.
    seen_by: Literal["both", "neither"] | None = None

    @property
    def shortfall(self) -> float:
        """The share of extra tokens that the candidate needs, or 0 if that may be chance."""
        if self.difference.low <= 0:
            return 0
        return self.difference.estimate


@dataclass(frozen=True)
class Previous:
    """The candidate against the release that was being served."""

    version: str
    same_ids: bool
    texts: dict[str, TextComparison]


@dataclass(frozen=True)
class Metrics:
    name: str
    recipe: str
    tokenizers: Scoreboard
    corpus: list[SourceAudit]
    notes: list[str]
    doubtful_tokens: dict[str, DoubtfulTokens]
    left_out: dict[str, str]  # The exported forms that can't hold this tokenizer, and why.
    # Publishing fills in the rest.
    gate_failures: list[str] = field(default_factory=list)
    previous: Previous | None = None
    gates_passed: list[str] = field(default_factory=list)
    version: str | None = None
    model_size: int | None = None  # From `evaluate.model_size`.

    @property
    def ours(self) -> TokenizerMetrics:
        return self.tokenizers.ours

    def to_json(self) -> Json:
        document = asdict(self) | {"tokenizers": self.tokenizers.to_json(), "text_languages": self.tokenizers.languages}
        if self.version is None:
            del document["version"]
        if self.model_size is None:
            del document["model_size"]
        return document


def are_equal_in_size(size: int, other_size: int) -> bool:
    return abs(size / other_size - 1) <= SIZE_TOLERANCE
