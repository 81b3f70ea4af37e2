"""What the rest of the program needs to know of a recipe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fidelbpe.bpe import chat, special_tokens
from fidelbpe.bpe.count.counting import Counting
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.config.training import Train
from fidelbpe.errors import InputError

_NOT_FOR_EVERY_RECIPE = {
    "digits",
    "switch",
    "max_words",
    "respell",
    "min_frequency",
    "max_piece_length",
    "byte_fallback",
}


@dataclass(frozen=True)
class Recipe:
    name: str
    counting: Callable[[Train], Counting]  # What it needs counted in the corpus.
    learn: Callable[[Training], Trained]
    check_settings: Callable[[Train, Sequence[str]], None]  # Given the special tokens; raises an InputError.
    own_settings: tuple[str, ...]  # Those of _NOT_FOR_EVERY_RECIPE that it reads.
    alphabet_size: Callable[[Train], int] = lambda _: 256  # The fewest tokens that it can have, special ones aside.
    loses: Callable[[Train], Sequence[str]] = lambda _: ()  # What decoding can't give back.
    usual_special_tokens: tuple[str, ...] = special_tokens.DEFAULT

    def special_tokens(self, settings: Train) -> tuple[str, ...]:
        """Those that take the first ids."""
        usual = special_tokens.BERT_STYLE if settings.template == "cls_sep" else self.usual_special_tokens
        asked = usual if settings.special_tokens is None else settings.special_tokens
        return (*asked, *(marker for marker in chat.markers_of(settings) if marker not in asked))

    def losses(self, settings: Train) -> list[str]:
        return [*self.loses(settings), *(["letter case, since it lowercases text"] if settings.lowercase else [])]

    def ignored(self, settings: Train) -> list[str]:
        """A note for each setting that was changed and means nothing here."""
        changed = settings.model_dump(exclude_defaults=True, include=_NOT_FOR_EVERY_RECIPE - set(self.own_settings))
        return [f"Recipe {self.name} does not use train.{key}, so it had no effect." for key in changed]

    def check(self, settings: Train, vocab_size: int) -> None:
        """Refuse what can't be trained, before any work."""
        tokens = self.special_tokens(settings)
        special_tokens.check(tokens, settings.template)
        for role in chat.roles_of(settings):
            special_tokens.require(tokens, role)
        self.check_settings(settings, tokens)
        if vocab_size < (minimum := len(tokens) + settings.reserved_tokens + self.alphabet_size(settings)):
            raise InputError(f"vocab_size {vocab_size} is below the minimum of {minimum} for {self.name}.")
