"""What the rest of the program needs to know of a recipe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fidelbpe.bpe import chat, special_tokens
from fidelbpe.bpe.count.counts import Counting
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.config.training import Train
from fidelbpe.errors import InputError

# The keys of `train` that only some recipes read.
_OPTIONAL_SETTINGS = {
    "digits",
    "switch",
    "max_words",
    "respell",
    "min_frequency",
    "max_piece_length",
    "byte_fallback",
}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    name: str
    # What it needs counted in the corpus.
    counting: Callable[[Train], Counting]
    learn: Callable[[Training], Trained]
    # Given the settings and the special tokens, it raises an InputError for what this recipe can't do.
    check_settings: Callable[[Train, Sequence[str]], None]
    # Those of _OPTIONAL_SETTINGS that it reads.
    settings_read: tuple[str, ...]
    # The fewest tokens that it can have, special ones aside. As a rule, those are the bytes.
    alphabet_size: Callable[[Train], int] = lambda _: 256
    # What its kind of model can't give back when it decodes.
    model_losses: Callable[[Train], Sequence[str]] = lambda _: ()
    default_special_tokens: tuple[str, ...] = special_tokens.DEFAULT

    def special_tokens(self, settings: Train) -> tuple[str, ...]:
        """The special tokens in the order of their ids, with any that only the chat template names at the end."""
        if settings.special_tokens is not None:
            tokens = tuple(settings.special_tokens)
        elif settings.template == "cls_sep":
            tokens = special_tokens.BERT_STYLE
        else:
            tokens = self.default_special_tokens
        markers = tuple(marker for marker in chat.markers_of(settings) if marker not in tokens)
        return tokens + markers

    def losses(self, settings: Train) -> list[str]:
        """All that decoding can't give back. A lossless tokenizer has none."""
        losses = list(self.model_losses(settings))
        if settings.lowercase:
            losses.append("letter case, since it lowercases text")
        return losses

    def ignored(self, settings: Train) -> list[str]:
        """A note for each setting that was changed and means nothing here."""
        unread = _OPTIONAL_SETTINGS.difference(self.settings_read)
        changed = settings.model_dump(exclude_defaults=True, include=unread)
        return [f"Recipe {self.name} does not use train.{key}, so it had no effect." for key in changed]

    def least_size(self, settings: Train) -> int:
        return len(self.special_tokens(settings)) + settings.reserved_tokens + self.alphabet_size(settings)

    def check(self, settings: Train, vocab_size: int) -> None:
        """Refuse what can't be trained, before any work."""
        tokens = self.special_tokens(settings)
        special_tokens.check(tokens, settings.template)
        for role in chat.roles_of(settings):
            special_tokens.check_has_role(tokens, role)
        self.check_settings(settings, tokens)
        minimum = self.least_size(settings)
        if vocab_size < minimum:
            raise InputError(f"vocab_size {vocab_size} is below the minimum of {minimum} for {self.name}.")
